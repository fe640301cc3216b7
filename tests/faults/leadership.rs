//! One replica acts at a time, and a change of leader is not felt.

use crate::{harness::*, support::*};

#[track_caller]
fn assert_adopted_without_rewriting(links: &Links) {
    links.consul.assert_none("the new leader rewrote Consul", Call::is_change);
    links.assert_nothing_removed();
}

#[test]
fn a_clean_stop_releases_the_lease_and_deregisters_nothing() {
    let rig = Rig::new("stop");
    let mut controller = rig.start();
    let pods = rig.guard();
    controller.await_ok("/livez");
    controller.await_ok("/readyz");

    controller.stop();

    assert_eq!(rig.leader(), "");
    rig.links.assert_nothing_removed();
    rig.app.await_passing(&pods, CHECKS);
}

#[test]
fn a_standby_writes_nothing_and_takes_over_from_a_clean_stop_without_waiting_for_the_lease() {
    let rig = Rig::new("handover");
    let mut leader = rig.start();
    let (_standby, links) = rig.start_standby();
    let pods = rig.guard();
    links
        .api
        .assert_none("the standby acted", |call| call.is_write() || call.path.contains("/exec?"));
    links.consul.assert_none("the standby wrote", Call::is_write);

    leader.stop();
    let stopped = Instant::now();

    links.consul.await_calls(1, ":alive");
    assert!(stopped.elapsed() < LEASE * 2 / 3, "results resumed after {:?}", stopped.elapsed());
    rig.assert_unharmed(&pods);
    assert_adopted_without_rewriting(&links);
}

#[test]
fn a_standby_takes_over_from_a_leader_that_was_killed() {
    let rig = Rig::new("killed");
    let mut leader = rig.start();
    let (_standby, links) = rig.start_standby();
    let pods = rig.guard();

    leader.kill();
    let killed = Instant::now();

    links.consul.await_calls(1, ":alive");
    assert!(killed.elapsed() < LEASE * 2, "results resumed after {:?}", killed.elapsed());
    rig.assert_unharmed(&pods);
    assert_adopted_without_rewriting(&links);
    pods[0].script_exits(2);
    pods[0].await_deleted();
}

/// A script check whose TTL runs out well before the Lease does.
fn short_lived_check() -> Value {
    merged(script_check(), &json!({"timeout": "5s", "ttl": "7s"}))
}

#[test]
fn a_leader_frozen_past_its_lease_and_the_ttl_does_not_act_on_waking() {
    let rig = Rig::new("frozen");
    let leader = rig.start();
    let (_standby, links) = rig.start_standby();
    let pods = rig.guard_with(&short_lived_check());
    let old = rig.leader();

    leader.signal("STOP");
    rig.app.instance(&pods[0]).await_check("alive", "critical", "TTL expired");
    let new = rig.await_leader_other_than(&old);
    // The sleeper's idea of this service is now out of date, so any repair that it tried would be wrong.
    rig.app.registration().edit(&json!({"tags": ["newer"]}));
    rig.app.instance(&pods[0]).await_service(&json!({"Tags": ["newer"]}));
    let woken = Instant::now();
    leader.signal("CONT");

    rig.assert_unharmed(&pods);
    rig.links.assert_no_change_since(woken);
    // A result may have been on its way out at the moment of freezing, but none says that a pod failed.
    let results = rig.links.consul.calls(|call| call.at >= woken && call.is_write());
    assert!(
        results.len() <= pods.len() && results.iter().all(|it| !it.body.contains("critical")),
        "{results:#?}"
    );
    links.assert_nothing_removed();
    assert_eq!(rig.leader(), new);
    leader.await_ok("/livez");
}

#[test]
fn a_lone_controller_frozen_past_its_lease_and_the_ttl_carries_on() {
    let rig = Rig::new("frozen-alone");
    let controller = rig.start();
    let pods = rig.guard_with(&short_lived_check());

    controller.signal("STOP");
    std::thread::sleep(LEASE + Duration::from_secs(1));
    rig.app.instance(&pods[0]).await_check("alive", "critical", "TTL expired");
    controller.signal("CONT");

    rig.assert_unharmed_and_armed(&pods);
}
