//! Works out which instances should exist, and in which registry.
//!
//! ```text
//! a registration, its balancer or a Service ─▶ plan ─▶ store ─▶ InstanceChange
//! ```
//!
//! Each kind of source has a file, which says what that kind asks for. The store, and the components
//! that read it, do not know one kind from another.

mod balancer;
mod instance;
mod label_index;
mod plan;
mod registration;
mod settling;
mod store;
mod synced;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use self::{
    instance::{DesiredInstance, InstanceChange, Path, Plan, Readiness},
    plan::{Inputs, Planned, Salvage, plan},
    synced::SyncedServices,
};
use arcstr::ArcStr;

use self::{
    label_index::LabelIndex,
    registration::{Constraints, Match},
    store::Store,
};
use super::{cache::Replaced, context::Context, io::LiveObjects};
use crate::model::{
    instance::{Service, ServiceId},
    key::Key,
    network::EndpointSlice,
    origin::{Origin, Source},
    pod::{Node, Pod, PodPhase},
    problem::Problem,
    registry_key::RegistryKey,
    time::Timestamp,
};

#[derive(Default)]
pub struct DesiredInstances {
    store: Store,
    labels: LabelIndex,
    constraints: Constraints,
    synced: SyncedServices,
}

/// Takes a pod out of service for a restart, or puts it back.
#[derive(Debug, PartialEq)]
pub struct Withdrawal {
    pub pod: Key,
    pub uid: ArcStr,
    pub is_withdrawn: bool,
}

impl DesiredInstances {
    pub fn get(&self, id: &ServiceId) -> Option<&DesiredInstance> {
        self.store.get(id)
    }

    pub fn all(&self) -> impl Iterator<Item = (&ServiceId, &DesiredInstance)> {
        self.store.all()
    }

