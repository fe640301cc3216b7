//! Registrations that name a Service: its selector, its node ports and its load balancer.
//! This file holds what their tests share.

mod advertised;
mod balancers;
mod binding;
mod node_ports;

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{
    fleet::{Fleet, broken},
    opinions::no_answer,
    scenarios::{problem_reasons, ready_reason, stall_watches, throttled_reason},
    world::World,
};
use crate::{
    api::Port,
    engine::{Change, Update},
    model::{
        health::Status::{self, Critical, Passing, Warning},
        instance::Service,
        key::Key,
        network::{KubeService, ServicePort, ServiceType},
        opinion::Opinion,
        origin::balancer_id,
        pairs::Pairs,
        pod::{Gate, Pod},
        problem::Reason,
        settings::{ProbeAllowance, Settings},
    },
    testing::fixtures::{pod, policy, registration},
};

const BALANCER: &str = "127.0.2.1";
const BALANCERS: &str = "proconsul-balancers-us";

fn key() -> Key {
    Key::new("shop", "web")
}

fn port(name: &str, port: u16, node_port: u16) -> ServicePort {
    let target = Port::Name("http".into());
    ServicePort { name: name.into(), port, target, node_port: Some(node_port) }
}

fn service() -> KubeService {
    KubeService {
        key: key(),
        kind: ServiceType::LoadBalancer,
        selector: registration(json!({})).selector,
        ports: vec![port("web", 80, 31000)],
        balancer_addresses: vec![BALANCER.into()],
        ..KubeService::default()
    }
}

fn with(mut fields: Value, more: &Value) -> Value {
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    fields
}

fn script() -> Value {
    json!([{"name": "up", "script": {"command": ["up"]}}])
}

fn by_service(mode: &str) -> Value {
    json!({
        "selector": null, "port": null, "serviceRef": {"name": "web"},
        "addressMode": mode, "checks": script(),
    })
}

fn typed_node_port() -> Value {
    json!({"address": "${node.ip}", "advertisedPort": 31000, "checks": script()})
}

fn gated(name: &str) -> Pod {
    let gate = Some(Box::new(Gate { rest_is_ready: true, shown: None }));
    Pod { gate, ready: false, ..pod(name) }
}

/// The Service and these pods, whose checks have yet to run.
fn starting(fields: Value, pods: impl IntoIterator<Item = Pod>) -> World {
    let mut world = World::new(0);
    world.api.put_service(service());
    pods.into_iter().for_each(|pod| world.api.put_pod(pod));
    world.api.apply_registration(registration(fields));
    world.api.relist();
    world.change_leader();
    world.wait(1.0);
    world
}

/// The pods `web-1` and `web-2`, which are Ready and pass.
fn running(fields: Value) -> World {
    let mut world = starting(fields, ["web-1", "web-2"].map(gated));
    for name in ["web-1", "web-2"] {
        report(&mut world, name, Passing);
    }
    pass(&mut world, 6);
    world
}

fn report(world: &mut World, name: &str, status: Status) {
    let own = world.runners.iter().filter(|(_, it)| it.task.pod_uid == pod(name).uid);
    let own: Vec<_> = own.map(|(id, _)| *id).collect();
    assert!(!own.is_empty(), "no check of {name} runs");
    for runner in own {
        world.ran(runner, Ok(status.saying("output")));
    }
}

/// Lets time pass, with a kubelet that makes each pod Ready while its gate is open.
fn pass(world: &mut World, seconds: u32) {
    for _ in 0..seconds * 2 {
        world.wait(0.5);
        for pod in world.api.pods.clone().into_values() {
            let Some(gate) = &pod.gate else { continue };
            let ready = gate.rest_is_ready && is_open(world, &pod.key.name);
            if ready != pod.ready {
                world.api.put_pod(Pod { ready, ..pod });
            }
        }
    }
    world.wait(0.0);
}

fn is_open(world: &World, name: &str) -> bool {
    let gate = world.api.pods[&pod(name).key].gate.as_ref().unwrap();
    gate.shown.as_ref().is_some_and(|shown| shown.open)
}

fn endpoints<'a>(services: impl Iterator<Item = &'a Service>) -> Vec<String> {
    let mut all: Vec<_> =
        services.map(|it| format!("{}:{}", it.address, it.port.unwrap())).collect();
    all.sort();
    all
}

fn on_agent(world: &mut World) -> Vec<String> {
    endpoints(world.agent(0).services.values())
}

fn balancers(world: &World) -> Vec<String> {
    endpoints(world.nodes.values().flat_map(|node| node.services.values()))
}

fn pod_ready(world: &mut World) -> Status {
    world.agent(0).check(&World::first_id(), "pod-ready").unwrap().result.status
}

fn balancer_status(world: &mut World) -> Status {
    let node = world.nodes.get_mut(BALANCERS).unwrap();
    node.check(&balancer_id(&key(), BALANCER), "healthiest-pod").unwrap().result.status
}

fn forbid_services(world: &mut World) {
    let refusal = Change::Forbidden { namespace: None, why: "forbidden".into() };
    world.api.changes.push(Update::Service(refusal.into()));
}
