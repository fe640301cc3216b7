//! Explains a pod that no longer exists.

use super::{explanation::Explanation, history::Restart};
use crate::{
    api::{Action, PastRestart},
    model::{account::Cause, time::Timestamp},
    operate::caller::Caller,
};

/// Answers whether any trace of the pod is left.
pub fn describe(explanation: &mut Explanation) -> bool {
    let history = &explanation.history;
    let has_trace = history.namespace.is_some() || !explanation.instances.is_empty();
    // A StatefulSet gives the name to one pod after another, and only the last is meant.
    let is_the_last = |it: &&Restart| {
        let began = Timestamp::from(&it.record.started_at).to_string();
        history.events.iter().all(|event| event.uid == it.record.uid || event.time <= began)
    };
    let last = history.past_restarts.last().filter(is_the_last);
    let of_restarts = ["CheckRestart", "RestartCancelled", "RestartRefused"];
    let last_uid = history.events.last().map(|event| &event.uid);
    let mut events = history.events.iter().rev().filter(|event| Some(&event.uid) == last_uid);
    let announced = events.find(|event| of_restarts.contains(&&*event.reason));
    let (fate, cause) = match (last.filter(|it| it.record.container.is_none()), announced) {
        (Some(restart), _) => (
            format!("CheckRestart {} {}.", restart.policy, deed(&restart.record)),
            Some(Cause::new("Restarted", why(&restart.record))),
        ),
        // A policy keeps its last ten restarts, and may itself be gone.
        (None, Some(event)) if last.is_none() && is_removal(&event.message) => (
            "An Event says that proconsul removed it.".into(),
            Some(Cause::new("Restarted", &event.message)),
        ),
        (None, _) => ("No policy and no Event says that proconsul removed it.".into(), None),
    };
    let in_consul = match (&explanation.controller.account, &*explanation.instances) {
        (Some(account), []) if account.has_nameless_leftovers => {
            " It may still be in Consul, which has yet to remove the instances of a deleted registration or Service."
        }
        (Some(_), []) => " It is not in Consul.",
        (Some(_), _) => " It may still be in Consul.",
        (None, _) => " It is still in Consul if no controller has run since.",
    };
    explanation.summary =
        format!("Pod {}/{} is gone. {fate}{in_consul}", explanation.namespace, explanation.pod);
    if let Some(cause) = cause {
        explanation.blame(cause);
    }
    explanation.blame_instances();
    has_trace
}

pub fn no_trace(caller: &Caller, name: &str) -> String {
    let hint = if caller.namespace.is_some() { "try -n or -A, or " } else { "" };
    format!(
        "there is no pod {name} {}, and no policy or Event remembers one; {hint}see proconsul status for the pods' names",
        caller.place()
    )
}

pub fn deed(restart: &PastRestart) -> String {
    let at = Timestamp::from(&restart.started_at);
    match (&restart.container, restart.action) {
        (Some(container), _) => format!("restarted its container {container} at {at}"),
        (None, Action::Evict) => format!("evicted it at {at}"),
        (None, _) => format!("deleted it at {at}"),
    }
}

pub fn why(PastRestart { check, output, .. }: &PastRestart) -> String {
    format!("check {check} stayed unhealthy: {output}")
}

fn is_removal(note: &str) -> bool {
    let lead = note.split(':').next().unwrap_or_default();
    ["Restarting", "Resuming"].iter().any(|verb| lead.starts_with(verb))
        && !lead.contains(" in place")
}
