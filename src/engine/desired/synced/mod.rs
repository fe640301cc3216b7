//! A Kubernetes Service as a source: the catalog sync, which registers what consul-k8s would.
//!
//! ```text
//! annotations ─▶ targets, ports ─▶ plan ─▶ only what has changed ─▶ store
//! ```
//!
//! An instance's ID holds only its name and an address, so two Services can ask for one ID. The one
//! that has it keeps it, and the other takes over when that one lets go.

mod annotations;
mod plan;
mod ports;
mod targets;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use arcstr::ArcStr;

use self::{
    annotations::Before,
    plan::{ServicePlan, plan},
    targets::Objects,
};
use super::{
    instance::{DesiredInstance, InstanceChange, Path, Plan, Readiness},
    store::Store,
};
use crate::{
    engine::{
        cache::{Cache, Replaced},
        context::Context,
        io::LiveObjects,
    },
    model::{
        instance::{Service, ServiceId},
        key::Key,
        network::{EndpointSlice, ServiceType},
        origin::{Origin, Source, synced_id},
        pod::Node,
        problem::{Problem, Reason},
    },
};

#[derive(Default)]
pub struct SyncedServices {
    plans: BTreeMap<Key, ServicePlan>,
    /// Each ID, with every Service that asks for it and the address that it does so for.
    claims: BTreeSet<(ServiceId, Key, ArcStr)>,
}

impl SyncedServices {
    /// The name in Consul of a Service that is synced.
    pub fn name_of(&self, service: &Key) -> Option<&str> {
        Some(&self.plans.get(service)?.shape.as_ref()?.name)
    }

    pub fn remarks(&self, service: &Key) -> &[Problem] {
        self.plans.get(service).map_or(&[], |plan| &plan.remarks)
    }

    /// The Services that are synced, or that a bad annotation keeps from it.
    pub fn all(&self) -> impl Iterator<Item = &Key> {
        self.plans.keys()
    }

    /// The Services that would advertise another address or port than the Service that holds their ID.
    pub fn shadowed<'a>(
        &self,
        holder: impl Fn(&ServiceId) -> Option<&'a Key>,
    ) -> impl Iterator<Item = (&Key, Problem)> {
        self.claims.iter().filter_map(move |(id, key, address)| {
            let holder = holder(id).filter(|holder| *holder != key)?;
            let at = |key| self.plans.get(key)?.targets.get(address).map(|it| (&it.address, &it.ports));
            let why = format!(
                "the Service {holder} has the instance {id}, at another address or port; give one of \
                 the two another consul.hashicorp.com/service-name"
            );
            (at(key) != at(holder)).then(|| (key, Reason::InstanceShared.because(why)))
        })
    }

    pub(super) fn on_service(
        &mut self,
        context: &Context,
        key: &Key,
        store: &mut Store,
        changes: &mut Vec<InstanceChange>,
    ) {
        let before = self.plans.get(key).and_then(ServicePlan::as_before);
        self.replan(context, key, before.as_ref(), store, changes);
    }

    /// Replaces one slice's share of a plan that is, and stays, the sum of its slices. Otherwise it
    /// changes nothing, and gives nothing.
    pub(super) fn on_slice(
        &mut self,
        context: &Context,
        (slice, old): &Replaced<EndpointSlice>,
        store: &mut Store,
    ) -> Option<Vec<InstanceChange>> {
        let versions = [old.as_ref(), context.cache.slices.get(slice)];
        let key = slice.sibling(&versions.iter().flatten().next()?.service);
        let whole = self.plans.get_mut(&key).filter(|plan| plan.is_sum_of_slices)?;
        let [old, new] =
            versions.map(|slice| plan_with(context, &key, Vec::from_iter(slice), None));
        let is_elsewhere = |at| whole.targets.contains_key(at) && !old.targets.contains_key(at);
        if !is_listed(context, &key.namespace)
            || versions.iter().flatten().any(|slice| slice.service != key.name)
            || [&old, &new].iter().any(|part| !part.is_sum_of_slices || part.shape != whole.shape)
            || new.targets.keys().any(is_elsewhere)
        {
            return None;
        }
        let (difference, mut changes) =
            ([differing(&old, &new), differing(&new, &old)], Vec::new());
        for address in old.targets.keys() {
            whole.targets.remove(address);
        }
        whole.targets.extend(new.targets);
        self.reassign(context, &key, difference, store, &mut changes);
        Some(changes)
    }

    /// A new leader learns from the node's first list what a Service with a bad annotation was
    /// registered with, and which Service has an ID that two ask for.
    pub(super) fn recall(
        &mut self,
        context: &Context,
        listed: &[Service],
        store: &mut Store,
        changes: &mut Vec<InstanceChange>,
    ) {
        let mut recalled = BTreeSet::new();
        for service in listed {
            let origin = context.settings.origin_if_ours(service);
            let Some(Origin { source: Source::Service(key), .. }) = origin else { continue };
            if !self.remarks(&key).is_empty() && recalled.insert(key.clone()) {
                self.replan(context, &key, Some(&service.into()), store, changes);
            }
            if self.claimants(&service.id).count() > 1 {
                self.assign(context, service.id.clone(), Some(&key), store, changes);
            }
        }
    }

    fn replan(
        &mut self,
        context: &Context,
        key: &Key,
        before: Option<&Before>,
        store: &mut Store,
        changes: &mut Vec<InstanceChange>,
    ) {
        if !is_listed(context, &key.namespace) {
            return;
        }
        let new = plan_with(context, key, context.cache.slices.naming(key), before);
        let old = self.plans.remove(key).unwrap_or_default();
        let difference = [differing(&old, &new), differing(&new, &old)];
        if new.shape.is_some() || !new.remarks.is_empty() {
            self.plans.insert(key.clone(), new);
        }
        self.reassign(context, key, difference, store, changes);
    }

    /// Follows a Service's plan, from which some instances have gone and to which some have come.
    fn reassign(
        &mut self,
        context: &Context,
        key: &Key,
        [gone, come]: [Vec<(ServiceId, ArcStr)>; 2],
        store: &mut Store,
        changes: &mut Vec<InstanceChange>,
    ) {
        for (id, address) in &gone {
            self.claims.remove(&(id.clone(), key.clone(), address.clone()));
        }
        self.claims.extend(come.iter().map(|(id, at)| (id.clone(), key.clone(), at.clone())));
        for id in gone.into_iter().chain(come).map(|(id, _)| id).collect::<BTreeSet<_>>() {
            let holder = store.get(&id).map(|it| it.origin.source.key().clone());
            self.assign(context, id, holder.as_ref(), store, changes);
        }
    }

    /// Each Service that asks for an ID, with the address that it does so for.
    fn claimants<'a>(&'a self, id: &'a ServiceId) -> impl Iterator<Item = (&'a Key, &'a str)> {
        let claims = self.claims.range((id.clone(), Key::default(), "".into())..);
        claims.take_while(move |(claimed, ..)| claimed == id).map(|(_, key, at)| (key, &**at))
    }

    /// Plans an ID's instance for its holder, or if that has let go, for the next Service that asks.
    fn assign(
        &self,
        context: &Context,
        id: ServiceId,
        holder: Option<&Key>,
        store: &mut Store,
        changes: &mut Vec<InstanceChange>,
    ) {
        if store.get(&id).is_some_and(|it| it.origin.source.registration().is_some()) {
            return;
        }
        let claim = self.claimants(&id).min_by_key(|(key, _)| Some(*key) != holder);
        let instance = claim.and_then(|(key, address)| {
            let plan = self.plans.get(key)?;
            let target = plan.targets.get(address)?;
            let built = plan.shape.as_ref()?.instance(address, target);
            Some(DesiredInstance {
                origin: Origin::from(Source::Service(key.clone())).into(),
                pod: None,
                registry: Some(context.settings.sync_node()?.fixed()?),
                plan: built.map_or(Plan::AwaitingIp, |built| Plan::Built(built.into())),
                path: Path::Direct,
                readiness: target.is_ready.map(Readiness::Endpoint),
            })
        });
        store.set(id, instance, changes);
    }
}

