//! Restarts must spare pods that are only blocked, try a container before its pod, try one pod before
//! all, slow down while they cure nothing, and keep to the installation's rate.

use std::time::Duration;

use super::{app::spec_of, history::History};
use crate::{
    engine::tests::world::{Decision, LATEST},
    model::{health::Status, instance::Probe, time::Timestamp},
};

/// How long a leader may go on seeing a pass, through an agent that is polled.
const PASS_LAG: Duration = LATEST.saturating_mul(2);

pub fn check(history: &mut History, decision: &Decision) {
    check_blocked(history, decision);
    check_in_place_first(history, decision);
    check_rate(history, decision);
    // A leader whose cache is behind decides in vain, so only what went on record is judged.
    let api = &history.world.api;
    if api.recorded.iter().any(|(_, it)| *it == decision.restart)
        && spec_of(&api.policies[&decision.policy]).backoff.max.0 > Duration::ZERO
    {
        check_back_off(history, decision);
        check_trial(history, decision);
    }
}

fn check_blocked(history: &History, Decision { restart, runners, .. }: &Decision) {
    let uid = &restart.uid;
    // A second opinion that is lost may rightly be replaced by other evidence.
    let is_script = runners.iter().any(|it| {
        it.task.pod_uid == *uid
            && it.task.check.name == restart.check
            && matches!(it.task.check.probe, Probe::Script { .. })
    });
    let is_spared = history.blocked.contains(uid)
        && !is_script
        && history.world.is_punctual((&restart.started_at).into());
    assert!(!is_spared, "restarted {uid}, whose probe is only blocked");
}

fn check_in_place_first(history: &History, Decision { policy, restart, .. }: &Decision) {
    let (uid, api) = (&restart.uid, &history.world.api);
    let was_tried = api.recorded.iter().any(|(stored, it)| {
        stored.meta.key == *policy
            && it.started_at < restart.started_at
            && it.uid == *uid
            && it.in_place.is_some()
    });
    assert!(
        spec_of(&api.policies[policy]).in_place.attempts == 0
            || restart.in_place.is_some()
            || was_tried,
        "removed {uid} before any restart in place"
    );
}

/// A leader learns of other leaders' restarts through its watch, so only a punctual one is judged.
fn check_rate(History { world, .. }: &History, Decision { restart, .. }: &Decision) {
    let decided = Timestamp::from(&restart.started_at);
    let past = world.api.policies.values().flat_map(|policy| &policy.status.recent_restarts);
    let recent = (past.map(|it| Timestamp::from(&it.started_at)))
        .filter(|&began| began < decided && decided < began + Duration::from_mins(1));
    assert!(
        recent.count() < world.settings.max_restarts_per_minute || !world.is_punctual(decided),
        "restarted {} past the rate limit",
        restart.uid
    );
}

fn check_back_off(history: &History, decision @ Decision { restart, .. }: &Decision) {
    let mut recorded = history.world.api.recorded.iter();
    let (stored, _) = recorded.find(|(_, it)| it == restart).unwrap();
    let Some(last) = stored.status.recent_restarts.last() else { return };
    let (began, decided) = ((&last.started_at).into(), Timestamp::from(&restart.started_at));
    let lag = if history.world.is_punctual(decided) { Duration::ZERO } else { PASS_LAG };
    let was_healthy_since = passes(history, decision, &restart.uid).any(|time| time + lag > began);
    let has_cured = cures(history, decision).any(|time| time + PASS_LAG > began);
    if stored.status.in_progress.is_empty() && !was_healthy_since && !has_cured {
        assert!(
            decided >= began + spec_of(stored).backoff.initial.0,
            "restarted {} with no back-off",
            restart.uid
        );
    }
}

/// If a leader knew that three pods were failing, its restart goes alone until a restart has cured one.
fn check_trial(history: &mut History, decision @ Decision { policy, restart, runners }: &Decision) {
    if cures(history, decision).next().is_some() {
        return;
    }
    let (world, decided) = (&history.world, Timestamp::from(&restart.started_at));
    let stored = &world.api.policies[policy];
    if let Some(trial) = history.trials.get(policy).filter(|trial| trial.uid != restart.uid) {
        let is_under_way =
            stored.restart_of(&trial.uid).is_some_and(|it| it.started_at == trial.started_at);
        assert!(!is_under_way, "restarted {} beside the trial of {}", restart.uid, trial.uid);
    }
    let registration = policy.sibling(&spec_of(stored).service_registration);
    let app = history.apps.iter().find(|app| app.key == registration).unwrap();
    let failing = runners.iter().filter(|runner| {
        runner.task.pod.namespace == policy.namespace
            && runner.task.check.name == restart.check
            && matches!(runner.task.check.probe, Probe::Script { .. })
            && runner.results.last().is_some_and(|&(time, status)| {
                time > app.edited && status == Some(Status::Critical)
            })
    });
    if failing.count() >= 3 && world.is_punctual(decided) {
        history.trials.insert(policy.clone(), restart.clone());
    }
}

/// When this pod passed the check, as the policy sees it.
fn passes(
    history: &History,
    Decision { policy, restart, .. }: &Decision,
    uid: &str,
) -> impl Iterator<Item = Timestamp> {
    let ignores = spec_of(&history.world.api.policies[policy]).ignore_warnings;
    let runs = history.runs.get(&(uid.into(), restart.check.clone())).into_iter().flatten();
    runs.filter(move |(_, it)| *it == Status::Passing || (ignores && *it == Status::Warning))
        .map(|(time, _)| *time)
}

/// When the check passed in a pod that has started since the policy's first restart.
fn cures(history: &History, decision: &Decision) -> impl Iterator<Item = Timestamp> {
    let policy = &decision.policy;
    let of_policy = history.world.api.recorded.iter().filter(|(it, _)| it.meta.key == *policy);
    let first = of_policy.map(|(_, it)| Timestamp::from(&it.started_at)).min().unwrap();
    let pods =
        history.starts.iter().filter(|(uid, _)| history.namespaces[*uid] == policy.namespace);
    pods.filter_map(move |(uid, starts)| Some((uid, *starts.iter().find(|&&it| it >= first)?)))
        .flat_map(|(uid, start)| {
            passes(history, decision, uid).filter(move |&time| time + PASS_LAG >= start)
        })
}
