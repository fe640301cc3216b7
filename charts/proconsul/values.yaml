# No image is published. Build one with `make image`, push it, and name it here.
image:
  repository: proconsul
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads. The others stand by with warm caches.
replicaCount: 2

# The Consul cluster named "default", where a ServiceRegistration goes unless it sets spec.cluster.
consul:
  # agent registers pods with Consul agents, which run the HTTP, TCP and gRPC checks. catalog writes to
  # the servers, and needs no client agents. none needs no Consul, and serves only `provider: Kubernetes`.
  # If you change it or the address later, other than to none, the controller empties the old place. With ACLs, keep the old
  # mode, address and token as an entry in `clusters` until that is empty.
  mode: agent
  # In agent mode, empty means the agent on each pod's own node: http://${node.ip}:8500, or
  # https://${node.ip}:8501 with tlsSecret. An address with no ${node.…} must always reach the same agent.
  # Catalog mode needs an address with no ${node.…}, which may be a load balancer over the servers.
  address: ""
  # A Secret in the release's namespace that holds an ACL token. Changing it needs no restart.
  tokenSecret:
    name: ""
    key: token
  # A Secret in the release's namespace with ca.crt and, for mutual TLS, tls.crt and tls.key.
  # A tls.crt alone is taken for the CA, as in the CA Secret of Consul's own chart.
  # With it, an address that has no scheme means https. Changing it needs no restart.
  tlsSecret: ""
  # The name to expect in the agents' certificates, if that is not the address: client.dc1.consul for
  # certificates from `consul tls cert create`, and localhost with auto-encrypt.
  tlsServerName: ""
  # A Kubernetes auth method in Consul, which the controller logs in to with its own service account.
  # If it cannot, it falls back to tokenSecret.
  authMethod: ""
  # With this auth method, each pod is registered with a token for the pod's own service account.
  # It lets the controller request a token for any service account in the namespaces that it watches,
  # and so act as that account. Consul's tokens are kept in the Secret <full name>-tokens.
  workloadAuthMethod: ""
  # Which namespaces may register which service names. Each side is a glob or a list of globs, and a
  # name that no entry covers is refused. Empty allows everything. For example:
  #   - {namespaces: shop, services: [shop, "shop-*"]}
  allow: []

# More Consul clusters, by the name (a DNS label) that spec.cluster gives. Each needs an address, takes
# the same keys as `consul`, and inherits nothing from it, not even the mode.
# For files in extraVolumes, there are also tokenFile, caFile, certFile and keyFile.
# An entry named default overrides `consul` key by key. For example:
#   secondary:
#     address: https://consul-agent.example.com:8501
#     tokenSecret: {name: secondary-token, key: token}
#     tlsSecret: secondary-tls
clusters: {}

# Marks this installation's services in Consul. It never changes or removes another owner's, so
# services stay behind if you change this later. Empty means the UID of the kube-system namespace.
ownerId: ""

# The namespaces to watch, which must exist when you install. Rights on pods are granted only there.
# Empty means all. Two releases in one cluster must not watch the same namespace.
namespaces: []

rbac:
  # With false, the chart makes no roles and no bindings, and you grant those in docs/security.md.
  create: true
  # Each of these is true for every watched namespace, false for none, or a list of namespaces.
  # Where the controller may read Services, which a registration's serviceRef needs.
  services: true
  # Where it may patch the status of pods, which the readiness gate needs.
  gates: true
  # Where it may exec into pods, which script checks need.
  scripts: true
  # Where it may delete and evict pods, and port-forward to them for a second opinion.
  restarts: true
  # Where it may patch pods, which a CheckRestart's inPlace needs. The admission policy confines
  # that right to the one change that restarts a container.
  inPlace: false

# Serves ConsulServices, each of which keeps a Service in step with the healthy instances of a service
# in Consul. The controller may then write Services and EndpointSlices in the watched namespaces.
imports:
  enabled: false
  # Which namespaces may import which service names, in the form of consul.allow. Empty allows everything.
  allow: []

