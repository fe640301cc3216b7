//! Says how near one pod is to a restart under one policy. It reads what has been decided, and asks
//! the holds and the guards what they would say if the pod were due now.

use std::{collections::BTreeSet, time::Duration};

use arcstr::ArcStr;

use super::{
    countdown::SeenBy,
    countdowns::{Countdowns, FailingCheck},
    guards::{self, PodCounts},
    holds::{why_held, why_report_only},
    in_place,
    stage::Stage,
    under_way::UnderWay,
};
use crate::{
    api::{Action, CheckRestartSpec, GoDuration},
    engine::state::State,
    model::{
        account::{Cause, RestartAccount, RestartPhase},
        instance::ServiceId,
        key::Key,
        pod::Pod,
        problem::Problem,
        resource::Policy,
        time::Timestamp,
    },
};

pub struct Outlook<'a> {
    pub state: &'a State,
    pub countdowns: &'a Countdowns,
    pub under_way: &'a UnderWay,
    pub reported: &'a BTreeSet<(Key, ArcStr)>,
    /// The policy's pods that waited at its last review, by name.
    pub waiting: &'a [(ArcStr, Problem)],
    pub pod: &'a Pod,
    /// The pod's instances under the policy's registration.
    pub ids: &'a [&'a ServiceId],
    pub policy: &'a Policy,
}

impl Outlook<'_> {
    /// Gives nothing if the pod has no instance under the policy's registration.
    pub fn account(&self) -> Option<RestartAccount> {
        let Self { state, pod, ids, policy, .. } = *self;
        let (key, spec, now) = (&policy.meta.key, policy.spec.as_ref().ok()?, state.context.now);
        let registration = key.sibling(&spec.service_registration);
        let first = *ids.first()?;
        let say = |phase, message: String, guard: Option<Problem>| RestartAccount {
            policy: key.name.to_string(),
            phase,
            message,
            due_at: None,
            guard: guard.map(Cause::from),
        };

        let mut restarts = self.under_way.all();
        if let Some((_, it)) = restarts.find(|(uid, it)| *uid == pod.uid && it.policy == *key)
            && it.stage.withdraws_pod()
        {
            let check = policy.restart_of(&pod.uid).map_or("", |record| &record.check);
            let message = format!("check {check} stayed unhealthy, and {}", doing(it.stage, now));
            return Some(say(RestartPhase::Restarting, message, self.refusal()));
        }
        let coverage = self.countdowns.coverage(&registration);
        let watched: Vec<_> = (coverage.iter().flat_map(|it| &it.policies))
            .filter_map(|(check, watcher)| (watcher == key).then_some(&**check))
            .collect();
        let flaw = coverage.and_then(|it| it.problems.get(key)).cloned();
        if watched.is_empty() {
            return Some(say(RestartPhase::Off, "it watches no check".into(), flaw));
        }
        if spec.limit == 0 {
            return Some(say(RestartPhase::Off, "limit: 0 switches restarts off".into(), None));
        }

        let failing = (ids.iter().flat_map(|id| self.countdowns.failing_of(id)))
            .filter(|(.., failing)| failing.policy == *key)
            .min_by_key(|(.., it)| (it.countdown.began().is_none(), it.countdown.end(&it.rule)));
        let Some((id, check, failing)) = failing else {
            let (checks, limit, fate) = (watched.join(", "), spec.limit, self.fate(spec));
            let message = format!(
                "it watches {checks}, and counts no failure; after {limit} in a row, {fate}"
            );
            return Some(say(RestartPhase::Healthy, message, flaw.or(self.guard(spec, first, 1))));
        };
        let due_at = failing.countdown.end(&failing.rule).map(|end| end.to_string());
        let stayed = format!("check {check} has been unhealthy for {}", span(failing.since, now));
        let account = match self.waiting.iter().find(|(name, _)| *name == pod.key.name) {
            Some((_, why)) => {
                let message = format!("{stayed}, but the restart is held back");
                say(RestartPhase::Held, message, Some(why.clone()))
            }
            None if self.reported.contains(&(key.clone(), pod.uid.clone())) => {
                let message = format!("{stayed}, and action: Report restarts nothing");
                say(RestartPhase::Reported, message, None)
            }
            None => {
                let (phase, message) = countdown(failing, &self.fate(spec), now);
                say(phase, format!("check {check} {message}"), self.guard(spec, id, 0))
            }
        };
        Some(RestartAccount { due_at, ..account })
    }

    /// `more` is how many pods would be failing beyond those that are.
    fn guard(&self, spec: &CheckRestartSpec, id: &ServiceId, more: usize) -> Option<Problem> {
        let Self { state, pod, policy, .. } = *self;
        if !spec.may_restart() {
            return None;
        }
        let status = &policy.status;
        let failing = (status.failing_pods + more).max(1);
        let counts = PodCounts { matched: status.watched_pods.max(failing), failing };
        let missing = state.rights.missing_for(&state.context.cache, policy);
        (why_held(state, policy, pod, id).or(missing.into_iter().next()))
            .or_else(|| why_report_only(pod, spec).filter(|_| !self.is_in_place(spec)))
            .or_else(|| guards::admit(spec, status, counts, 0, state.context.now).err())
    }

    fn refusal(&self) -> Option<Problem> {
        self.under_way.refusals().get(&self.pod.uid).map(|refusal| refusal.problem.clone())
    }

    fn is_in_place(&self, spec: &CheckRestartSpec) -> bool {
        in_place::has_attempts(spec, &self.policy.status, &self.pod.uid, self.state.context.now)
    }

    fn fate(&self, spec: &CheckRestartSpec) -> String {
        match spec.action {
            _ if self.is_in_place(spec) => "its container is restarted",
            Action::Delete => "the pod is deleted",
            Action::Evict => "the pod is evicted",
            Action::Report => "the pod is reported, and not restarted",
        }
        .into()
    }
}

