//! `datacenter`: catalog mode with 3,000 pods on 300 nodes, among 20,000 checks that are not ours,
//! against the last release. `PODS` scales all three.
//!
//! Each binary gets a new server that holds only the other checks. The cold start lasts from the start
//! of the process until the server lists every pod. The registrations have their finalizers for both.
//! Rest begins once every pod's first result is in Consul, and lasts for 30 s, which hold one resync and
//! one probe of each pod. For 30 s more, ten of the other checks then change each second. Consul's CPU
//! is all that its process uses, those changes included.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::scaling::RESYNC;
use crate::{
    report::{Cost, Row, progress},
    rig::{
        agents::Agent,
        controller::{Build, Controller},
        fleet::Fleet,
        http::Connection,
        machine, poll,
    },
};

const PODS_PER_NODE: usize = 10;
const OTHER_CHECKS_PER_NODE: usize = 20;
const OTHER_SERVICES: usize = 200;
const BETWEEN_CHANGES: Duration = Duration::from_millis(100);

struct Sample {
    cold_start: f64,
    at_rest: Millicores,
    among_changes: Millicores,
}

struct Millicores {
    consul: f64,
    controller: f64,
}

pub fn measure(kubeconfig: &str, scale: usize) -> ([Row; 3], [Cost; 2]) {
    let (pods, others) = (scale * 3 / 5, scale * 4);
    let nodes = pods.div_ceil(PODS_PER_NODE);
    let mut fleet = Fleet::without_agents(nodes);
    fleet.grow_to(pods);
    fleet.add_finalizers();
    let both = [Build::Measured, Build::Released].map(|it| sample(it, &fleet, others, kubeconfig));

    let setting = format!("Catalog mode, {pods} pods on {nodes} nodes among {others} other checks");
    let row = |what: &str, unit, part, of: fn(&Sample) -> f64| {
        Row::against_released(format!("{setting}: {what}"), unit, both.each_ref().map(of), part)
    };
    let cost = |whose: &str, of: fn(&Millicores) -> f64| {
        let [ours, released] = both.each_ref().map(|sample| of(&sample.among_changes));
        Cost {
            what: format!("{setting}, of which ten change each second: {whose} CPU"),
            figure: format!("{ours:.1} millicores, and {released:.1} with the last release"),
        }
    };
    let rows = [
        row("Consul's CPU at rest", ("millicores", 1), 5, |it| it.at_rest.consul),
        row("the controller's CPU at rest", ("millicores", 1), 3, |it| it.at_rest.controller),
        row("cold start", ("s", 2), 2, |it| it.cold_start),
    ];
    (rows, [cost("Consul's", |it| it.consul), cost("the controller's", |it| it.controller)])
}

fn sample(build: Build, fleet: &Fleet, others: usize, kubeconfig: &str) -> Sample {
    progress("Datacenter: a cold start among other checks");
    let server = Agent::lone_server();
    let mut consul = server.connect();
    let other_nodes = others.div_ceil(OTHER_CHECKS_PER_NODE);
    for node in 0..other_nodes {
        transact(&mut consul, &other_node(node));
    }
    machine::settle();
    let controller = Controller::start_build(build, kubeconfig, &fleet.catalog_flags());
    let cold_start = (await_registered(&mut consul, fleet) - controller.started).as_secs_f64();
    server.await_probed("/v1/health/state/passing", fleet.size);
    fleet.await_reported();
    machine::settle();

    progress("Datacenter: at rest, and then among changes");
    let at_rest = watch(&server, &controller, |_| ());
    let among_changes = watch(&server, &controller, |turn| {
        transact(&mut consul, &[other_check(turn % other_nodes, 0, &format!("run {turn}"))]);
    });
    Sample { cold_start, at_rest, among_changes }
}

/// Asks for one service at a time, which costs the server little, in the order of their IDs.
fn await_registered(consul: &mut Connection, fleet: &Fleet) -> Instant {
    let mut services: Vec<_> = fleet.services().collect();
    services.sort_by_key(|(name, _)| format!("{name}_"));
    for (name, instances) in services {
        poll(&format!("the instances of {name}"), Duration::from_millis(20), || {
            let checks = consul.call("GET", &format!("/v1/health/checks/{name}"), "").unwrap().1;
            checks.matches(":pod-ready\"").count() == instances
        });
    }
    Instant::now()
}

/// Takes one step after each pause, for as long as a resync.
fn watch(server: &Agent, controller: &Controller, mut step: impl FnMut(usize)) -> Millicores {
    let (before, start) = ((server.cpu(), controller.cpu()), Instant::now());
    for turn in (0..).take_while(|_| start.elapsed() < RESYNC) {
        step(turn);
        sleep(BETWEEN_CHANGES);
    }
    let millicores = |seconds: f64| 1000.0 * seconds / start.elapsed().as_secs_f64();
    Millicores {
        consul: millicores(server.cpu() - before.0),
        controller: millicores(controller.cpu() - before.1),
    }
}

fn transact(consul: &mut Connection, operations: &[Value]) {
    let (code, reply) = consul.call("PUT", "/v1/txn", &json!(operations).to_string()).unwrap();
    assert_eq!(code, 200, "{reply}");
}

/// A node whose services have two checks each.
fn other_node(node: usize) -> Vec<Value> {
    let (name, services) = (format!("other-{node}"), OTHER_CHECKS_PER_NODE / 2);
    let set = |index: usize| {
        let service = format!("legacy-{}", (node * services + index) % OTHER_SERVICES);
        let service = json!({"ID": format!("legacy-{index}"), "Service": service, "Port": 80});
        json!({"Service": {"Verb": "set", "Node": name, "Service": service}})
    };
    let itself = json!({"Node": {"Verb": "set", "Node": {"Node": name, "Address": "127.0.0.1"}}});
    let checks = (0..OTHER_CHECKS_PER_NODE).map(|index| other_check(node, index, "healthy"));
    [itself].into_iter().chain((0..services).map(set)).chain(checks).collect()
}

fn other_check(node: usize, index: usize, output: &str) -> Value {
    let check = json!({
        "Node": format!("other-{node}"), "CheckID": format!("check-{index}"), "Name": "health",
        "ServiceID": format!("legacy-{}", index / 2), "Status": "passing", "Output": output,
    });
    json!({"Check": {"Verb": "set", "Check": check}})
}
