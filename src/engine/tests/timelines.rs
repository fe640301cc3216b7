//! When a pod is restarted, to the millisecond. Time is in seconds from the container's start.
//! Unless a case says otherwise, `interval` is 10 s, `timeout` 5 s, `limit` 3 and `grace` 0 s.

use serde_json::{Value, json};

use super::{agent::show, world::World};
use crate::{
    api::{BudgetWindow, PAUSE_ANNOTATION},
    model::{health::Status, pod::Run, problem::Reason, registry::StatusSource},
    testing::fixtures::{at, status},
};

/// The check is known, and registered, this long before its container's start is.
const LEAD: f64 = 20.0;

/// Plays steps such as `0 P, 5 C`, and gives the time of the restart.
fn play(check: Value, policy: Value, steps: &str) -> Option<f64> {
    let mut check = check;
    check["name"] = "up".into();
    let is_script = check.get("script").is_some();
    let mut world = World::with_one_pod(json!({"checks": [check]}), policy);
    world.api.edit_pod("web-1", |pod| {
        pod.containers[0].run = Some(Run { restarts: 0, since: at(LEAD) });
    });
    for (time, step) in steps.split(", ").map(|step| step.split_once(' ').unwrap()) {
        world.run_until(at(LEAD + time.parse::<f64>().unwrap()), false);
        if world.api.removed.is_empty() {
            take(&mut world, step, is_script);
        }
    }
    world.run_until(at(LEAD + 700.0), true);
    world.api.removed.first().map(|(_, time, _)| time.since(at(LEAD)).as_secs_f64())
}

fn take(world: &mut World, step: &str, is_script: bool) {
    let (id, now) = (World::first_id(), world.now);
    let result = || status(step.chars().next().unwrap()).saying(step);
    let runner = world.runners.keys().next().copied();
    match step {
        "P" | "W" | "C" if is_script => world.ran(runner.unwrap(), Ok(result())),
        "P" | "W" | "C" => show(world.agent(0).check(&id, "up").unwrap(), result()),
        "exec fails" => world.ran(runner.unwrap(), Err(Reason::ExecFailed.because("down"))),
        "polls fail" | "polls work" => world.agent(0).is_down = step == "polls fail",
        "agent restarts" => world.agent(0).restart(true),
        "maintenance" | "no maintenance" => world.agent(0).in_maintenance = step == "maintenance",
        "back to initial" | "TTL expires" => {
            let check = world.agent(0).check(&id, "up").unwrap();
            check.result = Status::Critical.saying("");
            check.source =
                if step == "TTL expires" { StatusSource::Expired } else { StatusSource::Initial };
        }
        "container restarts" => {
            world.api.edit_pod("web-1", |pod| {
                pod.containers[0].run = Some(Run { restarts: 1, since: now });
            });
        }
        "starting" | "started" => {
            world.api.edit_pod("web-1", |pod| pod.containers[0].started = step == "started");
        }
        "ready" | "unready" => world.api.edit_pod("web-1", |pod| pod.ready = step == "ready"),
        "pause" | "resume" => world.api.edit_pod("web-1", |pod| {
            pod.annotations.set(PAUSE_ANNOTATION, &(step == "pause").to_string());
        }),
        "node down" | "node up" => {
            let mut node = world.api.nodes["node-1"].clone();
            node.ready = step == "node up";
            world.api.put_node(node);
        }
        "budget spent" => {
            let mut policy = world.api.policy("web").clone();
            policy.status.budget = Some(BudgetWindow { window_start: now.into(), used: 3 });
            world.api.put_policy(policy);
        }
        "leader stops" => world.resign(),
        "new leader" => world.change_leader(),
        _ => panic!("no such step: {step}"),
    }
}

macro_rules! cases {
    ($check:tt; $($name:ident: $policy:tt, $steps:literal => $restart:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(play(json!($check), json!($policy), $steps), $restart);
        }
    )*};
}

