# Chart values for a catalog sync that registers only the Services that ask for it. See docs/catalog-sync.md.
#
#   helm upgrade proconsul charts/proconsul -n proconsul --reuse-values -f examples/sync-values.yaml
#   kubectl -n shop annotate service web consul.hashicorp.com/service-sync=true
syncCatalog:
  enabled: true
  toK8S: false
  default: false
  # The controller gets the sync's rights only here.
  k8sAllowNamespaces: [shop]
  # Each Kubernetes cluster has a node of its own.
  consulNodeName: k8s-east
