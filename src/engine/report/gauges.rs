//! Adds up what the statuses say, for the metrics.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::conditions::is_under_way;
use crate::{
    api::{DEGRADED, ServiceRegistrationStatus},
    engine::{
        cache::Cache,
        context::Context,
        io::{Gauges, InstanceCounts, ServiceGauges},
    },
    model::resource::Registration,
};

pub fn of_statuses(Context { cache, settings, .. }: &Context) -> Gauges {
    let mut gauges = Gauges::default();
    for Registration { status, .. } in cache.registrations.all().map(|it| &**it) {
        add(&mut gauges.instances, status);
        let is_ready =
            status.conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True");
        *if is_ready { &mut gauges.ready } else { &mut gauges.unready } += 1;
        gauges.degraded.extend(degradation(&status.conditions));
    }
    gauges
        .degraded
        .extend(cache.policies.all().filter_map(|it| degradation(&it.status.conditions)));
    if settings.metrics_by_service > 0 {
        gauges.services = by_service(cache);
        // Those with a problem come first, so that the limit silences no alert until they fill it.
        gauges.services.sort_by_key(|it| (it.problems.is_empty(), it.restarts.is_none()));
        gauges.omitted_services = gauges.services.len().saturating_sub(settings.metrics_by_service);
        gauges.services.truncate(settings.metrics_by_service);
    }
    gauges
}

/// In the order of the registrations' keys.
fn by_service(cache: &Cache) -> Vec<ServiceGauges> {
    let of = |Registration { meta, status, .. }: &Registration| {
        let mut instances = InstanceCounts::default();
        add(&mut instances, status);
        ServiceGauges {
            registration: meta.key.clone(),
            service: status.service.clone(),
            instances,
            problems: problems(&status.conditions).collect(),
            restarts: None,
        }
    };
    let mut services: Vec<_> = cache.registrations.all().map(|it| of(it)).collect();
    for policy in cache.policies.all() {
        let Ok(spec) = &policy.spec else { continue };
        let key = policy.meta.key.sibling(&spec.service_registration);
        let place = services.binary_search_by(|it| it.registration.cmp(&key));
        if let Some(service) = place.ok().and_then(|place| services.get_mut(place)) {
            service.problems.extend(problems(&policy.status.conditions));
            service.restarts =
                Some(service.restarts.unwrap_or(0).saturating_add(policy.status.restarts));
        }
    }
    services
}

fn add(counts: &mut InstanceCounts, status: &ServiceRegistrationStatus) {
    let ServiceRegistrationStatus { matched_pods, registered, passing, warning, critical, .. } =
        *status;
    counts.passing += passing;
    counts.warning += warning;
    counts.critical += critical;
    counts.unknown += registered.saturating_sub(passing + warning + critical);
    counts.unregistered += matched_pods.saturating_sub(registered);
}

fn degradation(conditions: &[Condition]) -> Option<String> {
    conditions.iter().find(|it| it.type_ == DEGRADED).map(|it| it.reason.clone())
}

fn problems(conditions: &[Condition]) -> impl Iterator<Item = String> {
    let is_unready =
        |it: &&Condition| it.type_ == "Ready" && it.status != "True" && !is_under_way(it);
    conditions.iter().filter(is_unready).map(|it| it.reason.clone()).chain(degradation(conditions))
}
