//! Draws up a registration's status, from the summary of its instances.

use arcstr::ArcStr;

use super::{
    conditions::{condition, degraded},
    remarks::{Remark, Weight},
    selectors::{Selectors, why_no_pods},
    summary::{Leftovers, Summary},
};
use crate::{
    api::{PodProblem, ServiceRegistrationStatus},
    engine::state::State,
    model::{
        problem::{Problem, Reason},
        resource::Registration,
        right::Right,
    },
};

const MAX_PROBLEMS: usize = 10;

pub struct Draft {
    pub status: ServiceRegistrationStatus,
    /// What deserves an Event on a pod, by the pod's name.
    pub for_pods: Vec<(ArcStr, Problem)>,
}

/// `failure` is why the last write to the registration failed.
pub fn draft(
    state: &State,
    selectors: &Selectors,
    registration: &Registration,
    (mut summary, leftovers): (Summary, Leftovers),
    failure: Option<String>,
) -> Draft {
    let (meta, old, now) = (&registration.meta, &registration.status, state.context.now);
    summary.blockers.sort_by_key(|(_, problem)| problem.reason);
    let ready = ready(state, registration, &summary, leftovers.len(), failure);
    let mut remarks = about_the_whole(state, selectors, registration, &summary, leftovers);
    let Summary { counts: mut status, mut blockers, remarks: of_instances, .. } = summary;
    remarks.extend(of_instances);
    remarks.sort_by_key(|(_, remark)| remark.problem.reason);
    blockers.retain(|(_, problem)| problem.reason != Reason::Registering);

    // A fault with the reason of `Ready` would say the same thing twice.
    let fault = (remarks.iter())
        .find(|(_, it)| it.weight == Weight::Fault && it.problem.reason.to_string() != ready.1)
        .map(|(pod, Remark { problem, .. })| (problem.reason, naming(pod, problem)));
    status.observed_generation = meta.generation;
    status.conditions = vec![condition("Ready", ready, &old.conditions, meta, now)];
    status.conditions.extend(degraded(fault, &old.conditions, meta, now));
    status.service = match &registration.spec {
        Ok(spec) => spec.name.as_deref().unwrap_or(&meta.key.name).into(),
        Err(_) => old.service.clone(),
    };
    let blockers = blockers.into_iter().map(|(pod, problem)| (pod, Weight::Fault.of(problem)));
    let all: Vec<_> = blockers.chain(remarks).collect();
    status.problems = (all.iter().take(MAX_PROBLEMS))
        .map(|(pod, Remark { problem, .. })| PodProblem {
            pod: pod.to_string(),
            reason: problem.reason.to_string(),
            message: problem.message.clone(),
        })
        .collect();
    let for_pods = all.into_iter().filter(|(_, remark)| remark.weight != Weight::Note);
    Draft { status, for_pods: for_pods.map(|(pod, remark)| (pod, remark.problem)).collect() }
}

/// What is wrong with the registration that is not wrong with one of its wanted instances.
fn about_the_whole(
    state: &State,
    selectors: &Selectors,
    registration: &Registration,
    summary: &Summary,
    leftovers: Leftovers,
) -> Vec<(ArcStr, Remark)> {
    let Registration { meta, spec, status, .. } = registration;
    let needed = spec.iter().flat_map(|spec| Right::of_registration(spec, summary.has_gates));
    let missing = state.rights.missing(&meta.key.namespace, needed.collect(), &status.conditions);
    let mut faults: Vec<_> = missing.into_iter().map(|problem| (ArcStr::new(), problem)).collect();
    if summary.counts.matched_pods == 0 {
        faults.extend(selectors.missed(&state.context, registration));
    }
    faults.extend(
        leftovers.into_iter().filter_map(|(pod, why)| Some((pod, why?.at("cannot deregister")))),
    );
    // These are the installation's troubles, and need not touch this registration at all.
    let notes = state.registries.former_problems().iter();
    let notes = notes.map(|problem| (ArcStr::new(), Weight::Note.of(problem.clone())));
    faults.into_iter().map(|(pod, problem)| (pod, Weight::Fault.of(problem))).chain(notes).collect()
}

/// The truth, the reason and the message of `Ready`. `remaining` instances have yet to be removed.
fn ready(
    State { context, .. }: &State,
    registration: &Registration,
    Summary { counts, blockers, .. }: &Summary,
    remaining: usize,
    failure: Option<String>,
) -> (bool, String, String) {
    let meta = &registration.meta;
    let unready = |reason: Reason, message| (false, reason.to_string(), message);
    match (registration.usable_spec(), blockers.first()) {
        _ if meta.deleting => unready(
            Reason::Deregistering,
            format!("{remaining} instances have yet to leave Consul"),
        ),
        _ if let Some(why) = failure.filter(|_| !registration.has_finalizer()) => {
            unready(Reason::FinalizerMissing, format!("cannot add the finalizer: {why}"))
        }
        _ if let Some(why) = context.cache.pods.forbidden(&meta.key.namespace) => {
            unready(Reason::PodsForbidden, why.into())
        }
        (Err(problem), _) => unready(problem.reason, problem.message),
        (Ok(spec), _) if let Err(problem) = context.settings.destination(spec) => {
            unready(problem.reason, problem.message)
        }
        (_, Some((pod, problem))) => unready(problem.reason, naming(pod, problem)),
        _ if counts.matched_pods == 0 => {
            (true, "NoMatchingPods".into(), why_no_pods(registration).into())
        }
        _ => (
            true,
            "Registered".into(),
            "every matched pod that has an IP is registered as specified".into(),
        ),
    }
}

fn naming(pod: &str, problem: &Problem) -> String {
    if pod.is_empty() { problem.to_string() } else { format!("pod {pod}: {problem}") }
}
