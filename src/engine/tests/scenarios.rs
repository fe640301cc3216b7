//! Orders of events that a real cluster cannot be made to produce on demand.

use std::time::Duration;

use serde_json::{Value, json};

use super::world::World;
use crate::{
    model::{
        health::Status,
        instance::OWNER_META,
        pairs::Pairs,
        pod::{Gate, Pod},
        problem::Reason,
        registry::ReadKind,
    },
    testing::fixtures::{instance, pod, registration},
};

pub fn scripts(names: &[&str]) -> Value {
    let checks: Vec<_> =
        names.iter().map(|name| json!({"name": name, "script": {"command": [name]}})).collect();
    json!({"checks": checks})
}

pub fn one_script(policy: Value) -> World {
    World::with_one_pod(scripts(&["up"]), policy)
}

pub fn run_all(world: &mut World, status: Status) {
    for runner in world.runners.keys().copied().collect::<Vec<_>>() {
        world.ran(runner, Ok(status.saying("output")));
    }
    world.wait(2.0);
}

pub fn stall_watches(world: &mut World) {
    world.watches_stalled_until = world.now + Duration::from_secs(25);
}

pub fn problem_reasons(world: &World) -> Vec<&str> {
    let problems = &world.api.registration().status.problems;
    problems.iter().map(|problem| &*problem.reason).collect()
}

pub fn is_registered(world: &mut World) -> bool {
    world.agent(0).services.contains_key(&World::first_id())
}

pub fn ready_reason(world: &World) -> &str {
    &world.api.registration().status.conditions[0].reason
}

pub fn throttled_reason(world: &World) -> &str {
    &world.api.policy("web").status.conditions[1].reason
}

#[test]
fn no_script_runs_before_its_check_is_registered() {
    let mut world = World::with_one_pod(json!({}), json!({}));
    world.agent(0).is_down = true;
    world.api.apply_registration(registration(scripts(&["up"])));
    world.wait(30.0);
    assert!(world.runners.is_empty());
    world.agent(0).is_down = false;
    world.wait(2.0);
    assert_eq!(world.runners.len(), 1);
}

#[test]
fn an_edit_that_consul_refuses_leaves_the_old_script_feeding_its_ttl_and_restarts_nothing() {
    let mut world = one_script(json!({"limit": 1}));
    world.agent(0).refusal = Some(Reason::ConsulRejected);
    world.api.apply_registration(registration(scripts(&["up", "new"])));
    world.wait(2.0);
    run_all(&mut world, Status::Warning);
    assert_eq!(
        world.agent(0).check(&World::first_id(), "up").unwrap().result.status,
        Status::Warning
    );
    assert_eq!((ready_reason(&world), throttled_reason(&world)), ("ConsulRejected", "Unconfirmed"));
    assert!(world.api.removed.is_empty());
}

#[test]
fn a_spec_that_does_not_parse_keeps_its_instances_under_a_new_leader_and_still_drops_dead_pods() {
    let mut world = one_script(json!({}));
    world.api.put_pod(Pod { labels: Pairs::default(), ..pod("db") });
    world.api.apply_registration(registration(json!({"selector": "web"})));
    world.change_leader();
    world.api.edit_pod("web-1", |pod| pod.ready = false);
    world.wait(30.0);
    assert_eq!(
        world.agent(0).check(&World::first_id(), "pod-ready").unwrap().result.status,
        Status::Critical
    );
    assert_eq!(ready_reason(&world), "InvalidSpec");
    assert_eq!(world.api.registration().status.matched_pods, 1);

    world.api.drop_pod(&pod("web-1").key);
    world.wait(0.0);
    assert!(world.agent(0).services.is_empty());
}

#[test]
fn a_pod_that_the_cache_has_yet_to_see_is_no_orphan() {
    let mut world = one_script(json!({}));
    stall_watches(&mut world);
    world.api.put_pod(pod("web-2"));
    let service = instance(&pod("web-2"), scripts(&["up"])).unwrap().service;
    world.agent(0).services.insert(service.id.clone(), service);
    world.wait(20.0);
    assert_eq!(world.agent(0).services.len(), 2);
}

#[test]
fn an_id_that_another_owner_holds_is_neither_written_nor_removed() {
    let mut world = one_script(json!({}));
    let mut theirs = instance(&pod("web-2"), json!({})).unwrap().service;
    theirs.meta.set(OWNER_META, "them");
    world.agent(0).services.insert(theirs.id.clone(), theirs.clone());
    world.wait(11.0);
    world.api.put_pod(pod("web-2"));
    world.wait(3.0);
    assert_eq!(ready_reason(&world), "OwnedByAnother");
    world.api.drop_pod(&pod("web-2").key);
    world.wait(30.0);
    assert_eq!(world.agent(0).services.get(&theirs.id), Some(&theirs));
}

