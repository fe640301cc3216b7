//! Decides what happens next to a pod that is due. Nothing here changes any state.

use super::{candidates::Candidate, opinions::Verdict, stage::Stage};
use crate::{
    api::Action,
    model::{
        key::Key,
        problem::{Problem, Reason},
        remedy::Remedy,
        time::Timestamp,
    },
};

#[derive(Debug, PartialEq)]
pub enum Admission {
    /// The pod waits, for this reason.
    Wait(Problem),
    /// Its restart is already under way.
    UnderWay,
    Report,
    /// Get a second opinion.
    Ask,
    /// Read the pod from the API server, and try its restart as a dry run.
    Confirm,
    /// Put its restart on record.
    Record,
}

/// The last attempt to restart a pod came to nothing.
pub struct Refusal {
    pub pod: Key,
    pub problem: Problem,
    pub retry_at: Timestamp,
    /// The policy whose restart had begun, and was given up.
    pub given_up_by: Option<Key>,
}

/// All that the decision depends on.
pub struct Standing<'a> {
    pub now: Timestamp,
    /// What holds this one pod.
    pub hold: Option<Problem>,
    /// What the policy's guards, its back-off and the rate limit say of one more restart.
    pub guards: Result<(), Problem>,
    pub stage: Option<Stage>,
    pub refusal: Option<&'a Refusal>,
    /// Whether a pod on the same node passes the same check. It is asked only if it matters.
    pub has_reachable_neighbour: &'a dyn Fn() -> bool,
}

pub fn admit(candidate: &Candidate, standing: Standing<'_>) -> Admission {
    let Standing { now, hold, guards, stage, refusal, has_reachable_neighbour } = standing;
    if let Some(hold) = hold {
        return Admission::Wait(hold);
    }
    if candidate.remedy == Remedy::Action(Action::Report) {
        return Admission::Report;
    }
    let is_confirmed = matches!(stage, Some(Stage::Confirmed { .. }));
    if stage.is_some() && !is_confirmed {
        return Admission::UnderWay;
    }
    if let Some(blocked) = why_blocked(candidate, has_reachable_neighbour) {
        return Admission::Wait(Reason::ProbeBlocked.because(blocked));
    }
    if let Some(refusal) = refusal.filter(|refusal| now < refusal.retry_at) {
        return Admission::Wait(refusal.problem.clone());
    }
    match guards {
        Err(guard) => Admission::Wait(guard),
        Ok(()) if candidate.verdict == Verdict::Awaited => Admission::Ask,
        Ok(()) if is_confirmed => Admission::Record,
        Ok(()) => Admission::Confirm,
    }
}

/// Why the way to the pod may be at fault, and not the pod.
fn why_blocked(
    candidate: &Candidate,
    has_reachable_neighbour: &dyn Fn() -> bool,
) -> Option<String> {
    let (check, prober) = (&candidate.check, candidate.prober);
    match &candidate.verdict {
        Verdict::Confirmed | Verdict::Awaited => None,
        Verdict::OnlyAdvertised => Some(format!(
            "check {check} fails at the advertised address, and the pod is not seen to fail at its own; \
             look at the way from the advertised address to the pod"
        )),
        Verdict::RefusesAtItsOwn => candidate.is_ready.then(|| format!(
            "check {check} fails at the advertised address, and the pod refuses it at its own, but the \
             kubelet finds that port ready; look for a NetworkPolicy in the way"
        )),
        Verdict::Blocked if has_reachable_neighbour() => Some(format!(
            "check {check} gets no answer, but the pod answers through port-forward, and other pods on \
             its node are reachable; look at this pod's network, or at whether its server listens only \
             on localhost"
        )),
        Verdict::Blocked => Some(format!(
            "check {check} gets no answer, but the pod answers through port-forward; look for a \
             NetworkPolicy, a mesh or a broken route between {prober} and the pod, or a server that \
             listens only on localhost"
        )),
        Verdict::Connects => Some(format!(
            "check {check} gets no answer. The pod takes a connection through port-forward, but this \
             check cannot be repeated there, so the pod may have hung, or the way from {prober} may be \
             blocked; if it has hung, delete it or set secondOpinion: false"
        )),
        // The kubelet's own probe, or a pod that is reached the same way, stands in for the opinion.
        Verdict::Unavailable(_) if !candidate.is_ready || has_reachable_neighbour() => None,
        Verdict::Unavailable(why) => Some(format!(
            "check {check} gets no answer, and nothing shows that {prober} can reach the pod. There is \
             no second opinion, because {why}; look for a NetworkPolicy in the way. The restart goes \
             ahead if a readiness probe fails, or with secondOpinion: false"
        )),
    }
}
