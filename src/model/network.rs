//! Services, `EndpointSlice`s and Ingresses, cut down to the fields that decisions use.

use std::sync::Arc;

use arcstr::ArcStr;

use super::{key::Key, pairs::Pairs};
use crate::api::{PodSelector, Port};

/// A Kubernetes Service. The word *service* alone means Consul's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KubeService {
    pub key: Key,
    pub uid: String,
    pub kind: ServiceType,
    pub selector: Option<PodSelector>,
    pub ports: Vec<ServicePort>,
    pub external_ips: Vec<String>,
    /// The IP of each entry in its load balancer's status, or else the entry's host name.
    pub balancer_addresses: Vec<String>,
    /// `publishNotReadyAddresses`.
    pub serves_unready: bool,
    /// Those that begin with `consul.hashicorp.com/`, without that prefix.
    pub annotations: Pairs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ServiceType {
    #[default]
    ClusterIp,
    NodePort,
    LoadBalancer,
    ExternalName,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServicePort {
    /// Empty for a Service's only port, if that has no name.
    pub name: String,
    pub port: u16,
    pub target: Port,
    pub node_port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EndpointSlice {
    pub key: Key,
    /// The name of the Service that it belongs to.
    pub service: String,
    /// Each port's name and number.
    pub ports: Vec<(String, u16)>,
    pub endpoints: Vec<SliceEndpoint>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SliceEndpoint {
    pub addresses: Vec<ArcStr>,
    /// `conditions.ready`, which a hand-written slice may leave out.
    pub is_ready: Option<bool>,
    pub backend: Arc<Backend>,
}

/// What stands behind an endpoint, as far as its slice says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Backend {
    pub kind: Option<String>,
    pub name: Option<String>,
    pub node: Option<String>,
    pub zone: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ingress {
    pub key: Key,
    /// Its rules that send the path `/` to a Service, in order.
    pub routes: Vec<Route>,
    /// The IP of the first entry in its status.
    pub ip: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub service: String,
    pub host: Option<String>,
    pub has_tls: bool,
}
