//! `addressMode: LoadBalancer`.

use super::*;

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
