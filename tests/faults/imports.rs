//! `ConsulService`s follow Consul, and keep their endpoints when Consul cannot be believed.

use crate::{harness::*, support::*};

const TOKEN_FILE: &str = "consul-token-file";
const SERVICES: &str = r#"service_prefix "" { policy = "read" }"#;
const NODES: &str = r#"node_prefix "" { policy = "read" }"#;
const BOTH: &[&str] = &["192.0.2.1 80", "192.0.2.2 80"];

fn launch<C>(rig: &Rig<C>) -> Launch {
    rig.launch().flag("imports", "true")
}

fn put_both(consul: &Agent) {
    for n in [1, 2] {
        consul.put_on_vm(&format!("vm-{n}"), "db", &json!({"Address": format!("192.0.2.{n}")}));
    }
}

#[track_caller]
fn assert_slices_untouched_since(rig: &Rig, since: Instant) {
    rig.links.api.assert_none("a slice was written", |call| {
        call.at >= since && call.is_write() && call.path.contains("/endpointslices")
    });
}

#[test]
fn a_service_follows_health_and_its_spec_is_repaired_and_goes_with_its_import() {
    let rig = Rig::new("import");
    let (ns, consul) = (&rig.app.ns, &rig.consul.agent);
    let controller = launch(&rig).start();
    let import = ns.import("db", &json!({}));
    import.await_ready("NoInstances");

    put_both(consul);
    consul.put_on_vm("vm-3", "db", &json!({"Port": 81}));
    consul.put_on_vm("vm-4", "db", &json!({"Address": "db.example.com"}));
    consul.put_on_vm("vm-5", "db", &json!({"Address": "2001:db8::5"}));
    consul.put_on_vm("vm-6", "db", &json!({"Meta": {"proconsul-owner": rig.owner()}}));
    import.await_status(&json!({"service": "db", "instances": 6, "ready": 3}));
    ns.await_endpoints("db", &["192.0.2.1 80", "192.0.2.2 80", "192.0.2.99 81"]);
    import.await_problem("AddressUnusable", "db.example.com");
    import.await_problem("AddressUnusable", "IPv6");
    import.await_problem("OwnInstance", "");
    controller.await_metric("proconsul_imported_endpoints", 3);

    consul.set_health("vm-1", "db", "warning");
    consul.set_health("vm-2", "", "critical");
    consul.remove_vm("vm-3");
    ns.await_endpoints("db", &["192.0.2.1 80"]);
    import.edit(&json!({"onlyPassing": true}));
    import.await_ready("NoHealthyInstances");
    ns.await_endpoints("db", &[]);
    import.edit(&json!({"headless": true, "port": 90}));
    ns.await_endpoints("db", &["2001:db8::5 80"]);

    let service = ns.object("Service", "db");
    service.edit(&json!({"ports": [{"port": 1}]}));
    let shape = |it: Value| json!([it["spec"]["clusterIP"], it["spec"]["ports"][0]["port"]]);
    await_eq("the Service", || shape(service.get()), &json!(["None", 90]));
    for slice in ns.list("EndpointSlice") {
        let slice = ns.object("EndpointSlice", text(&slice["metadata"]["name"]));
        slice.patch(&json!({"metadata": {"labels": null}}));
    }
    ns.await_endpoints("db", &["2001:db8::5 80"]);

    import.delete();
    service.await_gone();
    await_eq("the slices", || ns.list("EndpointSlice").len(), &0);
    controller.await_metric("proconsul_imports", 0);
}

#[test]
fn a_selector_that_is_taken_back_leaves_no_endpoint_behind() {
    let rig = Rig::new("import-selector");
    let (ns, pod) = (&rig.app.ns, rig.app.run("a", &json!({})));
    put_both(&rig.consul.agent);
    let mut first = launch(&rig).start();
    ns.import("db", &json!({})).await_ready("Imported");
    first.stop();
    let service = ns.object("Service", "db");
    service.edit(&json!({"selector": pod.object().get()["metadata"]["labels"]}));
    await_eq("the pod's endpoint", || ns.ready_endpoints("db").len(), &3);
    let labels = ns.list("EndpointSlice").into_iter().map(|it| it["metadata"]["labels"].clone());
    let unmirrored = labels.filter(|it| it["endpointslice.kubernetes.io/skip-mirror"] == "true");
    assert_ne!(unmirrored.count(), 0, "Kubernetes copies this label to what it makes");

    let _second = launch(&rig).start();

    ns.await_endpoints("db", BOTH);
}

