//! A Kubernetes Service as a source: the catalog sync, which registers what consul-k8s would.
//!
//! ```text
//! annotations ─▶ targets, ports ─▶ plan ─▶ only what has changed ─▶ store
//! ```
//!
//! An instance's ID holds only its name and an address, so two Services can ask for one ID. The one
//! whose key sorts first has it, and the other takes over when that one lets go.

mod annotations;
mod plan;
mod ports;
mod targets;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use self::{
    annotations::InEffect,
    plan::{ServicePlan, plan},
    targets::Objects,
};
use super::{
    instance::{DesiredInstance, InstanceChange, Path, Plan, Readiness},
    store::Store,
};
use crate::{
    engine::{cache::Cache, context::Context, io::LiveObjects},
    model::{
        instance::{Service, ServiceId},
        key::Key,
        network::ServiceType,
        origin::{Origin, Source, synced_id},
        problem::Problem,
        registry_key::RegistryKey,
    },
};

#[derive(Default)]
pub struct SyncedServices {
    plans: BTreeMap<Key, ServicePlan>,
    /// Each ID, with every Service that asks for it and the address that it does so for.
    claims: BTreeSet<(ServiceId, Key, Arc<str>)>,
}

impl SyncedServices {
    /// The name in Consul of a Service that is synced.
    pub fn name_of(&self, service: &Key) -> Option<&str> {
        Some(&self.plans.get(service)?.shape.as_ref()?.in_effect.name)
    }

    pub fn remarks(&self, service: &Key) -> &[Problem] {
        self.plans.get(service).map_or(&[], |plan| &plan.remarks)
    }

    /// The Services that are synced, or that a bad annotation keeps from it.
    pub fn all(&self) -> impl Iterator<Item = &Key> {
        self.plans.keys()
    }

    pub(super) fn on_service(
        &mut self,
        context: &Context,
        key: &Key,
        store: &mut Store,
        changes: &mut Vec<InstanceChange>,
    ) {
        let shape = self.plans.get(key).and_then(|plan| plan.shape.as_ref());
        let before = shape.map(|shape| shape.in_effect.clone());
        self.replan(context, key, before.as_ref(), store, changes);
    }

    /// A new leader learns from the node's first list what a Service with a bad annotation was
    /// registered with.
    pub(super) fn recall(
        &mut self,
        context: &Context,
        listed: &[Service],
        store: &mut Store,
        changes: &mut Vec<InstanceChange>,
    ) {
        let mut recalled = BTreeSet::new();
        for service in listed {
            if let Some(Origin { source: Source::Service(key), .. }) =
                context.settings.origin_if_ours(service)
                && !self.remarks(&key).is_empty()
                && recalled.insert(key.clone())
            {
                self.replan(context, &key, Some(&service.into()), store, changes);
            }
        }
    }

    fn replan(
        &mut self,
        context: &Context,
        key: &Key,
        before: Option<&InEffect>,
        store: &mut Store,
        changes: &mut Vec<InstanceChange>,
    ) {
        let Context { cache, settings, .. } = context;
        let registry = settings.sync_node().and_then(|node| node.fixed());
        let Some(registry) = registry.filter(|_| is_listed(context, &key.namespace)) else {
            return;
        };
        let node = |name: &str| cache.node(name);
        let new = cache.services.get(key).map_or_else(ServicePlan::default, |service| {
            let slices = cache.slices.within(&key.namespace).filter(|it| it.service == key.name);
            let objects = Objects {
                service,
                slices: slices.map(Arc::as_ref).collect(),
                ingresses: cache.ingresses.within(&key.namespace).map(Arc::as_ref).collect(),
                node: &node,
            };
            plan(settings, &objects, before)
        });
        let old = self.plans.remove(key).unwrap_or_default();
        let (gone, come) = (differing(&old, &new), differing(&new, &old));
        for (id, address) in &gone {
            self.claims.remove(&(id.clone(), key.clone(), address.clone()));
        }
        self.claims.extend(come.iter().map(|(id, at)| (id.clone(), key.clone(), at.clone())));
        if new.shape.is_some() || !new.remarks.is_empty() {
            self.plans.insert(key.clone(), new);
        }
        for id in gone.into_iter().chain(come).map(|(id, _)| id).collect::<BTreeSet<_>>() {
            let is_a_registrations =
                |it: &DesiredInstance| it.origin.source.registration().is_some();
            if !store.get(&id).is_some_and(is_a_registrations) {
                let instance = self.instance(&id, &registry);
                store.set(id, instance, changes);
            }
        }
    }

    fn instance(&self, id: &ServiceId, registry: &RegistryKey) -> Option<DesiredInstance> {
        let first = self.claims.range((id.clone(), Key::default(), "".into())..).next();
        let (_, key, address) = first.filter(|(claimed, ..)| claimed == id)?;
        let plan = self.plans.get(key)?;
        let target = plan.targets.get(address)?;
        let built = plan.shape.as_ref()?.instance(address, target);
        Some(DesiredInstance {
            origin: Origin::from(Source::Service(key.clone())).into(),
            pod: None,
            registry: Some(registry.clone()),
            plan: built.map_or(Plan::AwaitingIp, |built| Plan::Built(built.into())),
            path: Path::Direct,
            readiness: target.is_ready.map(Readiness::Endpoint),
        })
    }
}

/// The instances of one plan that the other lacks, or has in another form.
fn differing(one: &ServicePlan, other: &ServicePlan) -> Vec<(ServiceId, Arc<str>)> {
    let Some(shape) = &one.shape else { return Vec::new() };
    let is_alike = one.shape == other.shape;
    let differing =
        one.targets.iter().filter(|(at, it)| !is_alike || other.targets.get(*at) != Some(it));
    differing.map(|(at, _)| (synced_id(&shape.in_effect.name, at), at.clone())).collect()
}

/// Whether each kind that the sync needs has been listed in this namespace. Until then, a Service
/// would seem to have no endpoints.
fn is_listed(Context { cache, settings, .. }: &Context, namespace: &str) -> bool {
    let uses_ingresses =
        settings.sync_catalog.to_consul.as_ref().is_some_and(|it| it.ingress.is_some());
    cache.services.has_listed(namespace)
        && cache.slices.has_listed(namespace)
        && (!uses_ingresses || cache.ingresses.has_listed(namespace))
}

/// The Services whose instances depend on the addresses of nodes.
pub fn on_nodes(cache: &Cache) -> impl Iterator<Item = &Key> {
    cache.services.all().filter(|it| it.kind == ServiceType::NodePort).map(|it| &it.key)
}

/// Whether the API server's own objects still ask for this instance.
pub fn is_still_wanted(context: &Context, id: &ServiceId, live: &LiveObjects) -> bool {
    let Some(service) = &live.service else { return false };
    let node = |name: &str| context.cache.node(name);
    let (slices, ingresses) = (live.slices.iter().collect(), live.ingresses.iter().collect());
    // If the name's annotation is bad, the name that the ID begins with is the one in effect.
    let id_text = id.to_string();
    let name = id_text.rsplit_once('-').map_or("", |(name, _)| name);
    let before = InEffect { name: name.into(), port: None };
    let objects = Objects { service, slices, ingresses, node: &node };
    let ServicePlan { shape, targets, .. } = plan(&context.settings, &objects, Some(&before));
    shape.is_some_and(|it| it.in_effect.name == name)
        && targets.keys().any(|address| synced_id(name, address) == *id)
}
