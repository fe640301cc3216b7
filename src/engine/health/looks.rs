//! Says which instances a poll must look at. A check that keeps passing needs no look at most polls,
//! and any change in an instance, its pod or its entry asks for one again.

use std::collections::BTreeMap;

use crate::{
    engine::map::Map,
    model::{instance::ServiceId, registry_key::RegistryKey, time::Timestamp},
};

/// For each registry, the time from which a poll looks at each instance.
#[derive(Default)]
pub struct Looks(Map<RegistryKey, BTreeMap<ServiceId, Timestamp>>);

impl Looks {
    /// With no time, no poll looks at the instance.
    pub fn set(&mut self, registry: &RegistryKey, id: &ServiceId, time: Option<Timestamp>) {
        if let Some(time) = time {
            self.0.entry(registry.clone()).or_default().insert(id.clone(), time);
        } else if let Some(times) = self.0.get_mut(registry) {
            times.remove(id);
            if times.is_empty() {
                self.0.remove(registry);
            }
        }
    }

    pub fn due(&self, registry: &RegistryKey, now: Timestamp) -> Vec<ServiceId> {
        let times = self.0.get(registry).into_iter().flatten();
        times.filter(|(_, time)| **time <= now).map(|(id, _)| id.clone()).collect()
    }
}
