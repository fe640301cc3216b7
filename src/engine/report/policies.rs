//! Turns the review of a policy into the write of its status.

use super::{
    conditions::{condition, degraded, without_messages},
    write_queue::Urgency,
};
use crate::{
    api::CheckRestartStatus,
    engine::{io::Request, restarts::PolicyReview, state::State},
};

/// Gives nothing if the status already says all that the review does.
pub fn status_write(state: &State, review: &PolicyReview) -> Option<(Request, Urgency)> {
    let PolicyReview { policy, status, ready, never, waiting } = review;
    let (old, meta, now) = (&policy.status, &policy.meta, state.context.now);
    let ready = match ready {
        Ok(()) if let Some(why) = never => (
            true,
            "Watching".into(),
            format!("the policy watches its checks, but can restart no pod: {why}"),
        ),
        Ok(()) if policy.has_old_crd => {
            let message =
                "the policy watches its checks, with no back-off; apply the CRDs of this release";
            (true, "Watching".into(), message.into())
        }
        Ok(()) => (true, "Watching".into(), "the policy watches its checks".into()),
        Err(problem) => (false, problem.reason.to_string(), problem.message.clone()),
    };
    let throttled = match waiting.iter().min_by_key(|(pod, problem)| (problem.reason, pod)) {
        Some((pod, problem)) => {
            let who = match waiting.len() - 1 {
                0 => format!("pod {pod} waits"),
                others => format!("pod {pod} and {others} more wait"),
            };
            (true, problem.reason.to_string(), format!("{who}: {problem}"))
        }
        None => (false, "NotThrottled".into(), "no pod waits for a restart".into()),
    };
    let conditions = [("Ready", ready), ("Throttled", throttled)]
        .map(|(kind, state)| condition(kind, state, &old.conditions, meta, now));
    let missing = state.rights.missing_for(&state.context.cache, policy);
    let messages: Vec<_> = missing.iter().map(|problem| &*problem.message).collect();
    let fault = missing.first().map(|first| (first.reason, messages.join(". Also, ")));
    let degraded = degraded(fault, &old.conditions, meta, now);
    let status = CheckRestartStatus {
        observed_generation: meta.generation,
        conditions: conditions.into_iter().chain(degraded).collect(),
        ..status.clone()
    };

    let gist = |it: &CheckRestartStatus| {
        (it.watched_pods, it.failing_pods, without_messages(&it.conditions))
    };
    let urgency = match () {
        () if status == *old => return None,
        () if status.in_progress != old.in_progress => Urgency::Now,
        () if gist(&status) != gist(old) || status.backoff != old.backoff => Urgency::Soon,
        () => Urgency::Wording,
    };
    let request = match policy.unreadable {
        Some(_) => Request::SetPolicyConditions(meta.clone(), status.conditions),
        None => Request::SetPolicyStatus(meta.clone(), status.into()),
    };
    Some((request, urgency))
}
