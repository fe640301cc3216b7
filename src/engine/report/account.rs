//! Describes single instances, by the rules that sum them up for a status.

use super::{
    remarks::remarks,
    summary::{blocker, shows_health, status, trouble},
    write_queue::WriteQueue,
};
use crate::{
    api::GoDuration,
    engine::{
        desired::{DesiredInstance, Plan},
        state::State,
        sync::{Entry, RegistryState},
    },
    model::{
        account::{Cause, CheckAccount, Health, InstanceAccount},
        health::Status,
        instance::{Check, Probe, Service, ServiceId},
        origin::{Origin, Source},
        problem::Reason,
        registry::StatusSource,
    },
};

pub fn of_instance(
    state: &State,
    queue: &WriteQueue,
    id: &ServiceId,
    instance: &DesiredInstance,
) -> InstanceAccount {
    let (origin, place) = (&instance.origin, state.registries.entry_of(id, instance));
    let entry = place.map(|(_, entry)| entry);
    let mut problems: Vec<_> = blocker(instance, place).into_iter().collect();
    if let Source::Service(service) = &origin.source {
        problems.extend(state.desired.synced().remarks(service).iter().cloned());
    } else if let Some(place) = place.filter(|_| instance.plan != Plan::Withdrawn) {
        problems
            .extend(remarks(state, queue, id, instance, place).into_iter().map(|it| it.problem));
    }
    problems.sort_by_key(|problem| problem.reason);
    let mut problems: Vec<_> = problems.into_iter().map(Cause::from).collect();
    problems.extend(match instance.plan {
        Plan::AwaitingIp => Some(Cause::new("NoIP", "the pod has no IP yet")),
        Plan::Withdrawn => Some(Cause::new("Restarting", "it is taken out for its restart")),
        Plan::Built(_) | Plan::Broken(..) => None,
    });

    let is_seen = |it: &RegistryState| it.reachability().is_reached() && shows_health(it);
    let health = match place {
        Some((registry, entry)) if entry.may_exist() && !is_seen(registry) => Health::Unknown,
        Some((_, entry)) if entry.is_leaving() => Health::Leaving,
        place => place.and_then(status).map_or(Health::Unregistered, Health::from),
    };
    let held = entry.and_then(Entry::applied).filter(|it| !it.service.name.is_empty());
    let service = held.or(instance.built()).map(|it| &it.service);
    InstanceAccount {
        service: service.map(|it| it.name.clone()),
        address: service.map(address),
        tags: entry.map(|it| it.listed_tags().to_vec()).unwrap_or_default(),
        registry: (instance.registry.as_ref().filter(|it| !it.kind.routes_by_gate()))
            .map(ToString::to_string),
        in_consul: !instance.routes_by_gate(),
        health,
        problems,
        checks: entry.map(|entry| checks(state, id, entry)).unwrap_or_default(),
        ..named(id, origin)
    }
}

/// The instances that nothing asks for any more, and that a registry may still have.
pub fn of_leftovers(state: &State, is_asked: &dyn Fn(&Source) -> bool) -> Vec<InstanceAccount> {
    let mut accounts = Vec::new();
    for key in state.registries.keys().filter(|key| !key.kind.routes_by_gate()) {
        let Some(registry) = state.registries.get(key) else { continue };
        for (id, entry) in registry.entries().filter(|(_, it)| !it.is_wanted() && !it.has_left()) {
            let is_told = state.desired.get(id).is_some_and(|it| it.registry.as_ref() == Some(key));
            if !is_told && is_asked(&entry.origin.source) {
                let why = trouble(registry, entry).map(|it| it.at("cannot deregister"));
                let why = why.unwrap_or_else(|| Reason::Deregistering.because("being removed"));
                accounts.push(InstanceAccount {
                    registry: Some(key.to_string()),
                    in_consul: true,
                    health: Health::Leaving,
                    problems: vec![why.into()],
                    ..named(id, &entry.origin)
                });
            }
        }
    }
    accounts
}

fn named(id: &ServiceId, origin: &Origin) -> InstanceAccount {
    let registration = origin.source.registration().map(|key| key.name.to_string());
    InstanceAccount {
        namespace: origin.namespace().into(),
        synced_service: registration.is_none().then(|| origin.source.key().name.to_string()),
        registration,
        pod: origin.pod.as_ref().map(|pod| pod.key.name.to_string()),
        id: id.to_string(),
        ..InstanceAccount::default()
    }
}

fn address(Service { address, port, .. }: &Service) -> String {
    match port {
        Some(port) if address.contains(':') => format!("[{address}]:{port}"),
        Some(port) => format!("{address}:{port}"),
        None => address.clone(),
    }
}

fn checks(state: &State, id: &ServiceId, entry: &Entry) -> Vec<CheckAccount> {
    let Some(instance) = entry.applied() else { return Vec::new() };
    let of_health = instance.checks.iter().map(|check| {
        let reading = entry.reading(&check.name).map(|reading| entry.vouched(check, reading));
        let result = reading.filter(|it| it.source != StatusSource::Initial).map(|it| it.result);
        CheckAccount {
            name: check.name.to_string(),
            description: describe(check),
            status: result.as_ref().map(|it| it.status),
            output: result
                .filter(|it| it.status != Status::Passing)
                .map(|it| it.output.to_string()),
        }
    });
    let of_tags = instance.tag_checks.iter().map(|it| CheckAccount {
        name: it.check.name.to_string(),
        description: format!("{}, which sets tags", describe(&it.check)),
        status: state.health.tag_status(id, &it.check.name),
        output: None,
    });
    of_health.chain(of_tags).collect()
}

fn describe(check: &Check) -> String {
    let every = GoDuration(check.interval);
    let prober = if check.falls_to_us { "the controller" } else { "the Consul agent" };
    match &check.probe {
        Probe::PodReady => "follows the pod's readiness".into(),
        Probe::Alias { .. } => "follows the sidecar's service".into(),
        Probe::Script { .. } => format!("script in container {}, every {every}", check.container),
        Probe::Http { url, method, .. } => format!("{method} {url} from {prober}, every {every}"),
        Probe::Tcp { address } => format!("TCP to {address} from {prober}, every {every}"),
        Probe::Grpc { address, .. } => format!("gRPC to {address} from {prober}, every {every}"),
    }
}