# Stands in for the catalog sync of consul-k8s, with its keys and its defaults. See docs/catalog-sync.md.
syncCatalog:
  enabled: false
  # Registers Kubernetes Services in Consul.
  toConsul: true
  # Gives each service in Consul an ExternalName Service.
  toK8S: true
  # The Consul cluster, by its name under `clusters`.
  cluster: default
  # Whether a Service with no consul.hashicorp.com/service-sync annotation is synced.
  default: true
  # Exact names, which must exist, or "*" for all. The deny list wins.
  k8sAllowNamespaces: ["*"]
  k8sDenyNamespaces: [kube-system, kube-public]
  syncClusterIPServices: true
  # Registers a LoadBalancer Service's endpoints in place of its balancer's addresses.
  syncLoadBalancerEndpoints: false
  # The node's address for a node port: ExternalFirst, ExternalOnly or InternalOnly.
  nodePortSyncType: ExternalFirst
  # Gives each node port's instance the readiness check, which consul-k8s leaves out.
  nodePortHealth: true
  # Lists all of a Service's ports on each instance, as consul-k8s does from 1.9. It needs Consul 1.22.
  multiPort: false
  ingress:
    # Registers an Ingress's host in place of the endpoints of the Service behind its path /.
    enabled: false
    # Its IP in place of its host.
    loadBalancerIPs: false
  # A service's name is <consulPrefix><Service>-<namespace>.
  consulPrefix: ""
  addK8SNamespaceSuffix: true
  # The first tag of every instance.
  k8sTag: k8s
  # The synthetic node that holds them. Give each Kubernetes cluster its own.
  consulNodeName: k8s-sync
  # Removes our instances once the sync is switched off. Otherwise they stay, for consul-k8s to take back.
  cleanupNodeOnRemoval: false
  # For toK8S: what goes before each Service's name, where they go (empty means the release's
  # namespace), and Consul's DNS domain.
  k8sPrefix: ""
  writeNamespace: ""
  consulDomain: consul

advertisedChecks:
  # Where a check with `target: Advertised` may probe. Empty allows nothing. For example:
  #   - {namespaces: "shop-*", addresses: [10.0.0.0/16], ports: [30000-32767]}
  allow: []

# Gives pods labelled proconsul.dev/inject: "true" the readiness gate and a preStop sleep. It needs a
# cluster that serves MutatingAdmissionPolicy. See docs/rollouts.md.
inject:
  enabled: false
  # How long a container keeps serving after its pod has left Consul. A pod gets at most half of its
  # grace period. 0 adds no sleep.
  preStopSeconds: 5

admissionPolicy:
  # Whoever writes a spec that can restart pods or make them unready must be allowed to delete the
  # namespace's pods, for a script check to exec in them, and for inPlace to patch them. Without this
  # policy, authors borrow those rights from the controller, so the built-in edit and admin roles get
  # no write access.
  enabled: true

# How many exec streams stay open between the runs of script checks, which makes a run over ten times
# cheaper. A container's scripts share one. Each stream takes memory in the API server and on its
# node: see docs/performance.md. In the other containers, every run opens a stream.
maxHeldShells: 500

# How many restarts may begin in any minute, under all CheckRestarts together. 0 sets no limit.
maxRestartsPerMinute: 60

# `helm uninstall` then runs `proconsul purge --yes` once the controller has gone: it takes this
# installation's instances, synthetic nodes and tokens out of Consul, and removes its finalizers.
# Set it with `helm upgrade` beforehand. The job may list pods and Leases in every namespace while it runs.
# The service account and the tokens Secret, which it needs, outlive the release, with no rights and empty.
purgeOnUninstall: false

# Every replica serves /metrics on port 8080. The first two need the Prometheus Operator's CRDs.
metrics:
  # With the Service <full name>-metrics, which it scrapes.
  serviceMonitor:
    enabled: false
    interval: 30s
    # Those that your Prometheus selects by, such as {release: kube-prometheus-stack}.
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # The label matchers that pick this release's series. Empty fits the ServiceMonitor.
    selector: ""
    # Names of alerts to leave out.
    without: []
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
  # Metrics whose labels name a registration, so that an alert can reach its team.
  byService:
    enabled: false
    # How many registrations get them. Those with a problem come first.
    limit: 500

# text or json.
logFormat: text

# More flags for `proconsul run`, such as --resync-interval=1m. They override the chart's own.
# The probes expect port 8080. Those that `proconsul purge` shares go to its job too.
extraArgs: []
# More variables, such as {name: RUST_LOG, value: debug}.
extraEnv: []
# More volumes and their mounts, such as one that holds a cluster's tokenFile.
extraVolumes: []
extraVolumeMounts: []

serviceAccount:
  create: true
  # Empty means the release's full name. Required when create is false.
  name: ""
  annotations: {}

podDisruptionBudget:
  # Takes effect with more than one replica.
  enabled: true
  maxUnavailable: 1

# Enough for 5,000 pods with agents and 500 held shells. See docs/performance.md for other sizes.
# Memory grows with both, so no one limit suits every cluster.
resources:
  requests:
    cpu: 100m
    memory: 160Mi

# Together, these two meet the restricted Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Empty means that replicas prefer different nodes.
topologySpreadConstraints: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}

nameOverride: ""
fullnameOverride: ""
