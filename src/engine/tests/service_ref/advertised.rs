//! Checks with `target: Advertised`.

use super::*;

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