cases! { {"http": {}};
    always_passing: {}, "0 P" => None;
    plain_failure: {}, "0 P, 5 C" => Some(25.0);
    limit_of_one: {"limit": 1}, "0 P, 5 C" => Some(5.0);
    switched_off: {"limit": 0}, "0 C" => None;
    recovers_in_time: {}, "5 C, 24 P" => None;
    recovers_at_the_deadline: {}, "5 C, 25 P" => None;
    a_pass_resets: {}, "5 C, 20 P, 21 C" => Some(41.0);
    warning_counts: {}, "5 W" => Some(25.0);
    warning_then_critical: {}, "5 W, 15 C" => Some(25.0);
    warning_ignored: {"ignoreWarnings": true}, "5 W" => None;
    an_ignored_warning_resets: {"ignoreWarnings": true}, "5 C, 15 W, 16 C" => Some(36.0);
    failing_all_through_grace: {"grace": "90s"}, "0 C" => Some(110.0);
    passing_does_not_end_grace: {"grace": "90s"}, "0 P, 5 C" => Some(110.0);
    passing_can_end_grace: {"grace": "90s", "graceEndsOnPass": true}, "0 P, 5 C" => Some(25.0);
    grace_runs_on_until_a_pass: {"grace": "90s", "graceEndsOnPass": true}, "0 C" => Some(110.0);
    the_last_containers_pass_ends_no_grace: {"grace": "90s", "graceEndsOnPass": true},
        "0 P, 10 container restarts, 19 C" => Some(120.0);
    grace_with_a_limit_of_one: {"grace": "90s", "limit": 1}, "0 C" => Some(90.0);
    recovers_within_grace: {"grace": "90s"}, "0 C, 89 P" => None;
    still_critical_after_failed_polls: {}, "5 C, 20 polls fail, 40 polls work" => Some(55.0);
    unreadable_then_passing: {}, "5 C, 20 polls fail, 40 polls work, 40 P" => None;
    never_seen: {}, "0 polls fail, 0 C" => None;
    a_container_restart_starts_grace_again: {"grace": "30s"}, "0 C, 20 container restarts" => Some(70.0);
    a_container_restart_clears_the_countdown: {"grace": "30s"}, "35 C, 40 container restarts" => Some(90.0);
    an_initial_critical_is_no_failure: {"limit": 1}, "0 back to initial, 8 P" => None;
    an_agent_back_at_initial_is_no_failure: {"limit": 1}, "0 P, 5 back to initial, 12 P" => None;
    an_agent_that_restarts_between_polls_is_no_failure: {"limit": 1}, "0 P, 5 agent restarts, 19 P" => None;
    a_new_leader_distrusts_the_failure_that_it_finds: {"limit": 1},
        "0 P, 4 leader stops, 5 agent restarts, 6 new leader, 19 P" => None;
    maintenance_holds: {}, "5 C, 10 maintenance, 60 no maintenance" => Some(60.0);
    a_pause_holds: {}, "5 C, 10 pause, 60 resume" => Some(60.0);
    a_paused_pod_that_recovers_is_let_off: {}, "5 C, 10 pause, 50 P, 60 resume" => None;
    a_node_that_is_not_ready_holds: {}, "5 C, 10 node down, 60 node up" => Some(60.0);
    nothing_counts_before_the_startup_probe_passes: {}, "0 starting, 0 C, 50 started" => Some(85.0);
    a_failure_from_before_the_startup_probe_passed_is_left_over: {"limit": 1}, "0 starting, 0 C, 50 started, 59 P" => None;
    a_failure_from_the_last_container_is_left_over: {"limit": 1, "grace": "5s"}, "0 C, 4 container restarts, 13 P" => None;
    pods_are_unready_for_a_while_after_their_node_is_back: {"limit": 1, "checks": ["pod-ready"]},
        "5 node down, 5 unready, 60 node up, 70 ready" => None;
    a_pod_that_stays_unready_is_restarted: {"checks": ["pod-ready"]}, "5 unready" => Some(26.0);
}

cases! { {"script": {"command": ["check"]}};
    three_in_a_row: {}, "5 C, 15 C, 25 C" => Some(25.0);
    the_third_comes_early: {}, "5 C, 15 C, 24.9 C" => Some(25.0);
    the_third_comes_late: {}, "5 C, 15 C, 25.3 C" => Some(25.3);
    the_third_passes: {}, "5 C, 15 C, 25.3 P" => None;
    one_failure_then_exec_is_down: {}, "5 C, 15 exec fails, 25 exec fails, 35 exec fails" => None;
    exec_comes_back: {}, "5 C, 15 exec fails, 25 C, 35 C" => Some(35.0);
    a_run_that_passes_can_end_grace: {"grace": "90s", "graceEndsOnPass": true}, "0 P, 5 C, 15 C, 25 C" => Some(25.0);
    results_in_grace_do_not_count: {"grace": "12s"}, "0 C, 10 C, 20 C, 30 C, 40 C" => Some(40.0);
    due_with_no_budget_and_then_blind: {}, "0 budget spent, 5 C, 15 C, 25 C, 35 exec fails" => None;
    due_with_no_budget_and_then_silent: {}, "0 budget spent, 5 C, 15 C, 25 C" => None;
    due_until_the_budget_returns: {}, "0 budget spent, 5 C, 15 C, 25 C, 595 C" => Some(600.0);
    a_new_leader_counts_afresh: {}, "5 C, 15 C, 18 new leader, 19 C, 29 C, 39 C" => Some(39.0);
    a_ttl_that_expired_with_no_leader_is_no_failure: {"limit": 1},
        "0 P, 1 leader stops, 315 TTL expires, 590 new leader, 600 P" => None;
    an_unreadable_agent_holds_a_script_too: {}, "5 C, 15 C, 20 polls fail, 25 C, 30 polls work" => Some(30.0);
}

cases! { {"script": {"command": ["check"]}, "interval": "1s"};
    slow_runs: {}, "5 C, 10 C, 15 C" => Some(15.0);
}

cases! { {"script": {"command": ["check"]}, "failuresBeforeCritical": 3};
    thresholds_come_first: {}, "0 P, 10 C, 20 C, 30 C, 40 C, 50 C" => Some(50.0);
    a_new_leader_skips_no_threshold: {"limit": 1}, "0 P, 5 new leader, 10 C, 20 C, 30 C" => Some(30.0);
}

cases! { {"script": {"command": ["check"]}, "successBeforePassing": 3};
    a_script_that_passes_below_its_threshold_is_not_restarted: {}, "5 C, 15 P, 25 P, 35 P" => None;
}
