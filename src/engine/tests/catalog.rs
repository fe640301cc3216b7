//! What clients see is the catalog: when an agent fails to pass things on, and when there is no agent.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    scenarios::{problem_reasons, ready_reason, run_all},
    world::World,
};
use crate::{
    model::{
        health::Status,
        instance::ServiceId,
        pod::{Gate, Pod},
        problem::Reason,
    },
    testing::fixtures::{pod, registration},
};

#[test]
fn a_gate_stays_shut_and_a_dead_pod_still_goes_while_the_agent_is_cut_off_from_the_servers() {
    let mut world = World::with_one_pod(json!({}), json!({}));
    world.wait(2.0);
    world.agent(0).cut_off(true);
    let gate = Some(Box::new(Gate { rest_is_ready: true, shown: None }));
    world.api.put_pod(Pod { gate, ..pod("web-2") });
    let is_open =
        |world: &World| world.api.pods[&pod("web-2").key].gate.clone().unwrap().shown.unwrap().open;

    world.wait(30.0);
    assert_eq!((is_open(&world), ready_reason(&world)), (false, "CatalogOutOfSync"));
    assert_eq!(world.api.registration().status.registered, 1);

    world.api.drop_pod(&pod("web-1").key);
    world.wait(15.0);
    assert!(world.agent(0).read_catalog(None).unwrap().inventory.services.is_empty());

    world.agent(0).cut_off(false);
    world.wait(7.0);
    assert_eq!((is_open(&world), ready_reason(&world)), (true, "Registered"));
    assert_eq!(problem_reasons(&world), [""; 0]);
}

#[test]
fn an_agent_that_reaches_the_servers_and_does_not_sync_is_named_and_its_leftovers_are_removed() {
    let mut world = World::with_one_pod(json!({}), json!({}));
    world.agent(0).cut_off(true);
    world.agent(0).cut_off.as_mut().unwrap().cut_off = None;
    world.api.edit_pod("web-1", |pod| pod.ready = false);
    world.wait(20.0);
    assert_eq!(ready_reason(&world), "CatalogOutOfSync");

    // The next leader finds it only in the catalog.
    world.resign();
    world.api.drop_pod(&pod("web-1").key);
    world.agent(0).restart(false);
    world.change_leader();
    world.wait(30.0);
    assert!(world.agent(0).read_catalog(None).unwrap().inventory.services.is_empty());
}

/// What each read of the catalog through this host asks for, in the next seconds.
fn catalog_reads(world: &mut World, host: &str, seconds: f64) -> Vec<Option<ServiceId>> {
    world.catalog_reads.clear();
    world.wait(seconds);
    let reads = world.catalog_reads.iter().filter(|(_, it, _)| it.url.contains(host));
    reads.map(|(.., only)| only.clone()).collect()
}

#[test]
fn the_catalog_is_asked_for_one_instance_after_its_write_and_for_all_at_a_resync_or_a_miss() {
    let mut world = World::with_one_pod(json!({}), json!({}));
    world.api.put_pod(pod("web-2"));
    world.wait(2.0);
    assert_eq!(catalog_reads(&mut world, "node-1", 10.0), [None]);

    world.api.edit_pod("web-1", |pod| pod.ready = false);
    assert_eq!(catalog_reads(&mut world, "node-1", 1.0), [Some(World::first_id())]);
    assert_eq!(world.api.registration().status.registered, 2);

    world.agent(0).cut_off(true);
    world.agent(0).cut_off.as_mut().unwrap().cut_off = None;
    world.api.edit_pod("web-1", |pod| pod.ready = true);
    assert_eq!(catalog_reads(&mut world, "node-1", 1.0)[..2], [Some(World::first_id()), None]);
}

#[test]
fn a_dead_pod_that_a_restore_brings_back_to_an_empty_catalog_goes_before_the_next_resync() {
    let mut world = World::with_one_pod(json!({"cluster": "catalog"}), json!({}));
    let saved = (world.agent(3).services.clone(), world.agent(3).checks.clone());
    world.api.drop_pod(&pod("web-1").key);
    world.wait(15.0);
    // The next resync is then a whole interval away.
    assert!((0..30).any(|_| !catalog_reads(&mut world, "servers", 0.5).is_empty()));
    let catalog = world.agent(3);
    assert!(catalog.services.is_empty());

    (catalog.services, catalog.checks) = saved;
    world.wait(6.0);
    assert!(world.agent(3).services.is_empty());
}