#[test]
fn a_copy_on_another_agent_goes_unless_both_addresses_lead_to_one() {
    for (name, survives) in [("node-2", false), ("node-1", true)] {
        let mut world = one_script(json!({}));
        let services = world.agent(0).services.clone();
        (world.agent(1).services, world.agent(1).name) = (services, name.into());
        world.wait(21.0);
        assert_eq!(world.agent(1).services.len(), 1, "the new copy has no result yet");
        run_all(&mut world, Status::Passing);
        world.wait(11.0);
        assert_eq!(world.agent(1).services.len(), usize::from(survives));
        assert!(is_registered(&mut world));
    }
}

#[test]
fn only_an_agent_with_instances_holds_the_finalizer_and_for_under_a_minute() {
    for (dead_agent, held) in [(0, true), (1, false)] {
        let mut world = one_script(json!({}));
        world.agent(dead_agent).is_down = true;
        let mut deleted = world.api.registration().clone();
        deleted.meta.deleting = true;
        world.api.put_registration(deleted);
        world.change_leader();
        world.wait(50.0);
        assert_eq!(!world.api.registrations.is_empty(), held);
        world.wait(10.0);
        assert!(world.api.registrations.is_empty());
        world.agent(dead_agent).is_down = false;
        world.wait(11.0);
        assert!(!is_registered(&mut world));
    }
}

#[test]
fn first_runs_are_spread_out_after_a_takeover_only() {
    let mut world = one_script(json!({}));
    (2..=10).for_each(|n| world.api.put_pod(pod(&format!("web-{n}"))));
    let seconds = |world: &mut World| {
        world.wait(0.0);
        world
            .runners
            .values()
            .map(|runner| runner.task.delay.as_secs())
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(seconds(&mut world), [0].into());
    world.change_leader();
    let spread = seconds(&mut world);
    assert!(spread.len() >= 8 && spread.last() < Some(&10), "{spread:?}");
}

#[test]
fn while_every_check_passes_no_status_gate_or_policy_has_a_deadline() {
    let mut world = one_script(json!({}));
    let gate = Gate { rest_is_ready: true, shown: None };
    world.api.edit_pod("web-1", |pod| pod.gate = Some(gate.into()));
    for round in 0..20 {
        run_all(&mut world, Status::Passing);
        let engine = world.engine();
        let deadlines = [engine.report.poll_timeout(), engine.restarts.poll_timeout()];
        assert!(round < 10 || deadlines == [None; 2], "{deadlines:?} in round {round}");
    }
}

#[test]
fn a_status_that_cannot_be_written_does_not_hold_the_finalizer() {
    let mut world = one_script(json!({}));
    world.api.refuses_status = true;
    world.api.put_pod(pod("web-2"));
    world.wait(2.0);
    let mut deleted = world.api.registration().clone();
    deleted.meta.deleting = true;
    world.api.put_registration(deleted);
    world.wait(20.0);
    assert!(world.api.registrations.is_empty());
}

#[test]
fn a_move_that_cannot_be_made_leaves_the_instance_looked_after_by_the_next_leader_too() {
    let mut world = one_script(json!({}));
    world.api.apply_registration(registration(json!({"cluster": "other", "port": "typo"})));
    world.change_leader();
    world.wait(1.0);
    world.api.drop_pod(&pod("web-1").key);
    assert!(is_registered(&mut world));
    world.wait(0.0);
    assert!(!is_registered(&mut world));
}

#[test]
fn the_agents_of_a_cluster_are_read_at_different_moments_and_each_on_its_interval() {
    let mut world = one_script(json!({}));
    world.api.put_pod(Pod { node: "node-2".into(), ..pod("web-2") });
    world.change_leader();
    world.wait(2.0);
    world.reads.clear();
    world.wait(60.0);
    let times = |node: &str, deep: bool| -> Vec<_> {
        let reads = world.reads.iter().filter(|(_, address, _)| address.url.ends_with(node));
        reads
            .filter(|(.., kind)| !deep || *kind == ReadKind::Everything)
            .map(|(at, ..)| *at)
            .collect()
    };
    let (first, second) = (times("node-1", false), times("node-2", false));
    assert_eq!((first.len(), second.len()), (60, 60));
    assert!(first.iter().all(|at| !second.contains(at)));
    let (first, second) = (times("node-1", true), times("node-2", true));
    assert_eq!((first.len(), second.len()), (6, 6));
    assert!(first[0].since(second[0]).max(second[0].since(first[0])).as_secs() > 2);
}