fn countdown(failing: &FailingCheck, fate: &str, now: Timestamp) -> (RestartPhase, String) {
    let FailingCheck { countdown, rule, .. } = failing;
    let (grace_end, limit) = (countdown.grace_end(rule), rule.limit);
    let Some(end) = countdown.end(rule) else {
        return if now < grace_end {
            let left = span(now, grace_end);
            (RestartPhase::Grace, format!("is unhealthy, but its grace lasts another {left}"))
        } else {
            (RestartPhase::Counting, "is unhealthy, and counts from its next failure".into())
        };
    };
    let so_far = match rule.seen_by {
        SeenBy::Run => format!("has failed {} of {limit} times in a row", countdown.failures()),
        SeenBy::Poll => format!("has been unhealthy for {}", span(failing.since, now)),
    };
    let sequel = if countdown.is_in_doubt() {
        "its last run proved nothing, so the pod is not due until it fails again".into()
    } else if now < end {
        format!("unless it passes, {fate} in {}", span(now, end))
    } else if countdown.due_at(rule, now).is_some() {
        format!("{fate} as soon as that is confirmed")
    } else {
        format!("if it goes on failing, {fate}")
    };
    (RestartPhase::Counting, format!("{so_far}; {sequel}"))
}

fn doing(stage: Stage, now: Timestamp) -> String {
    match stage {
        Stage::Draining { until } => format!("shutdownDelay ends in {}", span(now, until)),
        Stage::Requesting { .. } | Stage::Escalating => "its restart is being requested".into(),
        Stage::Retrying { .. } => "its restart was refused, and is being tried again".into(),
        Stage::Removed => "the pod has been removed".into(),
        Stage::Restarting { .. } | Stage::Overdue | Stage::Abandoning => {
            "the kubelet has yet to restart its container".into()
        }
        _ => "the pod is being taken out of service for its restart".into(),
    }
}

/// In whole seconds, rounded up.
fn span(from: Timestamp, to: Timestamp) -> GoDuration {
    GoDuration::seconds((to.since(from) + Duration::from_millis(999)).as_secs())
}