#[test]
fn kept_endpoints_follow_an_edit_of_the_protocol() {
    let rig = Rig::new("import-protocol");
    let ns = &rig.app.ns;
    put_both(&rig.consul.agent);
    let _controller = launch(&rig).start();
    let import = ns.import("db", &json!({}));
    import.await_ready("Imported");
    rig.consul.kill();
    import.await_not_ready("ConsulUnreachable");

    import.edit(&json!({"protocol": "UDP"}));

    let ports = json!([{"name": "udp", "port": 80, "protocol": "UDP"}]);
    await_eq("the slice's ports", || ns.list("EndpointSlice")[0]["ports"].clone(), &ports);
    ns.await_endpoints("db", BOTH);
}

#[test]
fn a_service_that_moves_into_pods_is_followed_there_and_to_no_other_address() {
    let rig = Rig::new("import-pods").in_mode(Mode::Catalog);
    let (app, ns, consul) = (&rig.app, &rig.app.ns, &rig.consul.agent);
    consul.put_on_vm("vm-1", app.service(), &json!({}));
    let [first, second] = ["a", "b"].map(|name| app.run(name, &json!({})));
    let mut both = [&first, &second].map(|pod| format!("{} 8080", pod.ip));
    both.sort();
    let both = [&*both[0], &*both[1]];
    let config = "syncCatalog: {enabled: true, toK8S: false}";
    let start = || launch(&rig).file_flag("config", config).start();
    let mut leader = start();
    let import = ns.import("db", &json!({"name": app.service()}));
    ns.await_endpoints("db", &["192.0.2.99 80"]);

    let registration = app.register(&json!({"address": "192.0.2.7"}));
    import.await_problem("OwnInstance", "192.0.2.7:8080 is neither");
    ns.await_endpoints("db", &["192.0.2.99 80"]);
    registration.edit(&json!({"address": null}));
    consul.remove_vm("vm-1");
    ns.await_endpoints("db", &both);

    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 8080}]});
    ns.create(&manifests::resource("Service", "web", &spec));
    ns.import("synced", &json!({"name": format!("web-{}", ns.name)}));
    ns.await_endpoints("synced", &both);
    // The sync is at work, and has passed over the Services of both imports.
    let names = consul.get("catalog/services");
    let names: Vec<_> = names.as_object().unwrap().keys().collect();
    assert_eq!(names, ["consul", app.service(), &format!("web-{}", ns.name)]);

    leader.stop();
    rig.consul.kill();
    let _next = start();
    import.await_not_ready("ConsulUnreachable");
    ns.await_endpoints("db", &both);
    first.object().delete_now();
    for name in ["db", "synced"] {
        ns.await_endpoints(name, &[&format!("{} 8080", second.ip)]);
    }
    import.await_status(&json!({"ready": 1}));
}

#[test]
fn an_instance_that_outlives_its_pod_loses_its_endpoint_with_no_change_in_consul() {
    let rig = Rig::new("import-dead-pod");
    let (ns, pod) = (&rig.app.ns, rig.app.run("a", &json!({})));
    // No registry of the controller has this node, so nothing removes the instance.
    let meta = json!({
        "proconsul-owner": rig.owner(), "proconsul-namespace": ns.name,
        "proconsul-registration": "web", "proconsul-pod": pod.name, "proconsul-pod-uid": pod.uid,
    });
    rig.consul.agent.put_on_vm("vm-1", "db", &json!({"Address": pod.ip, "Meta": meta}));
    let _controller = launch(&rig).start();
    let import = ns.import("db", &json!({}));
    import.await_status(&json!({"ready": 1}));

    pod.object().delete_now();

    assert!(import.await_not_ready("OwnInstance").ends_with("is not running"));
    ns.await_endpoints("db", &[]);
}

#[test]
fn a_foreign_service_and_a_name_that_is_not_allowed_get_no_endpoints() {
    let rig = Rig::new("import-guards");
    let ns = &rig.app.ns;
    put_both(&rig.consul.agent);
    ns.create(&manifests::resource("Service", "taken", &json!({"ports": [{"port": 1}]})));
    let foreign = ns.object("Service", "taken");
    let before = foreign.get();
    let config = "imports: {allow: [{namespaces: 'import-*', services: db}]}";
    let _controller = launch(&rig).file_flag("config", config).start();

    let taken = ns.import("taken", &json!({"name": "db"}));
    taken.await_not_ready("ServiceTaken");
    ns.await_warnings("ServiceTaken", "ConsulService", "taken", 1);
    ns.import("vault", &json!({})).await_not_ready("NameNotAllowed");
    ns.import("far", &json!({"name": "db", "cluster": "far"})).await_not_ready("ClusterNotFound");
    let elsewhere = ns.import("dc", &json!({"name": "db", "datacenter": "dc2"}));
    assert!(elsewhere.await_not_ready("ConsulError").contains("No path to datacenter"));
    assert_eq!((foreign.get(), ns.object("Service", "vault").get()), (before, Value::Null));
    assert_eq!(ns.list("EndpointSlice"), [Value::Null; 0]);

    foreign.delete();
    ns.await_endpoints("taken", BOTH);
    taken.edit(&json!({"name": "vault"}));
    taken.await_not_ready("NameNotAllowed");
    ns.await_endpoints("taken", &[]);

    for (name, spec, words) in [
        ("1db", json!({"port": 1}), "metadata.name also names the Service"),
        ("db", json!({"port": 0}), "spec.port"),
        ("db", json!({"port": 1, "name": "../db"}), "spec.name"),
    ] {
        let refusal = ns.dry_run(None, &manifests::resource("ConsulService", name, &spec));
        assert!(refusal.unwrap_err().message.contains(words), "{spec}");
    }
}

