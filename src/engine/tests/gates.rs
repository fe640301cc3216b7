//! The readiness gate, second by second.

use serde_json::{Value, json};

use super::{agent::show, world::World};
use crate::{
    api::INJECT_LABEL,
    model::{
        health::Status,
        pairs::Pairs,
        pod::{Gate, GateState, Pod, Workload},
    },
    testing::fixtures::{pod, registration, status},
};

fn gated(settings: Value) -> World {
    let mut fields = json!({"checks": [{"name": "up", "http": {}}]});
    fields["readinessGate"] = settings;
    let mut world = World::with_one_pod(fields, json!({"limit": 0}));
    world.api.edit_pod("web-1", |pod| {
        (pod.ready, pod.gate) = (false, Some(Box::new(Gate { rest_is_ready: true, shown: None })));
    });
    world.wait(2.0);
    world
}

fn gate(world: &World) -> GateState {
    world.api.pods[&pod("web-1").key].gate.clone().unwrap().shown.unwrap()
}

/// Shows each status for one poll, and gives `+` for each after which the gate is open.
fn play(world: &mut World, statuses: &str) -> String {
    let poll = |letter| {
        show(
            world.agent(0).check(&World::first_id(), "up").unwrap(),
            status(letter).saying(letter.to_string()),
        );
        world.wait(1.0);
        if gate(world).open { '+' } else { '-' }
    };
    statuses.chars().map(poll).collect()
}

#[test]
fn it_opens_once_the_checks_have_held_and_by_default_for_good() {
    assert_eq!(play(&mut gated(json!({"minHealthyTime": "2s"})), "PPCPPPCC"), "-----+++");
    assert_eq!(play(&mut gated(json!({"mode": "Always"})), "CPWP"), "-+-+");
}

#[test]
fn always_does_not_close_on_an_outage_a_restarted_agent_or_a_new_leader() {
    let mut world = gated(json!({"mode": "Always"}));
    assert_eq!(play(&mut world, "P"), "+");
    let faults: [fn(&mut World); 5] = [
        |world| world.agent(0).restart(true),
        World::change_leader,
        |world| world.agent(0).restart(false),
        |world| world.agent(0).is_down = true,
        World::change_leader,
    ];
    for fault in faults {
        fault(&mut world);
        world.wait(5.0);
        assert!(gate(&world).open);
    }
}

#[test]
fn a_gate_that_has_opened_stays_open_however_long_the_watch_shows_it_shut() {
    let mut world = gated(json!({}));
    world.watches_stalled_until = world.now + std::time::Duration::from_mins(5);
    assert_eq!(play(&mut world, "P"), "+");
    world.agent(0).is_down = true;
    for _ in 0..100 {
        world.wait(1.0);
        assert!(gate(&world).open);
    }
}

#[test]
fn pod_ready_ignores_our_gate_and_follows_the_node() {
    let mut world = gated(json!({}));
    let mirrored = |world: &mut World| {
        world.agent(0).check(&World::first_id(), "pod-ready").unwrap().result.status
    };
    assert_eq!(
        (mirrored(&mut world), &*gate(&world).message),
        (Status::Passing, "waiting for check up of service web, which has no result")
    );
    let mut node = world.api.nodes["node-1"].clone();
    node.ready = false;
    world.api.put_node(node);
    world.wait(0.0);
    assert_eq!(mirrored(&mut world), Status::Critical);
}

#[test]
fn a_cache_that_still_shows_it_shut_does_not_shut_it_again() {
    let mut world = gated(json!({}));
    world.watches_stalled_until = world.now + std::time::Duration::from_secs(25);
    assert_eq!(play(&mut world, "PCCC"), "++++");
}

fn relabel(world: &mut World, labels: &[(&str, &str)], rest_is_ready: bool) -> (bool, String) {
    world.api.edit_pod("web-1", |pod| {
        pod.labels = labels.iter().copied().collect::<Pairs>();
        pod.gate.as_mut().unwrap().rest_is_ready = rest_is_ready;
    });
    world.wait(2.0);
    let GateState { open, reason, .. } = gate(world);
    (open, reason)
}

#[test]
fn only_a_labelled_pod_that_is_otherwise_ready_does_without_a_registration() {
    let mut world = gated(json!({}));
    let waiting = (false, "WaitingForRegistration".into());
    assert_eq!(relabel(&mut world, &[], true), waiting);
    assert_eq!(relabel(&mut world, &[(INJECT_LABEL, "false")], true), waiting);
    assert_eq!(relabel(&mut world, &[(INJECT_LABEL, "true")], false), waiting);
    assert_eq!(relabel(&mut world, &[(INJECT_LABEL, "true")], true), (true, "NotSelected".into()));
}

