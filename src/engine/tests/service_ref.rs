//! Registrations that name a Service: its selector, its node ports and its load balancer.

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

#[test]
fn the_service_gives_the_selector_and_the_port_and_its_changes_are_followed() {
    for (mode, before, after) in [
        ("Pod", "127.0.1.1:8080", "127.0.1.1:9090"),
        ("NodePort", "127.0.0.1:31000", "127.0.0.1:31001"),
    ] {
        let mut world = running(by_service(mode));
        assert_eq!(on_agent(&mut world), [before; 2]);

        let ports = vec![ServicePort { target: Port::Number(9090), ..port("web", 80, 31001) }];
        world.api.put_service(KubeService { ports, ..service() });
        world.wait(0.0);
        assert_eq!(on_agent(&mut world), [after; 2]);

        let selector = registration(json!({"selector": {"matchLabels": {"app": "db"}}})).selector;
        world.api.put_service(KubeService { selector, ..service() });
        world.wait(0.0);
        assert_eq!(on_agent(&mut world), [""; 0]);
    }
}

#[test]
fn a_port_is_chosen_by_name_or_by_number_and_one_that_is_added_takes_nothing_away() {
    let mut world = running(by_service("NodePort"));
    let ports = vec![port("web", 80, 31000), port("admin", 81, 31001)];
    world.api.put_service(KubeService { ports, ..service() });
    pass(&mut world, 15);
    assert_eq!(on_agent(&mut world), ["127.0.0.1:31000"; 2]);
    assert_eq!(ready_reason(&world), "PortNotFound");

    for (port, expected) in [(json!("admin"), "127.0.0.1:31001"), (json!(80), "127.0.0.1:31000")] {
        let reference = json!({"serviceRef": {"name": "web", "port": port}});
        world.api.apply_registration(registration(with(by_service("NodePort"), &reference)));
        pass(&mut world, 3);
        assert_eq!(on_agent(&mut world), [expected; 2]);
        assert_eq!(ready_reason(&world), "Registered");
    }
}

