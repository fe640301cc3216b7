//! Gives each instance of a load balancer the status of the healthiest pod behind it.

use std::collections::BTreeMap;

use super::finding::Finding;
use crate::{
    api::HEALTHIEST_POD,
    engine::{
        desired::{DesiredInstance, DesiredInstances, Path, Plan},
        sync::{OwnCheck, Registries},
    },
    model::{
        health::Status,
        instance::ServiceId,
        key::Key,
        origin::{Origin, Source},
        registry::StatusSource,
    },
};

/// By the registration, the status of each pod's instance. It is unset until the checks have run.
#[derive(Default)]
pub struct Balancers(BTreeMap<Key, BTreeMap<ServiceId, Option<Status>>>);

impl Balancers {
    /// Takes in news of a pod's instance, or of a balancer's.
    pub fn follow(
        &mut self,
        desired: &DesiredInstances,
        registries: &Registries,
        id: &ServiceId,
        origin: &Origin,
    ) -> Vec<Finding> {
        let Some(key) = origin.source.registration() else { return Vec::new() };
        if let Some(instance) = desired.get(id).filter(|it| it.path == Path::Balancer) {
            let status = status(registries, id, instance);
            self.0.entry(key.clone()).or_default().insert(id.clone(), status);
        } else if let Some(pods) = self.0.get_mut(key) {
            pods.remove(id);
            if pods.is_empty() {
                self.0.remove(key);
            }
        } else if origin.pod.is_some() {
            return Vec::new();
        }
        let result = self.best(key).map(|status| match status {
            Status::Passing => status.saying("a pod is passing"),
            Status::Warning => status.saying("the healthiest pod has a warning"),
            Status::Critical => status.saying("no pod is healthy"),
        });
        let own_check = |(_, id): (_, &ServiceId)| {
            let (registry, result) = (desired.get(id)?.registry.clone()?, result.clone());
            let (id, check) = (id.clone(), HEALTHIEST_POD.into());
            Some(Finding::Result(OwnCheck { registry, id, check, result, ttl: None }))
        };
        desired.of_source(&Source::Balancer(key.clone())).filter_map(own_check).collect()
    }

    /// While a pod that has no status yet could be the healthiest, there is none. The status in Consul
    /// then stands, so a new leader causes no dip.
    fn best(&self, registration: &Key) -> Option<Status> {
        let statuses = || self.0.get(registration).into_iter().flat_map(BTreeMap::values);
        if statuses().any(|status| *status == Some(Status::Passing)) {
            return Some(Status::Passing);
        }
        statuses().try_fold(Status::Critical, |best, status| Some(best.min((*status)?)))
    }
}

fn status(registries: &Registries, id: &ServiceId, instance: &DesiredInstance) -> Option<Status> {
    if !instance.is_ready() || matches!(instance.plan, Plan::Withdrawn | Plan::AwaitingIp) {
        return Some(Status::Critical);
    }
    let (_, entry) = registries.entry_of(id, instance)?;
    let statuses = entry.applied()?.checks.iter().map(|check| {
        let reading = entry.vouched(check, entry.reading(&check.name)?);
        let status = reading.result.status;
        (reading.source != StatusSource::Initial || status == Status::Passing).then_some(status)
    });
    let statuses: Vec<_> = statuses.collect();
    if statuses.contains(&Some(Status::Critical)) {
        return Some(Status::Critical);
    }
    statuses.into_iter().try_fold(Status::Passing, |worst, status| Some(worst.max(status?)))
}
