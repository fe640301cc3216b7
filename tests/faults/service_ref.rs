//! What a `serviceRef` costs the API server, and what its load balancer needs from Consul's ACLs.

use crate::{
    harness::*,
    identity::{run_with_own_account, with_workload_tokens},
    support::*,
};

#[test]
fn services_are_watched_only_while_a_registration_names_one() {
    let rig = Rig::sharing_consul("service-watch");
    let (app, api) = (&rig.app, &rig.links.api);
    let is_for_services = |call: &Call| call.path.contains("/services?");
    let _controller = rig.start();
    let registration = app.register(&json!({}));
    registration.await_ready("NoMatchingPods");
    api.assert_none("Services were read", is_for_services);

    registration.edit(&json!({"selector": null, "serviceRef": {"name": "web"}}));
    registration.await_not_ready("ServiceNotFound");
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 8080}]});
    app.ns.create(&manifests::resource("Service", "web", &spec));
    registration.await_ready("NoMatchingPods");

    registration.edit(&json!({"selector": {"matchLabels": {"app": "web"}}, "serviceRef": null}));
    registration.await_ready("NoMatchingPods");
    let since = Instant::now();
    // Every watch that still runs connects again.
    for _ in 0..2 {
        api.hang_up();
        api.await_calls(1, "/pods?");
    }
    api.assert_none("Services were read", |call| call.at >= since && is_for_services(call));
}

#[test]
fn in_agent_mode_a_load_balancer_needs_the_documented_rule_for_its_node() {
    let (rig, _pki) = Rig::secured("balancer-acl");
    let app = &rig.app;
    let spec =
        json!({"type": "LoadBalancer", "selector": {"app": "web"}, "ports": [{"port": 8080}]});
    let service = app.ns.create(&manifests::resource("Service", "web", &spec));
    service.patch_status(&json!({"loadBalancer": {"ingress": [{"ip": "127.0.2.1"}]}}));
    app.run("web", &json!({}));
    let controller = rig.launch().file_flag("consul-token-file", &rig.documented_token()).start();

    let registration = app.register(
        &json!({"selector": null, "serviceRef": {"name": "web"}, "addressMode": "LoadBalancer"}),
    );

    assert!(registration.await_not_ready("ConsulForbidden").contains("proconsul-balancers-"));
    controller.rewrite("consul-token-file", &rig.consul.documented_balancer_token().secret);
    await_eq("the addresses on offer", || app.offered(), &["127.0.2.1".into()].into());
    registration.await_ready("Registered");
    registration.delete();
    registration.await_gone();
    app.await_exactly(&[]);
}

#[test]
fn a_load_balancer_turns_critical_though_its_pods_account_can_no_longer_log_in() {
    let (rig, _pki) = Rig::secured("balancer-login");
    let app = &rig.app;
    let method = AuthMethod::for_workloads(&rig.consul, &app.ns);
    let spec =
        json!({"type": "LoadBalancer", "selector": {"app": "web"}, "ports": [{"port": 8080}]});
    let service = app.ns.create(&manifests::resource("Service", "web", &spec));
    service.patch_status(&json!({"loadBalancer": {"ingress": [{"ip": "127.0.2.1"}]}}));
    let pod = run_with_own_account(&rig);
    let token = rig.consul.documented_balancer_token();
    let launch = rig.launch().file_flag("consul-token-file", &token.secret);
    let _controller = with_workload_tokens(launch).start();
    app.register(
        &json!({"selector": null, "serviceRef": {"name": "web"}, "addressMode": "LoadBalancer"}),
    );
    await_eq("the addresses on offer", || app.offered(), &["127.0.2.1".into()].into());

    method.delete();
    pod.object().delete();

    await_eq("the addresses on offer", || app.offered(), &[].into());
}
