//! Restarts that meet an order of events that a real cluster cannot be made to produce on demand.

use std::time::Duration;

use serde_json::json;

use super::{
    agent::show,
    scenarios::{is_registered, one_script, run_all, scripts, stall_watches, throttled_reason},
    world::World,
};
use crate::{
    api::{Action, RestartInProgress},
    engine::SubjectKind,
    model::{
        health::Status,
        pairs::Pairs,
        pod::{ManagedBy, Pod},
        registry::Write,
        time::Timestamp,
    },
    testing::fixtures::{pod, policy},
};

fn record(name: &str, began: Timestamp) -> RestartInProgress {
    let (pod, uid, started_at) = (name.into(), pod(name).uid, began.into());
    RestartInProgress {
        pod,
        uid: uid.to_string(),
        check: "up".into(),
        started_at,
        in_place: None,
        gone_at: None,
    }
}

#[test]
fn a_pause_that_the_cache_has_yet_to_see_holds() {
    let mut world = one_script(json!({"limit": 1}));
    stall_watches(&mut world);
    world.api.edit_pod("web-1", |pod| {
        pod.annotations.set(crate::api::PAUSE_ANNOTATION, "true");
    });
    run_all(&mut world, Status::Critical);
    assert!(world.api.removed.is_empty() && is_registered(&mut world));
    assert_eq!(throttled_reason(&world), "Unconfirmed");
}

#[test]
fn a_pod_whose_agent_dies_mid_restart_is_deleted_after_fifteen_seconds() {
    let mut world = one_script(json!({"limit": 1}));
    world.wait(0.5);
    world.agent(0).is_down = true;
    let failed_at = world.now;
    run_all(&mut world, Status::Critical);
    world.wait(20.0);
    assert_eq!(world.api.removed[0].1.since(failed_at), Duration::from_secs(15));
}

#[test]
fn a_restart_that_is_struck_from_the_record_is_called_off_with_an_event() {
    let mut world = one_script(json!({"limit": 1, "shutdownDelay": "10s"}));
    run_all(&mut world, Status::Critical);
    let mut policy = world.api.policy("web").clone();
    policy.status.in_progress.clear();
    world.api.put_policy(policy);
    world.wait(20.0);
    assert!(world.api.removed.is_empty() && is_registered(&mut world));
    assert_eq!(world.api.events.iter().filter(|it| it.reason == "RestartCancelled").count(), 1);
}

#[test]
fn a_new_leader_tells_of_the_end_of_a_trouble_that_the_last_one_told_of() {
    let mut world = one_script(json!({"limit": 1, "maxUnhealthy": 0}));
    run_all(&mut world, Status::Critical);
    world.change_leader();
    world.wait(2.0);
    let reasons: Vec<_> = world.api.events.iter().map(|event| &*event.reason).collect();
    assert_eq!(reasons, ["TooManyUnhealthy", "NotThrottled"]);
}

#[test]
fn the_strongest_action_wins_and_only_its_budget_pays() {
    let mut world = World::with_one_pod(scripts(&["a", "b", "c"]), json!({"limit": 1}));
    world.api.put_policy(policy("evicts", json!({"limit": 1, "checks": ["b"], "action": "Evict"})));
    world
        .api
        .put_policy(policy("reports", json!({"limit": 1, "checks": ["c"], "action": "Report"})));
    world.wait(1.0);
    run_all(&mut world, Status::Critical);
    assert!(matches!(world.api.removed[..], [(_, _, Action::Evict)]));
    assert_eq!(
        ["evicts", "reports", "web"].map(|name| world.api.policy(name).status.restarts),
        [1, 0, 0]
    );
}

#[test]
fn a_static_pod_is_reported_once_an_episode_even_with_allow_unmanaged() {
    let mut world = one_script(json!({"limit": 1, "allowUnmanaged": true}));
    world.api.edit_pod("web-1", |pod| pod.managed_by = ManagedBy::Kubelet);
    for status in [Status::Critical, Status::Critical, Status::Passing, Status::Critical] {
        world.wait(0.0);
        run_all(&mut world, status);
    }
    let reports = world
        .api
        .events
        .iter()
        .filter(|e| e.reason == "CheckRestart" && e.about.kind == SubjectKind::Pod);
    assert_eq!(reports.count(), 2);
    assert!(world.api.removed.is_empty() && is_registered(&mut world));
}