#[test]
fn a_labelled_pod_waits_while_a_registration_that_has_its_workload_may_have_missed_it() {
    let opens = |app: &str, workload: &str, loses_selector: bool| {
        let of = |name| Some(Workload::of("StatefulSet", name, None));
        let mut world = World::with_one_pod(json!({}), json!({"limit": 0}));
        world.api.edit_pod("web-1", |pod| pod.workload = of("web"));
        world.wait(2.0);
        if loses_selector {
            let spec = json!({"selector": null, "serviceRef": {"name": "missing"}});
            world.api.apply_registration(registration(spec));
        }
        let labels = [("app", app), (INJECT_LABEL, "true")].into_iter().collect();
        let gate = Some(Gate { rest_is_ready: true, shown: None }.into());
        let new = Pod { labels, gate, workload: of(workload), ..pod("web-2") };
        world.api.put_pod(new.clone());
        world.wait(3.0);
        world.api.pods[&new.key].shown_gate().unwrap().open
    };
    assert!(!opens("wbe", "web", false) && !opens("web", "web", true));
    assert!(opens("replica", "web", false) && opens("wbe", "db", false) && opens("db", "db", true));
}

#[test]
fn a_labelled_pod_waits_for_the_checks_of_a_registration_that_selects_it() {
    let mut world = gated(json!({"mode": "Always"}));
    let selected = [("app", "web"), (INJECT_LABEL, "true")];
    assert_eq!(relabel(&mut world, &selected, true), (false, "WaitingForChecks".into()));
    assert_eq!(play(&mut world, "CPC"), "-+-");
    assert_eq!(relabel(&mut world, &selected[1..], true), (true, "NotSelected".into()));
}

/// A pod under `provider: Kubernetes`, whose one probe has passed.
fn without_consul(check: &Value, policy: Value) -> World {
    let mut world =
        World::with_one_pod(json!({"provider": "Kubernetes", "checks": [check]}), policy);
    world.wait(2.0);
    assert_eq!(world.api.registration().status.problems[0].reason, "GateMissing");
    world.api.edit_pod("web-1", |pod| {
        pod.gate = Some(Box::new(Gate { rest_is_ready: true, shown: None }));
    });
    assert_eq!(run(&mut world, "P"), "+");
    world
}

/// As [`play`], for a check that we run.
fn run(world: &mut World, statuses: &str) -> String {
    let run = |letter| {
        let runner = *world.runners.keys().next().unwrap();
        world.ran(runner, Ok(status(letter).saying(letter.to_string())));
        world.wait(2.0);
        if gate(world).open { '+' } else { '-' }
    };
    statuses.chars().map(run).collect()
}

#[test]
fn without_consul_it_always_follows_the_checks_and_a_takeover_changes_nothing() {
    let check =
        json!({"name": "up", "tcp": {}, "failuresBeforeCritical": 2, "successBeforePassing": 2});
    let mut world = without_consul(&check, json!({"limit": 0}));
    assert_eq!(run(&mut world, "CCPP"), "+--+");
    let writes = world.kubernetes_writes;
    world.change_leader();
    world.wait(5.0);
    assert_eq!(world.kubernetes_writes, writes);
    assert_eq!(run(&mut world, "CC"), "+-");
    world.change_leader();
    world.wait(5.0);
    assert_eq!(run(&mut world, "PP"), "-+");
}

#[test]
fn without_consul_a_restart_shuts_it_first_whatever_it_would_accept() {
    let check = json!({"name": "up", "tcp": {}, "onUpdate": "Ignore"});
    let mut world = without_consul(&check, json!({"limit": 1, "shutdownDelay": "5s"}));
    assert_eq!(run(&mut world, "C"), "-");
    assert_eq!((&*gate(&world).reason, world.api.removed.len()), ("Restarting", 0));
    world.wait(5.0);
    assert_eq!(world.api.removed.len(), 1);
}

#[test]
fn a_cluster_that_is_switched_off_is_named() {
    let mut world = World::with_one_pod(json!({"cluster": "off"}), json!({}));
    world.wait(2.0);
    let status = &world.api.registration().status;
    assert_eq!(status.conditions[0].reason, "ConsulDisabled");
}
