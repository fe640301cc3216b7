# The default values, and the same Consul once more in catalog mode, so that one release serves every mode.
clusters:
  catalog:
    mode: catalog
    address: http://consul-server.consul.svc.cluster.local:8500
# The nodes of a test cluster are in this range with either backend.
advertisedChecks:
  allow:
    - {namespaces: "advertised-*", addresses: [172.16.0.0/12], ports: [8080, 30000-32767]}