#[test]
fn a_token_that_loses_a_right_takes_no_endpoint_away_even_under_a_new_leader() {
    let (rig, _) = Rig::secured("import-rights");
    let (ns, consul) = (&rig.app.ns, &rig.consul.agent);
    let token = |rules: &[&str]| rig.consul.token(&rules.join("\n")).secret;
    let start = |rules: &[&str]| launch(&rig).file_flag(TOKEN_FILE, &token(rules)).start();
    put_both(consul);
    let mut first = start(&[SERVICES, NODES]);
    let import = ns.import("db", &json!({}));
    import.await_status(&json!({"ready": 2}));
    let since = Instant::now();

    first.rewrite(TOKEN_FILE, &token(&[NODES]));
    let says = |words: &str| text(&import.status()["conditions"][0]["message"]).contains(words);
    // A change of rights wakes no query, so the service is changed too.
    let stir = || {
        consul.put_on_vm(
            "vm-1",
            "db",
            &json!({"Address": "192.0.2.1", "Tags": [fastrand::u32(..).to_string()]}),
        );
    };
    await_eq("the service to be hidden", || (stir(), says(r#"read service "db""#)).1, &true);
    first.stop();

    let second = start(&[SERVICES, NODES, r#"node "vm-2" { policy = "deny" }"#]);
    await_eq("one node to be hidden", || says(r#"read node "vm-2""#), &true);
    assert!(import.await_not_ready("ConsulForbidden").ends_with("endpoints are kept"));
    second.await_metric(r#"proconsul_imports{ready="false"}"#, 1);
    assert_slices_untouched_since(&rig, since);
    consul.set_health("vm-1", "db", "critical");
    ns.await_endpoints("db", &BOTH[1..]);
    consul.set_health("vm-1", "db", "passing");
    ns.await_endpoints("db", BOTH);

    second.rewrite(TOKEN_FILE, &token(&[SERVICES, NODES]));
    import.await_ready("Imported");
    consul.remove_vm("vm-1");
    consul.remove_vm("vm-2");
    import.await_ready("NoInstances");
    ns.await_endpoints("db", &[]);
}

#[test]
fn endpoints_outlast_an_outage_and_a_server_that_has_lost_its_data() {
    let rig = Rig::new("import-outage");
    let (ns, consul) = (&rig.app.ns, &rig.consul.agent);
    let raise_index =
        || (0..30).for_each(|n| consul.put_on_vm("vm-9", "other", &json!({"Port": n})));
    raise_index();
    put_both(consul);
    let _controller = launch(&rig).start();
    let import = ns.import("db", &json!({}));
    import.await_status(&json!({"ready": 2}));
    let since = Instant::now();

    rig.consul.kill();
    import.await_not_ready("ConsulUnreachable");
    rig.consul.wipe();
    rig.consul.revive();
    import.await_not_ready("ConsulStale");
    put_both(consul);
    raise_index();
    raise_index();

    import.await_ready("Imported");
    assert_slices_untouched_since(&rig, since);
    consul.set_health("vm-1", "db", "critical");
    ns.await_endpoints("db", &BOTH[1..]);
}

#[test]
fn a_new_leader_keeps_the_endpoints_while_consul_has_no_leader_and_follows_the_next_one() {
    let (rig, peer) = Rig::with_peer("import-election");
    let (ns, consul) = (&rig.app.ns, &rig.consul.agent);
    put_both(consul);
    let mut first = launch(&rig).start();
    let import = ns.import("db", &json!({}));
    import.await_status(&json!({"ready": 2}));
    first.stop();
    let since = Instant::now();

    peer.kill();
    rig.consul.await_leader(false);
    let _second = launch(&rig).start();
    import.await_not_ready("ConsulError");
    peer.revive();

    import.await_ready("Imported");
    assert_slices_untouched_since(&rig, since);
    consul.set_health("vm-1", "db", "critical");
    ns.await_endpoints("db", &BOTH[1..]);
}

#[test]
fn with_imports_off_the_controller_never_asks_for_their_kind() {
    let rig = Rig::sharing_consul("no-imports");
    let _controller = rig.start();
    rig.await_leader_other_than("");
    rig.links.api.await_calls(2, "/leases");

    rig.links.api.assert_none("it needs the CRD", |call| call.path.contains("/consulservices"));
}
