//! Tells users of restarts, in the log and in Events.

use super::pause;
use crate::{
    engine::io::{Effects, Subject},
    model::{pod::Pod, resource::Policy, time::Timestamp},
};

/// Says which check is the cause, on both the pod and the policy.
pub fn announce(
    effects: &mut Effects,
    pod: &Pod,
    policy: &Policy,
    lead: &str,
    check: &str,
    output: &str,
) {
    let name = &*policy.meta.key.name;
    tracing::warn!(pod = %pod.key, policy = name, check, ?output, "{lead}");
    let note = format!(
        "{lead}: check {check} stayed unhealthy under CheckRestart {name}. Its last output: {output}"
    );
    effects.warn(pod, "CheckRestart", &note);
    effects.warn(policy, "CheckRestart", note);
}

pub fn cancelled(effects: &mut Effects, pod: &Pod, why: &str) {
    let note = format!("The restart is called off, since {why}");
    tracing::info!(pod = %pod.key, "{note}");
    effects.warn(pod, "RestartCancelled", note);
}

/// `why_kept` says why the pod is not removed either.
pub fn not_restarted(effects: &mut Effects, pod: &Pod, container: &str, why_kept: Option<&str>) {
    let sequel = why_kept.map_or("so the pod is removed".into(), |why| {
        format!("and the pod is left as it is, since {why}")
    });
    let note = format!("Container {container} has not restarted in time, {sequel}");
    tracing::warn!(pod = %pod.key, "{note}");
    effects.warn(pod, "InPlaceRestartFailed", note);
}

/// Warns once of a value of the pause annotation that cannot be read.
pub fn check_pause(
    effects: &mut Effects,
    bearer: Subject,
    before: Option<&str>,
    value: Option<&str>,
    now: Timestamp,
) {
    if value != before
        && pause::is_unreadable(value)
        && let Some(hold) = pause::hold(value, &bearer.key.name, now)
    {
        effects.warn(bearer, "InvalidPause", hold.message);
    }
}
