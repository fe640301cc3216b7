//! What the Service gives, and what follows when it changes, goes or cannot be read.

use super::*;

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