#[test]
fn a_pod_that_cannot_be_deleted_stays_in_consul_and_one_refused_half_way_goes_back() {
    let mut world = one_script(json!({"limit": 1, "shutdownDelay": "5s"}));
    run_all(&mut world, Status::Critical);
    world.api.refuses_removal = true;
    (0..100).for_each(|_| run_all(&mut world, Status::Critical));
    assert_eq!(world.writes.iter().filter(|(.., write)| *write == Write::Deregister).count(), 1);
    assert_eq!(
        (throttled_reason(&world), world.api.policy("web").status.restarts),
        ("RestartRefused", 0)
    );
    world.api.refuses_removal = false;
    (0..7).for_each(|_| run_all(&mut world, Status::Critical));
    assert_eq!(world.api.removed.len(), 1);
}

#[test]
fn a_pause_during_the_shutdown_delay_calls_the_restart_off() {
    let mut world = one_script(json!({"limit": 1, "shutdownDelay": "10s"}));
    run_all(&mut world, Status::Critical);
    assert!(!is_registered(&mut world));
    let mut paused = world.api.policy("web").clone();
    paused.pause = Some("true".into());
    world.api.put_policy(paused);
    world.wait(20.0);
    assert!(world.api.removed.is_empty() && is_registered(&mut world));
    assert_eq!(world.api.policy("web").status.budget.as_ref().unwrap().used, 0);
}

#[test]
fn a_check_that_stays_critical_with_no_output_is_reported_and_restarts_nothing() {
    let mut world =
        World::with_one_pod(json!({"checks": [{"name": "up", "tcp": {}}]}), json!({"limit": 1}));
    world.wait(20.0);
    assert_eq!(world.api.registration().status.problems[0].reason, "CheckSilent");
    assert!(world.api.removed.is_empty());
}

#[test]
fn a_record_removes_no_pod_that_the_policy_could_not_and_none_on_old_evidence() {
    for (name, age, is_removed) in
        [("web-1", 60.0, true), ("web-1", 601.0, false), ("db", 0.0, false)]
    {
        let mut world = one_script(json!({}));
        world.api.put_pod(Pod { labels: Pairs::default(), ..pod("db") });
        world.resign();
        let mut policy = world.api.policy("web").clone();
        policy.status.in_progress.push(record(name, world.now));
        world.api.put_policy(policy);
        world.wait(age);
        world.change_leader();
        world.wait(5.0);
        assert_eq!(world.api.removed.len(), usize::from(is_removed), "{name} {age}");
        assert_eq!(is_registered(&mut world), !is_removed);
    }
}

#[test]
fn a_pod_that_a_record_wrongly_calls_gone_is_back_in_consul_after_the_cooldown() {
    let mut world = one_script(json!({"cooldown": "10s"}));
    let mut policy = world.api.policy("web").clone();
    policy
        .status
        .in_progress
        .push(RestartInProgress { gone_at: Some(world.now.into()), ..record("web-1", world.now) });
    world.api.put_policy(policy);
    world.wait(9.0);
    assert!(!is_registered(&mut world));
    world.wait(3.0);
    assert!(is_registered(&mut world) && world.api.removed.is_empty());
}

#[test]
fn a_record_that_is_called_off_at_once_does_not_touch_its_pod() {
    let mut world = one_script(json!({"action": "Report"}));
    run_all(&mut world, Status::Passing);
    let runners: Vec<_> = world.runners.keys().copied().collect();
    let mut policy = world.api.policy("web").clone();
    policy.status.in_progress.push(record("web-1", world.now));
    world.api.put_policy(policy);
    world.writes.clear();
    world.wait(5.0);
    assert_eq!(world.api.policy("web").status.in_progress, []);
    assert!(world.writes.is_empty() && world.runners.keys().eq(&runners));
}

#[test]
fn a_poll_that_fails_repeats_no_failure() {
    let checks = json!({"checks": [{"name": "up", "tcp": {}}]});
    let mut world = World::with_one_pod(checks, json!({"limit": 2}));
    world.wait(20.0);
    show(world.agent(0).check(&World::first_id(), "up").unwrap(), Status::Critical.saying("no"));
    world.wait(3.0);
    world.agent(0).is_down = true;
    world.wait(30.0);
    assert_eq!(world.api.policy("web").status.failing_pods, 1);
    assert_eq!(throttled_reason(&world), "NotThrottled", "the pod fell due");
}

#[test]
fn a_new_leader_still_sees_that_a_failure_is_shared() {
    let mut world = one_script(json!({"limit": 1, "maxUnhealthy": 1}));
    world.api.put_pod(pod("web-2"));
    world.wait(1.0);
    run_all(&mut world, Status::Critical);
    world.change_leader();
    world.wait(1.0);
    let first = *world.runners.keys().next().unwrap();
    world.ran(first, Ok(Status::Critical.saying("output")));
    world.wait(2.0);
    assert_eq!((throttled_reason(&world), world.api.removed.len()), ("TooManyUnhealthy", 0));
}
