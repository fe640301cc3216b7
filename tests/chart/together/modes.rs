//! `consul.mode`, and the mode of each further cluster.

use crate::{release::*, support::*};

#[test]
fn catalog_mode_without_a_fixed_address_is_refused_and_names_the_value() {
    let per_node = "http://${node.ip}:8500";
    for (values, words) in [
        (json!({"consul": {"mode": "catalog"}}), "consul.address must be a fixed"),
        (
            json!({"consul": {"mode": "catalog", "address": per_node}}),
            "consul.address must be a fixed",
        ),
        (json!({"clusters": {"default": {"mode": "catalog"}}}), "consul.address must be a fixed"),
        (
            json!({"consul": {"mode": "catalog", "address": "localhost"}, "clusters": {"default": {"address": per_node}}}),
            "clusters.default.address must be a fixed",
        ),
        (
            json!({"clusters": {"east": {"mode": "catalog", "address": per_node}}}),
            "clusters.east.address must be a fixed",
        ),
        (json!({"consul": {"mode": "servers"}}), "catalog"),
        (json!({"clusters": {"east": {"mode": "servers", "address": "localhost"}}}), "catalog"),
    ] {
        let complaint = render(&values).expect_err(&values.to_string());
        assert!(complaint.contains(words), "{values}: {complaint}");
    }
    for values in [
        json!({"consul": {"mode": "catalog"}, "clusters": {"default": {"address": "localhost"}}}),
        json!({"consul": {"mode": "catalog"}, "clusters": {"default": {"mode": "agent"}}}),
        json!({"clusters": {"retired": {"mode": "none"}}}),
    ] {
        render(&values).unwrap();
    }
}

#[test]
fn the_whole_job_works_with_no_consul_and_a_registration_that_needs_one_says_so() {
    let mut app = App::in_mode("none", Mode::Kubernetes);
    let release = Release::serving([&mut app]);
    let clusters = json!({"retired": {"mode": "none"}});
    release.install(&json!({"replicaCount": 1, "consul": {"mode": "none"}, "clusters": clusters}));

    assert_does_the_whole_job(&app);

    for cluster in ["default", "retired"] {
        app.registration().edit(&json!({"provider": "Consul", "cluster": cluster}));
        assert!(app.registration().await_not_ready("ConsulDisabled").contains(cluster));
    }
    unregister(&app);
}

#[test]
fn a_change_of_mode_in_either_direction_leaves_nothing_behind_and_no_moment_without_an_instance() {
    let mut app = App::new("switch");
    let release = Release::serving([&mut app]);
    let agents = json!({"mode": "agent", "address": "http://${node.ip}:8500"});
    let servers = values_for_every_mode()["clusters"]["catalog"].take();
    release.install(&json!({"replicaCount": 1, "consul": agents}));
    let pods = app.run_on_every_node("web");
    app.register_checks(&[script_check(), http_check()]);

    for (mode, new, old) in [(Mode::Catalog, &servers, &agents), (Mode::Agent, &agents, &servers)] {
        app.mode = mode;
        without_a_blip(&[(&app, &pods)], || {
            release.upgrade(&json!({"replicaCount": 1, "consul": new, "clusters": {"old": old}}));
            app.await_passing(&pods, &["alive", "page", "pod-ready"]);
            app.registration().await_ready("Registered");
            app.assert_spared(&pods[0]);
        });
        let expected = if mode == Mode::Catalog { pods.len() } else { 0 };
        let nodes = || app.consul.agents()[0].synthetic_nodes(&app.owner).len();
        await_eq("the number of synthetic nodes", nodes, &expected);
    }
    unregister(&app);
}
