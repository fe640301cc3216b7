//! Restarts keep their order and their limits, whoever leads.

use crate::{harness::*, support::*};

/// The first request to delete each pod, in order.
fn deletions(rig: &Rig) -> Vec<Call> {
    let mut seen = std::collections::HashSet::new();
    let mut calls = rig.links.api.calls(Call::deletes_a_pod);
    calls.retain(|call| seen.insert(call.path.clone()));
    calls
}

#[test]
fn a_restart_is_recorded_then_deregistered_then_delayed_then_deleted() {
    let rig = Rig::new("order");
    let _controller = rig.start();
    let [pod] = rig.app.deploy_passing();
    rig.app.watch(&json!({"shutdownDelay": "2s"}));

    pod.script_exits(2);
    pod.object().await_gone();

    let records = rig
        .links
        .api
        .calls(|call| call.path.contains("/checkrestarts/") && call.body.contains(&pod.uid));
    let removals = rig.links.consul.calls(|call| call.path.contains("/service/deregister/"));
    let deletions = rig.links.api.calls(Call::deletes_a_pod);
    let ([removal], [deletion]) = (&removals[..], &deletions[..]) else {
        panic!("{removals:#?} {deletions:#?}")
    };
    assert!(
        records[0].at < removal.at && records[0].body.contains("resourceVersion"),
        "{records:#?}"
    );
    assert!(deletion.at >= removal.at + Duration::from_secs(2), "{removal:#?} {deletion:#?}");
    let options: Value = serde_json::from_str(&deletion.body).unwrap();
    assert_eq!(options["preconditions"]["uid"], pod.uid);
    assert_eq!(options["gracePeriodSeconds"], Value::Null, "the pod's own grace period must apply");
}

#[test]
fn a_new_leader_finishes_a_restart_that_was_in_progress() {
    let rig = Rig::new("resume");
    let mut first = rig.start();
    let [pod] = rig.app.deploy_passing();
    let policy = rig.app.watch(&json!({"shutdownDelay": "8s"}));
    pod.script_exits(2);
    rig.app.instance(&pod).await_gone();

    first.stop();
    // With the pod healthy again, only the record can lead to its deletion.
    pod.script_exits(0);
    pod.assert_alive();
    let since = Instant::now();
    let _second = rig.start();

    pod.await_deleted();
    rig.links
        .consul
        .assert_none("the pod came back", |it| it.at >= since && it.body.contains(&pod.uid));
    policy.await_status(&json!({"restarts": 1, "budget": {"used": 1}}));
}

#[test]
fn when_all_pods_fail_restarts_keep_their_pace_and_stop_at_the_budget_across_a_leader_change() {
    const COOLDOWN: Duration = Duration::from_secs(3);
    let rig = Rig::new("storm");
    let mut first = rig.start();
    rig.app.deploy::<3>();
    // The replacements fail too, as they would with a dependency that is down.
    rig.app
        .register_checks(&[shell_check("alive", "echo the database is down; exit 2")])
        .await_status(&json!({"critical": 3}));
    let policy = rig.app.watch(&json!({
        "backoff": {"max": "0s"},
        "maxConcurrent": 1, "cooldown": format!("{COOLDOWN:?}"), "budget": {"attempts": 1, "interval": "1h"},
    }));
    policy.await_throttled("MaxConcurrent");
    await_that("two deletions", || deletions(&rig), |calls| calls.len() >= 2);

    first.stop();
    let _second = rig.start();

    policy.await_status(&json!({"restarts": 3, "inProgress": []}));
    policy.await_throttled("BudgetExhausted");
    rig.links.consul.await_polls(4);
    let calls = deletions(&rig);
    assert_eq!(calls.len(), 3, "{calls:#?}");
    // Times in a status are cut to the second.
    let least = COOLDOWN.saturating_sub(Duration::from_secs(1));
    assert!(calls.windows(2).all(|pair| pair[1].at >= pair[0].at + least), "{calls:#?}");
    let status =
        policy.await_status(&json!({"restarts": 3, "budget": {"used": 3}, "failingPods": 3}));
    let recent = items(&status["recentRestarts"]);
    assert_eq!(
        recent.iter().filter(|it| text(&it["output"]).contains("database is down")).count(),
        3,
        "{status}"
    );
    rig.app.await_exactly(&rig.app.await_pods::<3>());
}

#[test]
fn a_back_off_outlives_its_leader() {
    let rig = Rig::new("backoff");
    let mut first = rig.start();
    rig.app.deploy::<3>();
    rig.app
        .register_checks(&[shell_check("alive", "exit 2")])
        .await_status(&json!({"critical": 3}));
    let policy =
        rig.app.watch(&json!({"maxConcurrent": 3, "cooldown": "1s", "backoff": {"initial": "1h"}}));
    policy.await_status(&json!({"restarts": 1, "inProgress": [], "failingPods": 3}));

    first.stop();
    let _second = rig.start();
    rig.links.consul.await_polls(6);

    policy.await_throttled("BackingOff");
    policy.await_status(&json!({"restarts": 1, "backoff": {"shared": true, "uncured": 1}}));
    assert_eq!(deletions(&rig).len(), 1);
}

#[test]
fn a_pause_on_the_lease_holds_every_restart_until_it_is_lifted() {
    let rig = Rig::new("lease-pause");
    let mut first = rig.start();
    let [pod] = rig.app.deploy_passing();
    first.stop();
    let lease = rig.app.ns.object("Lease", "proconsul");
    lease.pause_restarts("true");
    let _second = rig.start();
    let policy = rig.app.watch(&json!({}));

    pod.script_exits(2);
    policy.await_throttled("Paused");
    pod.assert_alive();

    lease.pause_restarts("false");
    pod.await_deleted();
}

#[test]
fn a_pause_on_the_lease_holds_before_the_leader_has_renewed_it() {
    let rig = Rig::new("fresh-pause");
    let _controller = rig.start();
    let [pod] = rig.app.deploy_passing();
    let (policy, lease) = (rig.app.watch(&json!({})), rig.app.ns.object("Lease", "proconsul"));
    policy.pause_restarts("true");
    pod.script_exits(2);
    policy.await_throttled("Paused");

    // The pauses change hands straight after a renewal, so the next is as far off as it can be.
    let renewed = || lease.get()["spec"]["renewTime"].take();
    let before = renewed();
    await_that("a renewal", renewed, |time| *time != before);
    lease.pause_restarts("true");
    policy.pause_restarts("false");

    let held = || policy.status()["conditions"][1]["message"].take();
    await_that("the Lease's pause", held, |why| text(why).contains("whole installation"));
    pod.assert_alive();
    assert!(deletions(&rig).is_empty());
}
