//! Explains a pod that exists.

use serde_json::Value;

use super::explanation::{Explanation, Gate, Selection};
use crate::{
    api::GATE_CONDITION,
    kubernetes::Survey,
    model::{
        account::{Cause, Health, InstanceAccount, RestartPhase},
        key::Key,
        pod::{Pod, PodPhase},
        time::Timestamp,
    },
    operate::{
        advice::Advised,
        json::pod_troubles,
        recorded,
        selection::{Distance, Miss, miss, selects},
    },
};

/// How many registrations are listed that do not select the pod.
const MISSES: usize = 5;

pub fn describe(
    explanation: &mut Explanation,
    survey: &Survey,
    (object, pod): (&Value, &Pod),
    now: Timestamp,
) {
    explanation.exists = true;
    explanation.restarts = recorded::restarts(&survey.cache, &explanation.controller, pod, now);
    match pod.phase {
        PodPhase::Alive => pod_troubles(object).into_iter().for_each(|it| explanation.blame(it)),
        PodPhase::Finished => {
            explanation.blame(Cause::new("Finished", "the pod has run to its end"));
        }
        PodPhase::Terminating { .. } => explanation
            .blame(Cause::new("Terminating", "the pod is terminating, so it leaves Consul")),
    }
    select(explanation, survey, pod);
    explanation.blame_instances();
    gate(explanation, pod);
    blame_restarts(explanation, survey);
    explanation.summary = summary(explanation, survey);
}

fn select(explanation: &mut Explanation, survey: &Survey, pod: &Pod) {
    let (mut misses, mut is_in_doubt) = (Vec::new(), survey.no_registrations.is_some());
    for registration in survey.cache.registrations.all() {
        let name = registration.meta.key.name.clone();
        if let Some(miss) = miss(registration, pod) {
            // The controller knows which registration has had this pod's workload.
            let mut named = registration.status.problems.iter().filter(|it| it.pod == pod.key.name);
            let is_meant = named.any(|it| it.reason == "SelectorMismatch");
            let distance = if is_meant { Distance::Typo } else { miss.distance };
            misses.push((Miss { distance, ..miss }, name));
            continue;
        }
        if let Some(Cause { reason, message }) = recorded::own_trouble(registration) {
            let mut given = explanation.instances.iter().flat_map(|it| &it.problems);
            if given.all(|it| it.message != message) {
                explanation
                    .blame(Cause::new(&reason, format!("ServiceRegistration {name}: {message}")));
            }
        }
        if selects(registration, pod) {
            explanation.registrations.push(Selection {
                name: name.to_string(),
                selects: true,
                distance: None,
                mismatch: None,
            });
        } else {
            is_in_doubt = true;
        }
    }
    let is_selected = !explanation.registrations.is_empty();
    misses.sort_by_key(|(miss, _)| miss.distance);
    misses.retain(|(miss, _)| !is_selected || miss.distance != Distance::Far);
    if explanation.instances.is_empty() && pod.phase == PodPhase::Alive {
        if is_selected && explanation.causes.is_empty() {
            explanation.blame(Cause::new("Registering", "the leader has yet to see this pod"));
        } else if !is_selected && !is_in_doubt {
            explanation.blame(match misses.first() {
                Some((miss, name)) => Advised::new(
                    "NotSelected",
                    format!("no ServiceRegistration selects the pod; the nearest is {name}, but {}", miss.message),
                    "correct the selector or the pod's labels, or create a registration for this pod",
                ),
                None => Advised::new(
                    "NotSelected",
                    "the pod's namespace has no ServiceRegistration",
                    "create one in this namespace, since a registration selects no pod of another",
                ),
            });
        }
    }
    explanation.registrations.extend(misses.into_iter().take(MISSES).map(|(miss, name)| {
        Selection {
            name: name.to_string(),
            selects: false,
            distance: Some(miss.distance),
            mismatch: Some(miss.message),
        }
    }));
}

