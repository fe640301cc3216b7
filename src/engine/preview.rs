//! What an engine would do, for a command that only looks.

use std::{collections::BTreeMap, sync::Arc};

use super::{desired::Plan, state::State};
use crate::model::{
    health::Status,
    instance::{Instance, ServiceId},
    origin::Origin,
    problem::Problem,
    registry_key::RegistryKey,
};

/// One instance that should be in Consul.
pub struct Expectation {
    pub id: ServiceId,
    pub origin: Arc<Origin>,
    pub registry: Option<RegistryKey>,
    /// Unset if it cannot be built, and whatever Consul has would stay.
    pub instance: Option<Arc<Instance>>,
    /// The status of its `pod-ready` check.
    pub readiness: Option<Status>,
}

pub fn expectations(state: &State) -> Vec<Expectation> {
    let in_consul = state.desired.all().filter(|(_, instance)| !instance.routes_by_gate());
    let expectations = in_consul.map(|(id, desired)| Expectation {
        id: id.clone(),
        origin: desired.origin.clone(),
        registry: desired.registry.clone(),
        instance: desired.built().cloned(),
        readiness: desired.readiness.map(|readiness| readiness.result().status),
    });
    expectations.collect()
}

/// A registration has one problem at most, since its pods tend to share theirs.
pub fn source_problems(State { context, desired, .. }: &State) -> Vec<(String, Problem)> {
    let mut of_pods = BTreeMap::new();
    for (_, instance) in desired.all() {
        if let (Plan::Broken(problem, _), Some(key)) =
            (&instance.plan, instance.origin.source.registration())
        {
            of_pods.entry(key).or_insert(problem);
        }
    }
    let of_registrations = context.cache.registrations.all().filter_map(|registration| {
        let key = &registration.meta.key;
        let of_pods = of_pods.get(key).copied().cloned();
        Some((format!("ServiceRegistration {key}"), registration.usable_spec().err().or(of_pods)?))
    });
    let synced = desired.synced();
    let of_services = synced.all().flat_map(|key| {
        synced.remarks(key).iter().map(move |remark| (format!("Service {key}"), remark.clone()))
    });
    of_registrations.chain(of_services).collect()
}