/// A Service's plan, if it had just these slices.
fn plan_with(
    Context { cache, settings, .. }: &Context,
    key: &Key,
    slices: Vec<&Arc<EndpointSlice>>,
    before: Option<&Before>,
) -> ServicePlan {
    let Some(service) = cache.services.get(key) else { return ServicePlan::default() };
    let objects = Objects {
        service,
        slices: slices.into_iter().map(Arc::as_ref).collect(),
        ingresses: cache.ingresses.naming(key).into_iter().map(Arc::as_ref).collect(),
        node: &|name| cache.node(name),
    };
    plan(settings, &objects, before)
}

/// The instances of one plan that the other lacks, or has in another form.
fn differing(one: &ServicePlan, other: &ServicePlan) -> Vec<(ServiceId, ArcStr)> {
    let Some(shape) = &one.shape else { return Vec::new() };
    let is_alike = one.shape == other.shape;
    let differing =
        one.targets.iter().filter(|(at, it)| !is_alike || other.targets.get(*at) != Some(it));
    differing.map(|(at, _)| (synced_id(&shape.name, at), at.clone())).collect()
}

/// Whether each kind that the sync needs has been listed in this namespace. Until then, a Service
/// would seem to have no endpoints.
fn is_listed(Context { cache, settings, .. }: &Context, namespace: &str) -> bool {
    let uses_ingresses =
        settings.sync_catalog.to_consul.as_ref().is_some_and(|it| it.ingress.is_some());
    settings.sync_catalog.to_consul.is_some()
        && cache.services.has_listed(namespace)
        && cache.slices.has_listed(namespace)
        && (!uses_ingresses || cache.ingresses.has_listed(namespace))
}

/// The Services that may be affected, if the addresses of these nodes have changed.
pub fn on_nodes<'a>(cache: &'a Cache, nodes: &[Replaced<Node>]) -> Vec<&'a Key> {
    let addresses = |node: &Arc<Node>| (node.internal_ip, node.external_ip);
    let has_moved = |(key, old): &Replaced<Node>| {
        old.as_ref().map(addresses) != cache.nodes.get(key).map(addresses)
    };
    if !nodes.iter().any(has_moved) {
        return Vec::new();
    }
    cache.services.all().filter(|it| it.kind == ServiceType::NodePort).map(|it| &it.key).collect()
}

/// Whether the API server's own objects still ask for this instance.
pub fn is_still_wanted(context: &Context, id: &ServiceId, live: &LiveObjects) -> bool {
    let Some(service) = &live.service else { return false };
    let node = |name: &str| context.cache.node(name);
    let (slices, ingresses) = (live.slices.iter().collect(), live.ingresses.iter().collect());
    // If the name's annotation is bad, the name that the ID begins with is the one in effect.
    let id_text = id.to_string();
    let name = id_text.rsplit_once('-').map_or("", |(name, _)| name);
    let before = Before { name: name.into(), ..Before::default() };
    let objects = Objects { service, slices, ingresses, node: &node };
    let ServicePlan { shape, targets, .. } = plan(&context.settings, &objects, Some(&before));
    shape.is_some_and(|it| it.name == name)
        && targets.keys().any(|address| synced_id(name, address) == *id)
}
