//! One instance that should exist, whatever asks for it.

use std::sync::Arc;

use super::plan::Salvage;
use crate::model::{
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
    /// What its `pod-ready` check shows.
    pub is_ready: bool,
}

#[derive(Clone, PartialEq)]
pub enum Plan {
    Built(Arc<Instance>),
    /// It cannot be built, so whatever the registry has stays there.
    Broken(Problem, Arc<Salvage>),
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

    pub fn routes_by_gate(&self) -> bool {
        self.registry.as_ref().is_some_and(|registry| registry.kind.routes_by_gate())
    }
}