fn gate(explanation: &mut Explanation, pod: &Pod) {
    if pod.gate.is_none() || pod.phase != PodPhase::Alive {
        return;
    }
    let shown = pod.shown_gate();
    let open = shown.is_some_and(|gate| gate.open);
    let waits = match explanation.controller.of_pod(&pod.key).filter(|it| !it.gate_waits.is_empty())
    {
        _ if open => Vec::new(),
        Some(told) => told.gate_waits.clone(),
        None => vec![shown.map_or("no controller has set it".into(), |gate| gate.message.clone())],
    };
    if !open {
        let message = format!(
            "the pod is not Ready while its gate {GATE_CONDITION} is shut: {}",
            waits.join("; ")
        );
        explanation.blame(Cause::new("GateShut", message));
    }
    explanation.gate = Some(Gate { open, waits });
}

fn blame_restarts(explanation: &mut Explanation, survey: &Survey) {
    let held = explanation.restarts.iter().filter(|it| match it.phase {
        RestartPhase::Held | RestartPhase::Restarting | RestartPhase::Off => true,
        _ => it.guard.as_ref().is_some_and(|guard| guard.reason == "CheckNotFound"),
    });
    let mut causes: Vec<_> =
        held.filter_map(|it| Some((it.policy.clone(), it.guard.clone()?))).collect();
    for restart in &explanation.restarts {
        let policy = survey.cache.policies.get(&Key::new(&explanation.namespace, &restart.policy));
        let fault = policy.and_then(|it| recorded::degraded(&it.status.conditions));
        causes.extend(fault.map(|fault| (restart.policy.clone(), fault)));
    }
    // A policy that names no registration covers no pod, though it may be meant for this one.
    if explanation.restarts.is_empty() && !explanation.instances.is_empty() {
        for policy in survey.cache.policies.all() {
            let flaw = recorded::unready(&policy.status.conditions);
            let flaw =
                flaw.filter(|it| it.reason == "RegistrationNotFound" || policy.spec.is_err());
            causes.extend(flaw.map(|flaw| (policy.meta.key.name.to_string(), flaw)));
        }
    }
    for (policy, Cause { reason, message }) in causes {
        explanation.blame(Cause::new(&reason, format!("CheckRestart {policy}: {message}")));
    }
}

fn summary(explanation: &Explanation, survey: &Survey) -> String {
    let Explanation { namespace, pod, instances, restarts, controller, .. } = explanation;
    if controller.trouble().is_some() {
        return format!(
            "No controller looks after pod {namespace}/{pod}, so what follows may be out of date."
        );
    }
    let standing = match instances.iter().max_by_key(|it| it.health) {
        Some(worst) => standing(worst),
        None if survey.no_registrations.is_some() => "may or may not be in Consul".into(),
        // Only the leader knows of the catalog sync's instances.
        None if controller.account.is_none() => "is not in Consul under any registration".into(),
        None => "is not in Consul".into(),
    };
    let nearest =
        restarts.iter().map(|it| it.phase).filter(|it| *it != RestartPhase::Unknown).max();
    let outlook = match nearest {
        Some(RestartPhase::Restarting) => " It is being restarted.",
        Some(RestartPhase::Held) => " It is due for a restart, which is held back.",
        Some(RestartPhase::Reported) => " It has been reported, and will not be restarted.",
        Some(RestartPhase::Counting) => " Its countdown to a restart is running.",
        Some(RestartPhase::Grace) => " Its failures do not count yet.",
        _ => "",
    };
    let lead = if controller.account.is_some() { "Pod" } else { "As last recorded, pod" };
    let is_shut = explanation.gate.as_ref().is_some_and(|gate| !gate.open);
    let gate = if is_shut { " Its readiness gate is shut, so it is not Ready." } else { "" };
    format!("{lead} {namespace}/{pod} {standing}.{gate}{outlook}")
}

fn standing(instance: &InstanceAccount) -> String {
    let name = instance.service.as_ref().map_or(String::new(), |name| format!(" as {name}"));
    match instance.health {
        health if !instance.in_consul => {
            format!("is {health}, which only its gate shows to clients")
        }
        Health::Passing => format!("is in Consul{name}, and is passing"),
        Health::Warning => format!("is in Consul{name}, with a warning"),
        Health::Critical => format!("is in Consul{name}, but is critical, so clients avoid it"),
        Health::Leaving => "is leaving Consul".into(),
        Health::Unregistered => format!("is not in Consul{name}"),
        Health::Unknown => format!("should be in Consul{name}, but its health there is not known"),
    }
}