#[test]
fn a_service_that_goes_takes_only_the_addresses_that_it_gave() {
    let losses: [(fn(&mut World), _); 3] = [
        (|world| world.api.drop_service(&key()), "ServiceNotFound"),
        (
            |world| world.api.put_service(KubeService { selector: None, ..service() }),
            "ServiceNotFound",
        ),
        (
            |world| {
                let ports = vec![port("admin", 81, 31001)];
                world.api.put_service(KubeService { ports, ..service() });
            },
            "PortNotFound",
        ),
    ];
    for (mode, all, left) in
        [("Pod", 2, 2), ("Host", 2, 2), ("NodePort", 2, 0), ("LoadBalancer", 1, 0)]
    {
        for (lose, reason) in losses {
            for is_unseen in [false, true] {
                let reference = json!({"serviceRef": {"name": "web", "port": "web"}});
                let mut world = running(with(by_service(mode), &reference));
                let count = |world: &mut World| on_agent(world).len() + balancers(world).len();
                if is_unseen {
                    world.resign();
                }
                lose(&mut world);
                if is_unseen {
                    world.change_leader();
                }
                pass(&mut world, 25);
                let case = format!("{mode} {reason} {is_unseen}");
                assert_eq!((count(&mut world), ready_reason(&world)), (left, reason), "{case}");

                world.api.put_service(service());
                pass(&mut world, 3);
                assert_eq!(
                    (count(&mut world), ready_reason(&world)),
                    (all, "Registered"),
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn a_service_of_the_wrong_type_is_told_which_type_it_needs() {
    for mode in ["NodePort", "LoadBalancer"] {
        let mut world = running(by_service(mode));
        let ports = vec![ServicePort { node_port: None, ..port("web", 80, 0) }];
        world.api.put_service(KubeService { kind: ServiceType::ClusterIp, ports, ..service() });
        pass(&mut world, 3);
        assert_eq!((on_agent(&mut world), balancers(&world)), (vec![], vec![]));
        let ready = &world.api.registration().status.conditions[0];
        assert!(ready.message.ends_with(&format!("type: {mode}")), "{ready:?}");
    }
}

#[test]
fn without_the_right_to_services_instances_stay_whoever_leads() {
    for (mode, all) in [("Pod", 2), ("NodePort", 2), ("LoadBalancer", 1)] {
        let mut world = running(by_service(mode));
        forbid_services(&mut world);
        for _ in 0..2 {
            pass(&mut world, 25);
            assert_eq!(on_agent(&mut world).len() + balancers(&world).len(), all, "{mode}");
            assert_eq!(ready_reason(&world), "ServicesForbidden");
            assert!(is_open(&world, "web-1"), "{mode}");
            world.change_leader();
        }
    }
}

#[test]
fn a_dead_pod_still_leaves_while_its_service_is_missing() {
    let mut world = running(by_service("Pod"));
    world.api.drop_service(&key());
    world.change_leader();
    pass(&mut world, 2);
    world.api.drop_pod(&pod("web-1").key);
    world.wait(0.0);
    assert_eq!(on_agent(&mut world).len(), 1);
}

#[test]
fn a_missing_service_holds_the_gate_of_no_other_pod() {
    let mut world = running(by_service("Pod"));
    let mut other = registration(json!({"selector": {"matchLabels": {"app": "db"}}}));
    (other.meta.key, other.meta.uid) = (Key::new("shop", "db"), "uid-db".into());
    world.api.apply_registration(other);
    world.api.drop_service(&key());
    world.api.put_pod(Pod { labels: Pairs::from_iter([("app", "db")]), ..gated("db-1") });
    world.api.put_pod(gated("web-3"));
    pass(&mut world, 5);
    assert_eq!([is_open(&world, "db-1"), is_open(&world, "web-3")], [true, false]);
    assert_eq!(world.api.registration().status.matched_pods, 2);
}

#[test]
fn a_service_that_the_cache_has_yet_to_see_costs_no_instance() {
    for (mode, all) in [("NodePort", 2), ("LoadBalancer", 1)] {
        let mut world = running(by_service(mode));
        world.resign();
        world.api.drop_service(&key());
        world.wait(0.0);
        stall_watches(&mut world);
        world.api.put_service(service());
        world.change_leader();
        world.wait(20.0);
        assert_eq!(on_agent(&mut world).len() + balancers(&world).len(), all, "{mode}");
    }
}

#[test]
fn a_node_port_passes_only_once_its_pod_is_ready_and_kube_proxy_has_had_time() {
    for fields in [by_service("NodePort"), typed_node_port()] {
        let mut world = starting(fields.clone(), [gated("web-1")]);
        report(&mut world, "web-1", Passing);
        world.wait(5.0);
        assert_eq!((is_open(&world, "web-1"), pod_ready(&mut world)), (true, Critical), "{fields}");

        world.api.edit_pod("web-1", |pod| pod.ready = true);
        world.wait(1.9);
        assert_eq!(pod_ready(&mut world), Critical, "{fields}");
        world.wait(0.2);
        assert_eq!(pod_ready(&mut world), Passing, "{fields}");

        world.change_leader();
        world.wait(0.0);
        assert_eq!(pod_ready(&mut world), Passing, "{fields}");
    }
}

#[test]
fn the_pods_own_host_port_does_not_wait_for_kube_proxy() {
    let fields = with(typed_node_port(), &json!({"advertisedPort": 30080}));
    assert_eq!(pod_ready(&mut starting(fields, [gated("web-1")])), Passing);
}

#[test]
fn a_failing_pod_leaves_its_node_port_unless_the_port_is_typed_in_and_the_gate_stays_open() {
    let always = json!({"readinessGate": {"mode": "Always"}});
    for (fields, stays) in [
        (by_service("NodePort"), false),
        (by_service("LoadBalancer"), false),
        (with(typed_node_port(), &always), false),
        (typed_node_port(), true),
    ] {
        let mut world = running(fields.clone());
        assert_eq!(problem_reasons(&world).contains(&"TrafficNotGated"), stays, "{fields}");
        report(&mut world, "web-1", Critical);
        pass(&mut world, 2);
        assert_eq!([is_open(&world, "web-1"), is_open(&world, "web-2")], [stays, true], "{fields}");
        report(&mut world, "web-1", Passing);
        pass(&mut world, 6);
        assert_eq!(world.api.registration().status.passing, 2, "{fields}");
    }
}

#[test]
fn status_names_the_setting_that_keeps_traffic_from_a_failing_pod() {
    let unmirrored = json!({"mirrorReadiness": false, "checks": []});
    for (fields, pod, serves_unready, words) in [
        (by_service("NodePort"), pod("web-1"), false, "add readinessGates"),
        (by_service("LoadBalancer"), pod("web-1"), false, "add readinessGates"),
        (typed_node_port(), pod("web-1"), false, "add readinessGates"),
        (typed_node_port(), gated("web-1"), false, "readinessGate.mode: Always"),
        (with(typed_node_port(), &unmirrored), pod("web-1"), false, "mirrorReadiness: true"),
        (by_service("NodePort"), gated("web-1"), true, "publishNotReadyAddresses"),
    ] {
        let mut world = starting(fields, [pod]);
        world.api.put_service(KubeService { serves_unready, ..service() });
        pass(&mut world, 3);
        let problems = &world.api.registration().status.problems;
        assert!(problems.iter().any(|it| it.message.contains(words)), "{words}: {problems:?}");
    }
    for mode in ["NodePort", "LoadBalancer"] {
        let mut world = starting(with(by_service(mode), &json!({"checks": []})), [pod("web-1")]);
        pass(&mut world, 3);
        assert_eq!(problem_reasons(&world), [""; 0], "{mode}");
    }
}

#[test]
fn our_own_gate_gets_no_pod_restarted_through_pod_ready() {
    for mode in ["NodePort", "LoadBalancer"] {
        let mut world = running(by_service(mode));
        world.api.put_policy(policy("web", json!({"limit": 1, "checks": ["pod-ready"]})));
        report(&mut world, "web-1", Critical);
        pass(&mut world, 40);
        assert!(!world.api.pods[&pod("web-1").key].ready);
        report(&mut world, "web-1", Passing);
        pass(&mut world, 40);
        assert_eq!(world.api.removed, [], "{mode}");

        world.api.edit_pod("web-1", |pod| pod.gate.as_mut().unwrap().rest_is_ready = false);
        pass(&mut world, 40);
        assert_eq!(world.api.removed.len(), 1, "{mode}");
    }
}

#[test]
fn a_balancer_has_one_instance_for_each_address_and_the_pods_have_none_in_consul() {
    for cluster in ["default", "catalog"] {
        let fields = json!({"cluster": cluster, "tags": ["${pod.name}"], "meta": {"team": "a"}});
        let mut world = running(with(by_service("LoadBalancer"), &fields));
        assert!(world.agent(0).services.is_empty() && world.agent(3).services.is_empty());
        let instance = &world.nodes[BALANCERS].services[&balancer_id(&key(), BALANCER)];
        assert_eq!(json!([instance.name, instance.tags]), json!(["web", ["web-1"]]));
        let meta =
            ["team", "proconsul-load-balancer", "proconsul-pod"].map(|it| instance.meta.get(it));
        assert_eq!(meta, [Some("a"), Some("web"), None]);

        for (addresses, reason) in [
            (&[BALANCER, "localhost"][..], "Registered"),
            (&["localhost"], "Registered"),
            (&[], "AddressNotFound"),
        ] {
            let balancer_addresses = addresses.iter().map(|&it| it.into()).collect();
            world.api.put_service(KubeService { balancer_addresses, ..service() });
            pass(&mut world, 3);
            let expected: Vec<_> = addresses.iter().map(|it| format!("{it}:80")).collect();
            assert_eq!((balancers(&world), ready_reason(&world)), (expected, reason));
            // A cloud may give an address only to a balancer that has a Ready pod.
            assert!(is_open(&world, "web-1"));
        }
    }
}

#[test]
fn a_balancer_is_as_healthy_as_its_healthiest_pod_and_stays_when_it_has_none() {
    let checks =
        json!([{"name": "up", "onUpdate": "IgnoreWarnings", "script": {"command": ["up"]}}]);
    let mut world = running(with(by_service("LoadBalancer"), &json!({"checks": checks})));
    for (name, status, expected) in [
        ("web-1", Critical, Passing),
        ("web-2", Warning, Warning),
        ("web-2", Critical, Critical),
        ("web-1", Passing, Passing),
    ] {
        report(&mut world, name, status);
        pass(&mut world, 5);
        assert_eq!(balancer_status(&mut world), expected, "{name} {status}");
    }
    for name in ["web-1", "web-2"] {
        world.api.drop_pod(&pod(name).key);
    }
    world.wait(0.0);
    for _ in 0..2 {
        assert_eq!(balancer_status(&mut world), Critical);
        world.change_leader();
        pass(&mut world, 25);
    }
}

#[test]
fn a_balancer_does_not_pass_before_a_pod_is_ready() {
    let mut world = starting(by_service("LoadBalancer"), [gated("web-1")]);
    report(&mut world, "web-1", Passing);
    world.wait(5.0);
    assert_eq!(balancer_status(&mut world), Critical);
    pass(&mut world, 3);
    assert_eq!(balancer_status(&mut world), Passing);
}

#[test]
fn a_new_leader_writes_nothing_to_a_balancer_until_its_checks_say_otherwise() {
    for make in [gated, pod] {
        let mut world = starting(by_service("LoadBalancer"), ["web-1", "web-2"].map(make));
        report(&mut world, "web-2", Passing);
        pass(&mut world, 6);
        assert_eq!(balancer_status(&mut world), Passing);

        world.writes.clear();
        world.change_leader();
        pass(&mut world, 15);
        report(&mut world, "web-1", Critical);
        pass(&mut world, 15);
        world.writes.retain(|(_, registry, ..)| registry.node.is_some());
        assert!(world.writes.is_empty(), "{:?}", world.writes);

        report(&mut world, "web-2", Critical);
        pass(&mut world, 1);
        assert_eq!(balancer_status(&mut world), Critical);
    }
}

#[test]
fn a_new_leader_turns_a_balancer_critical_if_its_pods_went_unseen() {
    let mut world = running(by_service("LoadBalancer"));
    world.resign();
    for name in ["web-1", "web-2"] {
        world.api.drop_pod(&pod(name).key);
    }
    world.change_leader();
    pass(&mut world, 2);
    assert_eq!(balancer_status(&mut world), Critical);
}

#[test]
fn a_balancer_that_cannot_be_built_stands_while_it_has_pods_and_no_longer() {
    fn edit(world: &mut World, mistake: &Value) {
        world.api.apply_registration(registration(with(by_service("LoadBalancer"), mistake)));
    }
    let mistakes: [fn(&mut World); 4] = [
        forbid_services,
        |world| edit(world, &json!({"tags": ["${pod.labels.missing}"]})),
        |world| edit(world, &json!({"cluster": "unknown"})),
        |world| {
            let ports = vec![port("web", 80, 31000), port("admin", 81, 31001)];
            world.api.put_service(KubeService { ports, ..service() });
        },
    ];
    for (number, mistake) in mistakes.into_iter().enumerate() {
        for is_new_leader in [false, true] {
            let mut world = running(by_service("LoadBalancer"));
            mistake(&mut world);
            if is_new_leader {
                world.change_leader();
            }
            pass(&mut world, 25);
            assert_eq!(balancer_status(&mut world), Passing, "{number} {is_new_leader}");
            for name in ["web-1", "web-2"] {
                world.api.drop_pod(&pod(name).key);
            }
            pass(&mut world, 1);
            assert_eq!(balancer_status(&mut world), Critical, "{number} {is_new_leader}");
        }
    }
}

#[test]
fn a_restart_takes_the_pod_off_its_node_port_or_its_balancer_first() {
    for mode in ["NodePort", "LoadBalancer"] {
        let checks = json!([{"name": "up", "onUpdate": "Ignore", "script": {"command": ["up"]}}]);
        let mut world = running(with(by_service(mode), &json!({"checks": checks})));
        world.api.put_policy(policy("web", json!({"limit": 1, "shutdownDelay": "0s"})));
        pass(&mut world, 2);
        // The pod stays until the watch shows its gate shut.
        world.watches_stalled_until = world.now + Duration::from_secs(10);
        report(&mut world, "web-1", Critical);
        world.wait(5.0);
        assert_eq!((is_open(&world, "web-1"), world.api.removed.len()), (false, 0), "{mode}");
        pass(&mut world, 10);
        assert_eq!(world.api.removed.len(), 1, "{mode}");
    }
}

#[test]
fn a_balancer_that_is_lost_from_consul_comes_back_and_one_that_is_refused_is_named() {
    let mut world = running(by_service("LoadBalancer"));
    let node = world.nodes.get_mut(BALANCERS).unwrap();
    node.restart(false);
    node.refusal = Some(Reason::ConsulForbidden);
    pass(&mut world, 15);
    assert_eq!(ready_reason(&world), "ConsulForbidden");
    world.nodes.get_mut(BALANCERS).unwrap().refusal = None;
    pass(&mut world, 60);
    assert_eq!((balancer_status(&mut world), ready_reason(&world)), (Passing, "Registered"));
}

#[test]
fn other_pods_do_not_keep_a_balancer_passing_once_services_are_forbidden() {
    let mut world = running(by_service("LoadBalancer"));
    world.api.put_pod(Pod { labels: Pairs::default(), ..pod("unrelated") });
    forbid_services(&mut world);
    for name in ["web-1", "web-2"] {
        world.api.drop_pod(&pod(name).key);
    }
    pass(&mut world, 2);
    assert_eq!(balancer_status(&mut world), Critical);
}

#[test]
fn a_balancer_with_no_pods_that_cannot_be_turned_critical_is_told() {
    let mut world = running(by_service("LoadBalancer"));
    world.nodes.get_mut(BALANCERS).unwrap().is_down = true;
    for name in ["web-1", "web-2"] {
        world.api.drop_pod(&pod(name).key);
    }
    pass(&mut world, 5);
    assert_eq!(ready_reason(&world), "ConsulUnreachable");
}

#[test]
fn the_finalizer_waits_for_a_balancers_instance_whoever_leads() {
    for is_new_leader in [false, true] {
        let mut world = running(by_service("LoadBalancer"));
        world.nodes.get_mut(BALANCERS).unwrap().is_down = true;
        if is_new_leader {
            world.resign();
        }
        let mut deleted = world.api.registration().clone();
        deleted.meta.deleting = true;
        world.api.put_registration(deleted);
        if is_new_leader {
            world.change_leader();
        }
        world.wait(20.0);
        assert_eq!(world.api.registrations.len(), 1, "{is_new_leader}");
        world.nodes.get_mut(BALANCERS).unwrap().is_down = false;
        world.wait(20.0);
        assert_eq!((world.api.registrations.len(), balancers(&world)), (0, vec![]));
    }
}

#[test]
fn a_change_to_or_from_a_balancer_leaves_nothing_behind() {
    let mut world = running(by_service("NodePort"));
    for (mode, expected) in [("LoadBalancer", (0, 1)), ("NodePort", (2, 0))] {
        world.api.apply_registration(registration(by_service(mode)));
        pass(&mut world, 1);
        for name in ["web-1", "web-2"] {
            assert!(is_open(&world, name), "{mode}");
            report(&mut world, name, Passing);
        }
        pass(&mut world, 25);
        assert_eq!((on_agent(&mut world).len(), balancers(&world).len()), expected, "{mode}");
    }
}

fn advertised(more: &Value) -> Value {
    let checks = json!([{"name": "up", "http": {}, "target": "Advertised"}]);
    with(json!({"address": BALANCER, "advertisedPort": 80, "checks": checks}), more)
}

/// Has a new leader let this namespace probe the balancer on port 80.
fn allow(world: &mut World, namespace: &str) {
    let advertised_checks = vec![ProbeAllowance {
        namespaces: vec![WildMatch::new(namespace)],
        addresses: vec![format!("{BALANCER}/32").parse().unwrap()],
        ports: vec![80..=80],
    }];
    world.settings = Arc::new(Settings { advertised_checks, ..Settings::clone(&world.settings) });
    world.change_leader();
}

#[test]
fn the_advertised_address_is_probed_only_if_the_allow_list_has_all_of_it() {
    for (namespace, fields, reason) in [
        ("sh*", json!({}), "Registered"),
        ("bank", json!({}), "TargetNotAllowed"),
        ("shop", json!({"advertisedPort": 81}), "TargetNotAllowed"),
        ("shop", json!({"address": "127.0.2.2"}), "TargetNotAllowed"),
        ("shop", json!({"address": "localhost"}), "TargetNotAllowed"),
    ] {
        let fields = with(fields, &json!({"cluster": "catalog"}));
        let mut world = starting(advertised(&fields), [pod("web-1")]);
        assert_eq!((ready_reason(&world), world.runners.len()), ("TargetNotAllowed", 0));
        allow(&mut world, namespace);
        pass(&mut world, 3);
        assert_eq!(ready_reason(&world), reason, "{namespace} {fields}");
        assert_eq!(world.runners.len(), usize::from(reason == "Registered"));
    }
}

#[test]
fn the_gate_does_not_wait_for_the_advertised_address_but_the_balancer_does() {
    let checks = json!({"checks": [{"name": "up", "tcp": {}, "target": "Advertised"}]});
    let mut world = starting(with(by_service("LoadBalancer"), &checks), [gated("web-1")]);
    allow(&mut world, "shop");
    pass(&mut world, 1);
    for status in [Critical, Passing] {
        report(&mut world, "web-1", status);
        pass(&mut world, 5);
        assert_eq!((is_open(&world, "web-1"), balancer_status(&mut world)), (true, status));
    }
}

#[test]
fn a_failure_at_the_advertised_address_restarts_a_pod_only_if_it_fails_at_its_own() {
    let unknown = Err(Reason::ProbeFailed.because("forbidden"));
    for cluster in ["default", "catalog"] {
        for (result, asks) in [(broken(), true), (no_answer(), true), (broken(), false)] {
            let fields = advertised(&json!({"cluster": cluster}));
            let mut fleet = Fleet::new(2, fields, json!({"secondOpinion": asks}));
            allow(&mut fleet.world, "shop");
            fleet.run(60);
            fleet.make_sick(1, &result);
            let (uid, case) = (fleet.uids().remove(0), format!("{cluster} {result:?} {asks}"));
            for opinion in [Ok(Opinion::Passes), unknown.clone()] {
                fleet.world.opinions.insert(uid.clone(), opinion);
                fleet.run(90);
                let outcome = (fleet.world.api.removed.len(), throttled_reason(&fleet.world));
                assert_eq!(outcome, (0, "ProbeBlocked"), "{case}");
            }
            fleet.world.opinions.clear();
            fleet.run(25);
            assert_eq!(fleet.world.api.removed.len(), 1, "{case}");
        }
    }
}

#[test]
fn a_pod_that_refuses_at_its_own_address_waits_for_a_kubelet_that_probes_that_port() {
    for (port, removed) in [(8080, 0), (8081, 1)] {
        let mut fleet = Fleet::new(2, advertised(&json!({})), json!({}));
        allow(&mut fleet.world, "shop");
        fleet.world.api.edit_pod("web-01", |pod| pod.containers[0].readiness_port = Some(port));
        fleet.run(60);
        fleet.make_sick(1, &broken());
        fleet.world.opinions.insert(fleet.uids().remove(0), Ok(Opinion::Refuses));
        fleet.run(90);
        assert_eq!(fleet.world.api.removed.len(), removed, "{port}");
        if removed == 0 {
            assert_eq!(throttled_reason(&fleet.world), "ProbeBlocked");
            fleet.world.api.edit_pod("web-01", |pod| pod.containers[0].ready = false);
            fleet.run(3);
            assert_eq!(fleet.world.api.removed.len(), 1);
        }
    }
}
