//! Reads the leader's account back from the statuses that it has written, for when it cannot be asked.
//!
//! A status lists ten problems at most, and has no countdown. What it leaves open is shown as unknown.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{controller::Controller, selection::selects};
use crate::{
    api::{DEGRADED, PAUSE_ANNOTATION, Provider, ServiceRegistrationStatus},
    engine::{Cache, why_paused_by},
    model::{
        account::{Cause, Health, InstanceAccount, RestartAccount, RestartPhase},
        origin::Origin,
        pod::Pod,
        resource::{Meta, Policy, Registration},
        time::Timestamp,
    },
};

/// The instances of one namespace, by the leader's word if it has answered.
pub fn instances(cache: &Cache, controller: &Controller, namespace: &str) -> Vec<InstanceAccount> {
    if let Some(account) = &controller.account {
        return account.instances.iter().filter(|it| it.namespace == namespace).cloned().collect();
    }
    let mut instances = Vec::new();
    for registration in cache.registrations.within(namespace) {
        let pods = cache.pods.within(namespace);
        let pods = pods.filter(|pod| selects(registration, pod) && registration.matches(pod));
        instances.extend(pods.map(|pod| instance(registration, controller, pod)));
    }
    instances
}

/// How a pod stands under each policy that covers it, by the leader's word if it has answered.
pub fn restarts(
    cache: &Cache,
    controller: &Controller,
    pod: &Pod,
    now: Timestamp,
) -> Vec<RestartAccount> {
    if controller.account.is_some() {
        return controller.of_pod(&pod.key).map(|it| it.restarts.clone()).unwrap_or_default();
    }
    let selecting = cache.registrations.within(&pod.key.namespace).filter(|it| selects(it, pod));
    let policies = selecting.flat_map(|it| cache.policies_of(&it.meta.key));
    policies.map(|(policy, _)| restart(policy, controller, pod, now)).collect()
}

/// What is wrong with a registration as a whole, as opposed to with one of its pods.
pub fn own_trouble(registration: &Registration) -> Option<Cause> {
    let conditions = &registration.status.conditions;
    let is_its_own = |it: &Cause| !it.message.starts_with("pod ") && it.reason != "Registering";
    unready(conditions).filter(is_its_own).or_else(|| degraded(conditions))
}

/// The controller's finding that a selector has missed a pod, which it names.
pub fn mismatch(registration: &Registration) -> Option<Cause> {
    let fault = cause(&registration.status.conditions, DEGRADED, "True");
    fault.filter(|it| it.reason == "SelectorMismatch")
}

pub fn unready(conditions: &[Condition]) -> Option<Cause> {
    cause(conditions, "Ready", "False")
}

/// The `Degraded` condition, unless it is about one pod, whose own problems say the same.
pub fn degraded(conditions: &[Condition]) -> Option<Cause> {
    cause(conditions, DEGRADED, "True").filter(|it| !it.message.starts_with("pod "))
}

pub fn throttled(conditions: &[Condition]) -> Option<Cause> {
    cause(conditions, "Throttled", "True")
}

/// Set if no controller has described the spec as it now is.
pub fn staleness(meta: &Meta, observed_generation: i64) -> Option<Cause> {
    let what = if observed_generation == 0 {
        "has no status"
    } else {
        "has a status from before its last edit"
    };
    let why = "if that lasts, the controller is down, or does not watch this namespace";
    (observed_generation < meta.generation)
        .then(|| Cause::new("NotObserved", format!("{} {what}; {why}", meta.key.name)))
}

fn cause(conditions: &[Condition], kind: &str, status: &str) -> Option<Cause> {
    let found = conditions.iter().find(|it| it.type_ == kind && it.status == status)?;
    Some(Cause::new(&found.reason, &found.message))
}

fn instance(registration: &Registration, controller: &Controller, pod: &Pod) -> InstanceAccount {
    let (Registration { meta, status, spec, .. }, name) = (registration, &pod.key.name);
    // Counts name no pod, so they may be of the one that this pod has replaced.
    let began = pod.containers.iter().filter_map(|it| Some(it.run?.since)).min();
    let is_newer = began
        .is_none_or(|began| controller.recorded_at.get(&meta.uid).is_none_or(|at| *at < began));
    let stale = staleness(meta, status.observed_generation).or_else(|| {
        let why = format!("the status of {} is older than this pod's containers; if that lasts, the controller is down", meta.key.name);
        (is_newer && began.is_some()).then(|| Cause::new("NotObserved", why))
    });
    let own = status.problems.iter().filter(|it| it.pod == *name || it.pod.is_empty());
    let own = own.map(|it| Cause::new(&it.reason, &it.message));
    let no_ip = pod.ips.is_empty().then(|| Cause::new("NoIP", "the pod has no IP yet"));
    InstanceAccount {
        namespace: meta.key.namespace.to_string(),
        registration: Some(meta.key.name.to_string()),
        pod: Some(name.to_string()),
        id: Origin::of(&meta.key, pod).service_id().to_string(),
        service: Some(status.service.clone()).filter(|name| !name.is_empty()),
        in_consul: !spec.as_ref().is_ok_and(|spec| spec.provider == Provider::Kubernetes),
        health: if stale.is_some() || is_newer { Health::Unknown } else { health(status, name) },
        problems: stale.into_iter().chain(own).chain(no_ip).collect(),
        ..InstanceAccount::default()
    }
}