/// A passing instance with a sidecar in the catalog, which a new leader cannot register as specified.
fn inherited(mistake: &Value) -> World {
    let check = json!({"name": "up", "ttl": "20s", "script": {"command": ["check"]}});
    let sidecar = json!({"port": 21000, "disableDefaultTCPCheck": true});
    let mut fields =
        json!({"cluster": "catalog", "checks": [check], "connect": {"sidecarService": sidecar}});
    let mut world = World::with_one_pod(fields.clone(), json!({"limit": 1}));
    run_all(&mut world, Status::Passing);
    fields.as_object_mut().unwrap().extend(mistake.as_object().unwrap().clone());
    world.agent(3).refusal = Some(Reason::ConsulRejected);
    world.api.apply_registration(registration(fields));
    world.change_leader();
    world.wait(2.0);
    world
}

/// Of the service's check, and of the sidecar's alias.
fn statuses(world: &mut World) -> [Status; 2] {
    let id = World::first_id();
    [(id.clone(), "up"), (id.sidecar(), "sidecar-alias")]
        .map(|(id, name)| world.agent(3).check(&id, name).unwrap().result.status)
}

#[test]
fn a_new_leader_runs_the_checks_of_an_instance_that_it_cannot_register_and_restarts_nothing() {
    for mistake in [json!({"tags": ["${pod.labels.missing}"]}), json!({"tags": ["refused"]})] {
        let mut world = inherited(&mistake);
        (0..20).for_each(|_| run_all(&mut world, Status::Passing));
        assert_eq!(statuses(&mut world), [Status::Passing; 2], "{mistake}");
        run_all(&mut world, Status::Critical);
        assert_eq!(statuses(&mut world), [Status::Critical; 2], "{mistake}");
        assert!(world.api.removed.is_empty());
    }
}

#[test]
fn a_check_that_a_new_leader_cannot_build_runs_out() {
    let broken =
        json!({"name": "up", "ttl": "20s", "script": {"command": ["${pod.labels.missing}"]}});
    for (mistake, ttl) in [
        (json!({"checks": [broken]}), 20.0),
        (
            json!({"checks": []
        , "port": "typo"}),
            300.0,
        ),
    ] {
        let mut world = inherited(&mistake);
        world.wait(ttl - 4.0);
        assert_eq!(statuses(&mut world), [Status::Passing; 2], "{mistake}");
        world.wait(6.0);
        assert_eq!(statuses(&mut world), [Status::Critical; 2], "{mistake}");
    }
}

#[test]
fn a_rate_limit_slows_polls_down_and_starts_no_resync() {
    let mut world = World::with_one_pod(json!({"cluster": "catalog"}), json!({}));
    world.agent(3).is_rate_limited = true;
    world.reads.clear();
    world.wait(60.0);
    world.reads.retain(|(_, address, _)| address.url.ends_with("servers"));
    assert!(world.reads.len() <= 11, "{:?}", world.reads);
    assert!(
        world.reads.iter().all(|(.., kind)| *kind != crate::model::registry::ReadKind::Everything)
    );
    assert_eq!(ready_reason(&world), "ConsulRateLimited");
    world.agent(3).is_rate_limited = false;
    world.wait(10.0);
    assert_eq!(ready_reason(&world), "Registered");
}

#[test]
fn a_service_that_is_found_without_its_checks_is_not_taken_to_be_passing() {
    let checks = json!([{"name": "up", "script": {"command": ["up"]}}]);
    let mut world = World::with_one_pod(json!({"cluster": "catalog", "checks": checks}), json!({}));
    world.agent(3).checks.clear();
    world.change_leader();
    world.wait(2.0);
    let status = world.agent(3).check(&World::first_id(), "up").unwrap().result.status;
    assert_eq!(status, Status::Critical);
}

#[test]
fn large_agents_take_turns_at_reading_the_catalog_and_a_slow_one_holds_up_no_other() {
    let mut world = World::with_one_pod(json!({}), json!({}));
    for number in 0..800 {
        let node = format!("node-{}", 1 + number % 2);
        world.api.put_pod(Pod { node: node.into(), ..pod(&format!("more-{number}")) });
    }
    world.wait(1.0);
    for (slowness, gap) in [(100, 100), (2000, 500)] {
        world.slowness = Duration::from_millis(slowness);
        world.change_leader();
        world.catalog_reads.clear();
        world.wait(3.0);
        let first =
            |node| world.catalog_reads.iter().find(|(_, it, _)| it.url.ends_with(node)).unwrap().0;
        assert_eq!(first("node-2").since(first("node-1")), Duration::from_millis(gap));
    }
}
