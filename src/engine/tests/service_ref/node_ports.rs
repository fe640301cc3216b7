//! Node ports, whether Kubernetes assigns them or the spec has them typed in.

use super::*;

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