/// What the counts and the problems prove about one pod.
fn health(status: &ServiceRegistrationStatus, pod: &str) -> Health {
    let failing = || status.problems.iter().filter(|it| it.reason == "CheckFailing");
    let says = |word: &str| {
        let own = failing().filter(|it| it.pod == pod);
        own.filter_map(|it| it.message.split_once(':')).any(|(lead, _)| lead.ends_with(word))
    };
    let is_unread = |reason: &str| reason.starts_with("Consul");
    let all = status.matched_pods;
    let named: BTreeSet<_> = failing().map(|it| &it.pod).collect();
    match () {
        () if all == 0 => Health::Unknown,
        () if status.registered == 0 => Health::Unregistered,
        () if status.problems.iter().any(|it| it.pod == pod && is_unread(&it.reason)) => {
            Health::Unknown
        }
        () if status.passing == all => Health::Passing,
        () if says(" is critical") || status.critical == all => Health::Critical,
        () if says(" is warning") || status.warning == all => Health::Warning,
        () if named.len() + status.passing == all
            && failing().all(|it| it.pod != pod && !it.message.contains(" cannot run:")) =>
        {
            Health::Passing
        }
        () => Health::Unknown,
    }
}

fn restart(policy: &Policy, controller: &Controller, pod: &Pod, now: Timestamp) -> RestartAccount {
    let (status, held) = (&policy.status, throttled(&policy.status.conditions));
    let pauses = [
        (controller.pause.as_deref(), "the whole installation"),
        (policy.pause.as_deref(), "the policy"),
        (pod.annotations.get(PAUSE_ANNOTATION), "the pod"),
    ];
    let pause = pauses.into_iter().find_map(|(value, bearer)| why_paused_by(value, bearer, now));
    let is_named = |it: &Cause| it.message.starts_with(&format!("pod {} ", pod.key.name));
    let flaw = staleness(&policy.meta, status.observed_generation).or(unready(&status.conditions));
    let is_known = flaw.is_none();
    let (phase, message) = match policy.restart_of(&pod.uid).filter(|it| it.gone_at.is_none()) {
        Some(it) => (
            RestartPhase::Restarting,
            format!("check {} stayed unhealthy, and its restart is under way", it.check),
        ),
        None if held.as_ref().is_some_and(is_named) => {
            (RestartPhase::Held, "the pod is due, but the restart is held back".into())
        }
        None => (
            if is_known && status.failing_pods == 0 {
                RestartPhase::Healthy
            } else {
                RestartPhase::Unknown
            },
            format!(
                "{} of the {} pods that it watches were failing",
                status.failing_pods, status.watched_pods
            ),
        ),
    };
    let guard = if phase == RestartPhase::Held {
        held
    } else {
        flaw.or(pause.map(Cause::from)).or(degraded(&status.conditions)).or(held)
    };
    RestartAccount { policy: policy.meta.key.name.to_string(), phase, message, due_at: None, guard }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_pod_is_called_passing_only_if_the_status_proves_it() {
        let failing =
            json!({"pod": "a", "reason": "CheckFailing", "message": "check up is critical: no"});
        let lost = json!({"pod": "b", "reason": "ConsulUnreachable", "message": "refused"});
        for (passing, registered, problems, expected) in [
            (3, 3, json!([]), [Health::Passing, Health::Passing]),
            (2, 3, json!([failing]), [Health::Critical, Health::Passing]),
            (1, 3, json!([failing]), [Health::Critical, Health::Unknown]),
            (3, 3, json!([lost]), [Health::Passing, Health::Unknown]),
            (0, 0, json!([]), [Health::Unregistered, Health::Unregistered]),
        ] {
            let status = json!({"matchedPods": 3, "registered": registered, "passing": passing, "problems": problems});
            let read = from_value(status.clone()).unwrap();
            assert_eq!(["a", "b"].map(|pod| health(&read, pod)), expected, "{status}");
        }
    }
}
