//! With many objects, all of them are served, and no burst of calls is as large as the cluster.

use serde_json::json;

use super::{
    agent::Agent,
    scenarios::{run_all, scripts},
    world::World,
};
use crate::{
    api::{INJECT_LABEL, PodSelector},
    model::{
        health::Status,
        key::Key,
        pod::{Gate, Pod},
    },
    testing::{
        fixtures::{node, pod, policy, registration},
        network::endpoint,
    },
};

#[test]
fn the_gates_of_many_new_pods_open_as_fast_as_their_writes_are_answered() {
    let mut world = World::with_one_pod(json!({}), json!({}));
    for number in 0..500 {
        let gate = Some(Box::new(Gate { rest_is_ready: true, shown: None }));
        world.api.put_pod(Pod { gate, ..pod(&format!("gated-{number}")) });
    }
    world.slowness = std::time::Duration::from_millis(10);
    let before = world.kubernetes_writes;
    world.wait(4.0);
    let gates = world.api.pods.values().filter_map(|pod| pod.shown_gate());
    assert_eq!(gates.filter(|gate| gate.open).count(), 500);
    assert!(world.kubernetes_writes - before < 600, "most gates take one write");
}

#[test]
fn a_thousand_registrations_and_their_policies_are_reported_within_fifteen_seconds() {
    let mut world = World::new(0);
    for name in (0..1000).map(|number| format!("app-{number}")) {
        let mut new = registration(json!({}));
        new.meta.key = Key::new("shop", &name);
        new.selector = Some(PodSelector::matching([("app".into(), name.clone())].into()));
        world.api.put_registration(new);
        world.api.put_policy(policy(
            &name,
            json!({"serviceRegistration": name, "checks": ["pod-ready"]}),
        ));
        world.api.put_pod(Pod { labels: [("app", &name)].into_iter().collect(), ..pod(&name) });
    }
    world.change_leader();
    world.wait(1.5);
    assert_eq!(world.agent(0).services.len(), 1000, "no pod waits for the turn of a status");
    world.wait(13.5);
    assert!(world.api.registrations.values().all(|it| it.status.passing == 1));
    assert!(world.api.policies.values().all(|it| it.status.watched_pods == 1));
}

#[test]
fn a_new_leader_asks_its_agents_in_turns_and_slow_ones_hold_up_no_others() {
    let mut world = World::new(0);
    add_agents(&mut world, 300);
    world.slowness = std::time::Duration::from_secs(3);
    world.change_leader();
    world.wait(0.1);
    assert_eq!(world.reads.len(), 128);
    world.wait(0.4);
    assert_eq!(world.reads.len(), world.engine().registries().len());
}

fn add_agents(world: &mut World, count: usize) {
    for node in (3..=count).map(|number| node(&format!("node-{number}"))) {
        let address = world.settings.clusters["default"].address.of(&node).unwrap();
        world.agents.insert(address, Agent { name: node.name.clone(), ..Agent::default() });
        world.api.put_node(node);
    }
}

#[test]
fn empty_agents_are_filled_in_turns_and_then_all_polled_on_time_however_slow_they_are() {
    let mut world = World::new(0);
    add_agents(&mut world, 700);
    world.api.apply_registration(registration(json!({})));
    for number in 1..=700 {
        world.api.put_pod(Pod {
            node: format!("node-{number}").into(),
            ..pod(&format!("web-{number}"))
        });
    }
    world.slowness = std::time::Duration::from_millis(300);
    world.change_leader();
    world.wait(0.55);
    assert_eq!(world.writes.len(), 64);

    world.wait(8.0);
    assert_eq!(world.api.registration().status.passing, 700);
    world.reads.clear();
    world.wait(3.0);
    assert!(world.reads.len() >= 3 * 700, "{}", world.reads.len());
}

#[test]
fn a_gate_that_must_shut_goes_ahead_of_those_that_open() {
    let mut world = World::with_one_pod(scripts_with_gate(), json!({"limit": 0}));
    let gate = || Some(Box::new(Gate { rest_is_ready: true, shown: None }));
    world.api.edit_pod("web-1", |pod| pod.gate = gate());
    run_all(&mut world, Status::Passing);
    world.wait(3.0);
    let is_open = |world: &World| world.api.pods[&pod("web-1").key].shown_gate().unwrap().open;
    assert!(is_open(&world));

    world.slowness = std::time::Duration::from_millis(200);
    for number in 0..1000 {
        let labels = [(INJECT_LABEL, "true")].into_iter().collect();
        world.api.put_pod(Pod { gate: gate(), labels, ..pod(&format!("new-{number}")) });
    }
    world.wait(0.5);
    let runner = *world.runners.keys().next().unwrap();
    world.ran(runner, Ok(Status::Critical.saying("down")));
    world.wait(2.0);

    let opened = world.api.pods.values().filter_map(|pod| pod.shown_gate()).filter(|it| it.open);
    assert!(!is_open(&world) && opened.count() < 1000);
}

fn scripts_with_gate() -> serde_json::Value {
    let mut spec = scripts(&["up"]);
    spec["readinessGate"] = json!({"mode": "Always"});
    spec
}

#[test]
fn planning_one_slice_at_a_time_gives_what_planning_the_whole_service_does() {
    let mut world = World::with_service("", json!({}), &[]);
    let mut rng = fastrand::Rng::with_seed(1);
    let planned = |world: &World| -> Vec<_> {
        let all = world.engine().state.desired.all();
        all.map(|(id, it)| (id.clone(), it.built().cloned(), it.readiness)).collect()
    };
    for _ in 0..100 {
        for _ in 0..4 {
            let count = rng.usize(..3);
            let any = |_| endpoint(&format!("127.0.1.{}", rng.u8(1..12)), rng.bool());
            let endpoints: Vec<_> = (0..count).map(any).collect();
            world.edit_slice(&format!("web.{}", rng.u8(1..4)), &endpoints);
        }
        let by_slices = planned(&world);
        world.change_leader();
        assert_eq!(by_slices, planned(&world));
    }
}
