//! A registration's load balancer as a source: one instance for each of its addresses.
//!
//! The registration's pods keep their own instances, in the registry behind the readiness gate. Their
//! checks, gates and restarts therefore work as they always do, and Consul sees only the balancer.

use std::sync::Arc;

use super::{
    instance::{DesiredInstance, InstanceChange, Path, Plan},
    store::{Store, Wanted},
};
use crate::{
    api::{AddressMode, HEALTHIEST_POD},
    engine::{context::Context, io::LiveObjects},
    model::{
        binding::Binding,
        instance::{Check, Instance, OWN_META, OWNER_META, Probe, Service, ServiceId},
        key::Key,
        origin::{Origin, Source, balancer_id},
        registry_key::{RegistryKey, RegistryKind},
        resource::Registration,
    },
};

pub fn plan(context: &Context, key: &Key, store: &mut Store, changes: &mut Vec<InstanceChange>) {
    if let Some(registration) = context.cache.registrations.get(key)
        && registration.meta.deleting
        && registration.has_finalizer()
    {
        // A new leader has no instances to remove, but the finalizer must wait for these.
        changes.extend(addresses(registration).into_iter().flatten().map(|address| {
            let origin = Arc::new(Source::Balancer(key.clone()).into());
            let was_in = registry(context, registration);
            InstanceChange { id: balancer_id(key, address), origin, was_in }
        }));
    }
    replan(context, key, None, store, changes);
}

/// While a Service does not say what its balancer's addresses are, a new leader takes them from Consul.
/// Those instances then still turn critical when their last pod goes.
pub fn recall(
    context: &Context,
    listed: &[Service],
    store: &mut Store,
    changes: &mut Vec<InstanceChange>,
) {
    for service in listed {
        if let Some(Origin { source: Source::Balancer(key), .. }) =
            context.settings.origin_if_ours(service)
            && balancer_id(&key, &service.address) == service.id
            && let Some(registration) = context.cache.registrations.get(&key)
            && registration
                .spec
                .as_ref()
                .is_ok_and(|it| it.address_mode == AddressMode::LoadBalancer)
            && addresses(registration).is_none()
        {
            replan(context, &key, Some(&service.address), store, changes);
        }
    }
}

fn replan(
    context: &Context,
    key: &Key,
    found: Option<&str>,
    store: &mut Store,
    changes: &mut Vec<InstanceChange>,
) {
    let (source, settings) = (Source::Balancer(key.clone()), &context.settings);
    let registration = context.cache.registrations.get(key).filter(|it| !it.meta.deleting);
    let known = store.names(&source).into_iter().flatten().map(|(address, _)| &**address);
    let known: Vec<_> = known.chain(found).map(String::from).collect();
    let addresses = registration.map_or(&[][..], |it| addresses(it).unwrap_or(&known));
    for gone in known.iter().filter(|address| !addresses.contains(address)) {
        store.put(&source, &gone.into(), None, changes);
    }
    if addresses.is_empty() {
        return;
    }
    // The first pod that has an instance lends its name, its tags and its service account.
    let pods = store.names(&Source::Registration(key.clone())).into_iter().flatten();
    let model = pods.filter_map(|(_, id)| store.get(id)).find(|it| it.built().is_some());
    let model = model.and_then(|it| Some((it.built()?.clone(), it.origin.service_account.clone())));
    let registry = registration.and_then(|it| registry(context, it));

    for address in addresses {
        let id = balancer_id(key, address);
        let (origin, registry, plan) = match (&model, store.get(&id)) {
            (Some((model, account)), _) => {
                let origin = Origin { service_account: account.clone(), ..source.clone().into() };
                let built = build(&settings.owner, &origin, &id, address, &model.service);
                (Arc::new(origin), registry.clone(), Plan::Built(built.into()))
            }
            // With no pod, whatever is registered stays, and turns critical.
            (None, Some(old)) => (old.origin.clone(), old.registry.clone(), Plan::AwaitingIp),
            (None, None) => (Arc::new(source.clone().into()), registry.clone(), Plan::AwaitingIp),
        };
        let service = DesiredInstance {
            origin,
            pod: None,
            registry,
            plan,
            path: Path::Direct,
            readiness: None,
        };
        store.put(&source, &address.into(), Some(Wanted { id, service, sidecar: None }), changes);
    }
}

fn registry(context: &Context, registration: &Registration) -> Option<RegistryKey> {
    let destination = context.settings.destination(registration.spec.as_ref().ok()?).ok()?;
    context.settings.balancer_node(&destination.address).fixed()
}

/// Gives nothing while they cannot be known.
fn addresses(registration: &Registration) -> Option<&[String]> {
    match &registration.binding {
        _ if registration.spec.is_err() => None,
        Binding::Bound(bound) => Some(&bound.balancer_addresses),
        Binding::Broken(_) => None,
        Binding::None | Binding::Closed(_) => Some(&[]),
    }
}

fn build(owner: &str, origin: &Origin, id: &ServiceId, address: &str, model: &Service) -> Instance {
    let users = model.meta.iter().filter(|(key, _)| !key.starts_with(OWN_META));
    let meta = users.map(|(key, value)| (key.to_owned(), value.to_owned())).chain(origin.to_meta());
    let service = Service {
        id: id.clone(),
        address: address.into(),
        meta: meta.chain([(OWNER_META.into(), owner.into())]).collect(),
        ..model.clone()
    };
    let notes = Some("Has the status of the healthiest pod behind the load balancer.".into());
    let check = Check { notes, ..Check::built_in(HEALTHIEST_POD, Probe::PodReady) };
    Instance::sealed(service, vec![check]).bound_for(RegistryKind::Node)
}

/// Whether the API server's own objects still ask for this instance.
pub fn is_still_wanted(id: &ServiceId, live: &LiveObjects) -> bool {
    live.registration.as_ref().filter(|it| !it.meta.deleting).is_some_and(|registration| {
        let is_its_id = |address: &String| balancer_id(&registration.meta.key, address) == *id;
        addresses(registration).is_none_or(|addresses| addresses.iter().any(is_its_id))
    })
}