    /// An instance and its sidecar, given the ID of either.
    pub fn parts(
        &self,
        id: &ServiceId,
    ) -> impl Iterator<Item = (&ServiceId, &DesiredInstance)> + use<'_> {
        self.store.parts(id)
    }

    /// A source's instances by the names of their pods, without the sidecars.
    pub fn of_source(
        &self,
        source: &Source,
    ) -> impl Iterator<Item = (&ArcStr, &ServiceId)> + use<'_> {
        self.store.names(source).into_iter().flatten()
    }

    pub fn count_of(&self, source: &Source) -> usize {
        self.store.names(source).map_or(0, BTreeMap::len)
    }

    /// A pod's instances under every registration, with their sidecars.
    pub fn of_pod<'a>(
        &'a self,
        context: &'a Context,
        pod: &'a Key,
    ) -> impl Iterator<Item = (&'a ServiceId, &'a DesiredInstance)> {
        let cached = context.cache.pods.get(pod).into_iter();
        (cached.flat_map(|pod| self.labels.registrations_for(pod)))
            .filter_map(|key| self.store.names(&Source::Registration(key)))
            .filter_map(|names| names.get(&pod.name))
            .flat_map(|id| self.store.parts(id))
    }

    pub fn is_withdrawn(&self, origin: &Origin) -> bool {
        origin.pod_uid().is_some_and(|uid| self.constraints.withdrawn.contains(uid))
    }

    pub fn synced(&self) -> &SyncedServices {
        &self.synced
    }

    /// When [`Self::on_time`] is next needed.
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        self.constraints.settling.poll_timeout()
    }

    pub fn on_time(&mut self, context: &Context) -> Vec<InstanceChange> {
        let settled = self.constraints.settling.take_settled(context.now);
        self.plan_pods(context, &settled)
    }

    pub fn on_pod(
        &mut self,
        context: &Context,
        key: &Key,
        old: Option<&Pod>,
    ) -> Vec<InstanceChange> {
        let pod = old.and_then(|old| context.cache.pod(key, &old.uid));
        if !pod.is_some_and(|pod| pod.ready) {
            self.constraints.settling.forget(key);
        } else if old.is_some_and(|old| !old.ready) {
            self.constraints.settling.begin(key, context.now);
        }
        let new = context.cache.pods.get(key).map(Arc::as_ref);
        self.labels.on_pod(key, old, new);
        let versions = old.into_iter().chain(new);
        let registrations = versions.flat_map(|it| self.labels.registrations_for(it)).collect();
        let mut changes = Vec::new();
        self.plan_under(context, &registrations, key, &mut changes);
        let is_proxied =
            |it: &InstanceChange| self.get(&it.id).is_some_and(|it| it.path.is_proxied());
        if !changes.iter().any(is_proxied) {
            self.constraints.settling.forget(key);
        }
        changes
    }

    pub fn on_nodes(&mut self, context: &Context, nodes: &[Replaced<Node>]) -> Vec<InstanceChange> {
        let pods = nodes.iter().flat_map(|(node, _)| context.cache.pods.naming(node));
        let mut changes = self.plan_pods(context, pods.map(|pod| &pod.key));
        changes.extend(self.on_services(context, synced::on_nodes(&context.cache, nodes)));
        changes
    }

    /// Plans these Services anew, for the catalog sync.
    pub fn on_services<'a>(
        &mut self,
        context: &Context,
        keys: impl IntoIterator<Item = &'a Key>,
    ) -> Vec<InstanceChange> {
        let mut changes = Vec::new();
        for key in keys {
            self.synced.on_service(context, key, &mut self.store, &mut changes);
        }
        changes
    }

    /// Plans just the endpoints of one slice. Gives nothing if its whole Service must be planned.
    pub fn on_slice(
        &mut self,
        context: &Context,
        slice: &Replaced<EndpointSlice>,
    ) -> Option<Vec<InstanceChange>> {
        self.synced.on_slice(context, slice, &mut self.store)
    }

    /// Takes in the first list of a synthetic node, before anything is written to it.
    pub fn on_first_list(&mut self, context: &Context, listed: &[Service]) -> Vec<InstanceChange> {
        let mut changes = Vec::new();
        self.synced.recall(context, listed, &mut self.store, &mut changes);
        balancer::recall(context, listed, &mut self.store, &mut changes);
        changes
    }

    pub fn on_registration(&mut self, context: &Context, key: &Key) -> Vec<InstanceChange> {
        let registration = context.cache.registrations.get(key);
        let (source, mut changes) = (Source::Registration(key.clone()), Vec::new());
        self.labels.on_registration(&context.cache, key);
        let mut pods = self.labels.pods_for(key);
        pods.extend(self.of_source(&source).map(|(name, _)| key.sibling(name)));
        for pod in pods.iter().filter_map(|pod| context.cache.pods.get(pod)) {
            let had_instance =
                self.store.names(&source).is_some_and(|names| names.contains_key(&pod.key.name));
            let selecting = registration.filter(|registration| registration.selects(pod));
            if had_instance || selecting.is_some() {
                self.plan_pod(context, key, &pod.key, &mut changes);
            }
            // A new leader has no instances to remove, but the finalizer must wait for these pods.
            if let Some(registration) = selecting
                && registration.meta.deleting
                && registration.has_finalizer()
                && pod.phase == PodPhase::Alive
            {
                let origin = Arc::new(Origin::of(key, pod));
                let was_in = Match { context, registration, pod }.registry().ok();
                changes.push(InstanceChange { id: origin.service_id(), origin, was_in });
            }
        }
        balancer::plan(context, key, &mut self.store, &mut changes);
        changes
    }

    pub fn withdraw(&mut self, context: &Context, withdrawal: Withdrawal) -> Vec<InstanceChange> {
        let Withdrawal { pod, uid, is_withdrawn } = withdrawal;
        if is_withdrawn {
            self.constraints.withdrawn.insert(uid);
        } else {
            self.constraints.withdrawn.remove(&uid);
        }
        self.plan_pods(context, [&pod])
    }

    /// Sets the registries to which no instance may move yet, each with its reason.
    pub fn set_refusals(
        &mut self,
        context: &Context,
        refusals: BTreeMap<RegistryKey, Problem>,
    ) -> Vec<InstanceChange> {
        let old = std::mem::replace(&mut self.constraints.refusals, refusals);
        let new = &self.constraints.refusals;
        if old.keys().eq(new.keys()) {
            return Vec::new();
        }
        let is_affected = |source: &Source, pod: &Arc<Pod>| {
            let registration = context.cache.registrations.get(source.key());
            let registry =
                registration.map(|registration| Match { context, registration, pod }.registry());
            matches!(registry, Some(Ok(key)) if old.contains_key(&key) != new.contains_key(&key))
        };
        let pods: BTreeSet<_> = (self.store.all())
            .filter_map(|(_, it)| it.pod.as_ref().filter(|pod| is_affected(&it.origin.source, pod)))
            .map(|pod| pod.key.clone())
            .collect();
        self.plan_pods(context, &pods)
    }

    /// Has an instance that cannot be built looked after in the registry where it was found.
    pub fn keep_at(
        &mut self,
        context: &Context,
        id: &ServiceId,
        registry: RegistryKey,
    ) -> Vec<InstanceChange> {
        let Some(instance) = self.store.get_mut(id) else { return Vec::new() };
        instance.registry = Some(registry);
        let pod = instance.pod.clone();
        self.plan_pods(context, pod.iter().map(|pod| &pod.key))
    }

    fn plan_pods<'a>(
        &mut self,
        context: &Context,
        pods: impl IntoIterator<Item = &'a Key>,
    ) -> Vec<InstanceChange> {
        let mut changes = Vec::new();
        for pod in pods.into_iter().filter_map(|pod| context.cache.pods.get(pod)) {
            self.plan_under(context, &self.labels.registrations_for(pod), &pod.key, &mut changes);
        }
        changes
    }

    /// Plans a pod under each of these registrations, and then their load balancers.
    fn plan_under(
        &mut self,
        context: &Context,
        registrations: &BTreeSet<Key>,
        pod: &Key,
        changes: &mut Vec<InstanceChange>,
    ) {
        for registration in
            registrations.iter().filter_map(|it| context.cache.registrations.get(it))
        {
            let (key, before) = (&registration.meta.key, changes.len());
            self.plan_pod(context, key, pod, changes);
            if changes.len() > before && registration.service_ref().is_some() {
                balancer::plan(context, key, &mut self.store, changes);
            }
        }
    }

    fn plan_pod(
        &mut self,
        context: &Context,
        registration: &Key,
        pod: &Key,
        changes: &mut Vec<InstanceChange>,
    ) {
        let wanted = (context.cache.registrations.get(registration))
            .zip(context.cache.pods.get(pod))
            .filter(|(registration, pod)| registration.matches(pod))
            .map(|(registration, pod)| Match { context, registration, pod })
            .map(|matched| matched.wanted(&self.constraints, &self.store));
        self.store.put(&Source::Registration(registration.clone()), &pod.name, wanted, changes);
    }
}

/// Whether the API server's own objects still ask for an instance that the cache does not.
pub fn is_still_wanted(
    context: &Context,
    id: &ServiceId,
    origin: &Origin,
    live: &LiveObjects,
) -> bool {
    match origin.source {
        Source::Registration(_) => registration::is_still_wanted(id, origin, live),
        Source::Balancer(_) => balancer::is_still_wanted(id, live),
        Source::Service(_) => synced::is_still_wanted(context, id, live),
    }
}
