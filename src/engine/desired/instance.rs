//! One instance that should exist, whatever asks for it.

use std::sync::Arc;

use arcstr::literal;

use super::plan::Salvage;
use crate::model::{
    health::{CheckResult, Status},
    instance::{Instance, ServiceId},
    origin::Origin,
    pod::Pod,
    problem::Problem,
    registry_key::RegistryKey,
};

/// A Connect sidecar is a desired instance of its own.
pub struct DesiredInstance {
    pub origin: Arc<Origin>,
    /// Without a pod, we run none of its checks, and it has no gate and no restarts.
    pub pod: Option<Arc<Pod>>,
    /// Unset if its source does not lead to any registry.
    pub registry: Option<RegistryKey>,
    pub plan: Plan,
    pub path: Path,
    /// What its `pod-ready` check shows, if it can have one.
    pub readiness: Option<Readiness>,
}

/// How a client gets from the advertised address to the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    Direct,
    /// The spec advertises a port on the node that is not the pod's own, which is taken for a node port.
    TypedNodePort,
    NodePort,
    Balancer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Pod(bool),
    /// The pod has only just turned Ready, and its path goes through kube-proxy.
    Settling,
    /// That of a synced Service's endpoint.
    Endpoint(bool),
}

impl Path {
    /// Whether only a pod that is Ready gets traffic, and gets it whatever Consul says.
    pub fn is_proxied(self) -> bool {
        self != Self::Direct
    }
}

impl Readiness {
    /// An endpoint's has the words of consul-k8s, so that adopting its check changes nothing.
    pub fn result(self) -> CheckResult {
        match self {
            Self::Pod(true) => Status::Passing.saying(literal!("the pod is Ready")),
            Self::Pod(false) => Status::Critical.saying(literal!("the pod is not Ready")),
            Self::Settling => {
                Status::Critical.saying(literal!("the pod is waiting for kube-proxy"))
            }
            Self::Endpoint(true) => {
                Status::Passing.saying(literal!("Kubernetes health checks passing"))
            }
            Self::Endpoint(false) => {
                Status::Critical.saying(literal!("Kubernetes health checks failing"))
            }
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum Plan {
    Built(Arc<Instance>),
    /// It cannot be built, so whatever the registry has stays there.
    Broken(Problem, Arc<Salvage>),
    /// It has no address yet, so whatever the registry has stays there.
    AwaitingIp,
    /// A restart has taken its pod out of service.
    Withdrawn,
}

/// An instance has been planned anew, or is no longer desired.
pub struct InstanceChange {
    pub id: ServiceId,
    pub origin: Arc<Origin>,
    /// The registry that it belonged in until now.
    pub was_in: Option<RegistryKey>,
}

impl DesiredInstance {
    pub fn built(&self) -> Option<&Arc<Instance>> {
        if let Plan::Built(instance) = &self.plan { Some(instance) } else { None }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.readiness, Some(Readiness::Pod(true) | Readiness::Endpoint(true)))
    }

    /// Whether only the gate can take the pod out of service, so that it must shut on a failure.
    pub fn gate_follows_checks(&self) -> bool {
        self.routes_by_gate() || self.path == Path::NodePort
    }

    pub fn routes_by_gate(&self) -> bool {
        self.registry.as_ref().is_some_and(|registry| registry.kind.routes_by_gate())
    }
}
