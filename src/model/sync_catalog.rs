//! The settings of the catalog sync, which stands in for the one in consul-k8s.

use serde::Deserialize;

#[derive(Clone, Debug, Default)]
pub struct SyncCatalog {
    /// Set while Kubernetes Services are registered in Consul.
    pub to_consul: Option<ToConsul>,
    /// Set while Consul's services get `ExternalName` Services.
    pub to_kubernetes: Option<ToKubernetes>,
    /// Once `to_consul` is off, the instances that it left are removed.
    pub cleans_up: bool,
}

#[derive(Clone, Debug)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent switches")]
pub struct ToConsul {
    pub cluster: String,
    /// The synthetic node that holds every instance.
    pub node: String,
    /// The first tag of every instance.
    pub tag: String,
    /// Whether a Service with no annotation is synced.
    pub by_default: bool,
    /// Exact names, or `*` for all.
    pub allowed_namespaces: Vec<String>,
    pub denied_namespaces: Vec<String>,
    pub prefix: String,
    pub adds_namespace_suffix: bool,
    pub cluster_ip_services: bool,
    pub load_balancer_endpoints: bool,
    pub node_address: NodeAddress,
    pub node_port_health: bool,
    pub multi_port: bool,
    pub ingress: Option<IngressAddress>,
}

/// Which of a node's addresses a node port is advertised at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum NodeAddress {
    ExternalOnly,
    #[default]
    ExternalFirst,
    InternalOnly,
}

/// What a Service behind an Ingress is advertised at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IngressAddress {
    Host,
    LoadBalancerIp,
}

#[derive(Clone, Debug)]
pub struct ToKubernetes {
    pub cluster: String,
    /// A service with this tag came from Kubernetes.
    pub tag: String,
    pub prefix: String,
    /// Unset for the namespace of the Lease.
    pub namespace: Option<String>,
    pub domain: String,
}

impl SyncCatalog {
    /// A sync that is switched off leaves its instances, so that consul-k8s can take them back with no gap.
    pub fn leaves_instances(&self) -> bool {
        self.to_consul.is_none() && !self.cleans_up
    }
}

impl ToConsul {
    pub fn covers(&self, namespace: &str) -> bool {
        let allows = |name: &String| name == "*" || name == namespace;
        self.allowed_namespaces.iter().any(allows)
            && !self.denied_namespaces.iter().any(|name| name == namespace)
    }
}
