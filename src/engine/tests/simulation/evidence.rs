//! A restart must rest on real failures: after grace, enough in a row, and recent.

use super::{
    app::{INTERVAL, PERIOD, spec_of},
    guards::LIVE_READ_LAG,
    history::History,
};
use crate::{
    api::CheckRestartSpec,
    engine::tests::world::{Decision, LATEST, Runner},
    model::{health::Status, time::Timestamp},
};

pub fn check(history: &History, Decision { policy, restart, runners }: &Decision) {
    let spec = spec_of(&history.world.api.policies[policy]);
    let (uid, decided) = (&restart.uid, Timestamp::from(&restart.started_at));
    let countdown = INTERVAL * u32::from(spec.limit - 1);

    let runs = history.runs.get(&(uid.clone(), restart.check.clone())).into_iter().flatten();
    let failures = runs.filter(|(time, status)| *time <= decided && is_unhealthy(spec, *status));
    let failures: Vec<_> = failures.map(|(time, _)| *time).collect();
    let (Some(&first), Some(&last)) = (failures.first(), failures.last()) else {
        panic!("restarted {uid}, whose check {} never failed", restart.check);
    };
    assert!(decided.since(first) >= countdown, "restarted {uid} early");
    // A poll's answer may be late, and then stands for one period.
    assert!(decided.since(last) <= INTERVAL + LATEST + PERIOD, "restarted {uid} on stale evidence");

    let mut starts = history.starts[uid].iter().rev();
    let known_start = starts.find(|&&start| start + LIVE_READ_LAG < decided);
    let start = *known_start.unwrap_or(&history.starts[uid][0]);
    assert!(decided >= start + spec.grace.0 + countdown, "restarted {uid} within its grace");

    let latest_start = history.starts[uid].iter().rfind(|&&start| start <= decided).unwrap();
    assert!(
        last >= *latest_start || !history.world.is_punctual(*latest_start),
        "restarted {uid} for a failure of its last container"
    );

    let is_its = |it: &&Runner| it.task.pod_uid == *uid && it.task.check.name == restart.check;
    if let Some(runner) = runners.iter().find(is_its) {
        check_results(spec, runner, decided);
    }
}

/// Where the leader runs the check itself, all that it was told is known.
fn check_results(spec: &CheckRestartSpec, runner: &Runner, decided: Timestamp) {
    let (uid, results) = (&runner.task.pod_uid, &runner.results);
    let has_failed =
        |(_, status): &(Timestamp, Option<Status>)| status.is_some_and(|it| is_unhealthy(spec, it));
    let last = results.last().filter(|last| has_failed(last));
    let is_fresh = last.is_some_and(|(time, _)| decided.since(*time) <= PERIOD);
    assert!(is_fresh, "restarted {uid}, whose latest run is no recent failure: {results:?}");

    let (mut in_a_row, mut successes) = (Vec::new(), 0);
    for result @ (time, _) in results.iter().filter(|(_, status)| status.is_some()) {
        successes = if has_failed(result) { 0 } else { successes + 1 };
        if successes >= runner.task.check.thresholds.passing.max(1) {
            in_a_row.clear();
        } else if successes == 0 && *time >= runner.started + spec.grace.0 {
            in_a_row.push(*time);
        }
    }
    let is_enough = in_a_row.len() >= spec.limit.into()
        && decided.since(in_a_row[0]) >= INTERVAL * u32::from(spec.limit - 1);
    assert!(
        is_enough,
        "restarted {uid} without {} failures in a row after grace: {results:?}",
        spec.limit
    );
}

fn is_unhealthy(spec: &CheckRestartSpec, status: Status) -> bool {
    status == Status::Critical || (status == Status::Warning && !spec.ignore_warnings)
}
