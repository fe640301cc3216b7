//! Holds the desired instances of every source, and turns each edit into a list of changes.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use super::instance::{DesiredInstance, InstanceChange};
use crate::{
    engine::map::Map,
    model::{instance::ServiceId, origin::Source},
};

/// What a source asks for under one name, such as that of a pod.
pub struct Wanted {
    pub id: ServiceId,
    pub service: DesiredInstance,
    pub sidecar: Option<DesiredInstance>,
}

#[derive(Default)]
pub struct Store {
    /// Boxed, since a map may have half of its slots empty.
    instances: Map<ServiceId, Box<DesiredInstance>>,
    /// The ID that each source has under each name. Sidecars are not listed.
    names: BTreeMap<Source, BTreeMap<ArcStr, ServiceId>>,
}

impl Store {
    pub fn get(&self, id: &ServiceId) -> Option<&DesiredInstance> {
        self.instances.get(id).map(Box::as_ref)
    }

    pub fn known_id(&self, id: &ServiceId) -> Option<&ServiceId> {
        self.instances.get_key_value(id).map(|(id, _)| id)
    }

    pub fn get_mut(&mut self, id: &ServiceId) -> Option<&mut DesiredInstance> {
        self.instances.get_mut(id).map(Box::as_mut)
    }

    /// In the order of their IDs.
    pub fn all(&self) -> impl Iterator<Item = (&ServiceId, &DesiredInstance)> {
        let mut all: Vec<_> = self.instances.iter().map(|(id, it)| (id, &**it)).collect();
        all.sort_unstable_by_key(|(id, _)| *id);
        all.into_iter()
    }

    pub fn names(&self, source: &Source) -> Option<&BTreeMap<ArcStr, ServiceId>> {
        self.names.get(source)
    }

    /// An instance and its sidecar, given the ID of either.
    pub fn parts(
        &self,
        id: &ServiceId,
    ) -> impl Iterator<Item = (&ServiceId, &DesiredInstance)> + use<'_> {
        let service = id.parent().unwrap_or_else(|| id.clone());
        let sidecar = self.instances.get_key_value(&service.sidecar());
        let parts = self.instances.get_key_value(&service).into_iter().chain(sidecar);
        parts.map(|(id, instance)| (id, &**instance))
    }

    /// Replaces what the source has under this name.
    pub fn put(
        &mut self,
        source: &Source,
        name: &ArcStr,
        wanted: Option<Wanted>,
        changes: &mut Vec<InstanceChange>,
    ) {
        let old = match &wanted {
            Some(Wanted { id, .. }) => {
                self.names.entry(source.clone()).or_default().insert(name.clone(), id.clone())
            }
            None => self.forget_name(source, name),
        };
        if let Some(old) = old.filter(|old| wanted.as_ref().is_none_or(|new| new.id != *old)) {
            self.set(old.sidecar(), None, changes);
            self.set(old, None, changes);
        }
        if let Some(Wanted { id, service, sidecar }) = wanted {
            self.set(id.clone(), Some(service), changes);
            self.set(id.sidecar(), sidecar, changes);
        }
    }

    fn forget_name(&mut self, source: &Source, name: &str) -> Option<ServiceId> {
        let names = self.names.get_mut(source)?;
        let id = names.remove(name);
        if names.is_empty() {
            self.names.remove(source);
        }
        id
    }

    /// Replaces one instance, for a source that keeps its own list of them.
    pub fn set(
        &mut self,
        id: ServiceId,
        new: Option<DesiredInstance>,
        changes: &mut Vec<InstanceChange>,
    ) {
        let old = self.instances.remove(&id);
        let Some(origin) = new.as_ref().or(old.as_deref()).map(|it| it.origin.clone()) else {
            return;
        };
        let (was_in, old_plan) = old.map_or((None, None), |old| (old.registry, Some(old.plan)));
        if let Some(mut new) = new {
            // The registry's state keeps an instance that has not changed, and one copy will do.
            if let Some(same) = old_plan.filter(|old| *old == new.plan) {
                new.plan = same;
            }
            self.instances.insert(id.clone(), new.into());
        }
        changes.push(InstanceChange { id, origin, was_in });
    }
}
