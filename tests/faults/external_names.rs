//! The catalog sync's direction `toK8S`.

use crate::{harness::*, support::*};

const CONFIG: &str = "syncCatalog: {enabled: true, toConsul: false}";
const READER: &str = r#"service_prefix "" { policy = "read" } node_prefix "" { policy = "read" }"#;

/// A Service as consul-k8s makes it.
fn inherited(name: &str) -> Value {
    json!({
        "kind": "Service",
        "metadata": {
            "name": name, "labels": {"consul": "true"},
            "annotations": {"consul.hashicorp.com/service-sync": "false"},
        },
        "spec": {"type": "ExternalName", "externalName": format!("{name}.service.consul")},
    })
}

/// Waits until the namespace has just these Services, each written as `name target`.
#[track_caller]
fn await_services(ns: &Namespace, expected: &[&str]) {
    let line = |it: &Value| {
        format!("{} {}", text(&it["metadata"]["name"]), text(&it["spec"]["externalName"]))
    };
    let lines = || ns.list("Service").iter().map(line).collect::<Vec<_>>();
    await_that(&format!("the Services {expected:?}"), lines, |lines| lines == expected);
}

#[test]
fn each_name_gets_a_service_which_follows_both_sides_and_nothing_comes_back_in_a_loop() {
    let rig = Rig::new("to-k8s");
    let (ns, consul) = (&rig.app.ns, &rig.consul.agent);
    for (node, name, fields) in [
        ("vm-1", "Web", json!({})),
        ("vm-2", "Web", json!({})),
        ("vm-3", "under_score", json!({})),
        ("vm-3", "taken", json!({})),
        ("vm-3", "tagged", json!({"Tags": ["k8s"]})),
        ("vm-3", "pods", json!({"Meta": {"proconsul-owner": "anyone"}})),
    ] {
        consul.put_on_vm(node, name, &fields);
    }
    for name in ["c-taken", "labelled"] {
        ns.create(&merged(
            inherited(name),
            &json!({"metadata": {"annotations": null}, "spec": {"externalName": "mine.service.x"}}),
        ));
    }
    // The sync had no prefix before.
    ns.create(&inherited("web"));
    let config = CONFIG.replace('}', ", k8sPrefix: c-, consulDomain: corp}");
    let controller = rig.launch().file_flag("config", &config).start();
    let [own, taken, web, labelled] = [
        "c-consul consul.service.corp",
        "c-taken mine.service.x",
        "c-web web.service.corp",
        "labelled mine.service.x",
    ];
    await_services(ns, &[own, taken, web, labelled]);
    controller.await_metric(r#"proconsul_external_names{state="skipped"}"#, 2);
    let service = ns.object("Service", "c-web");
    for marks in ["labels", "annotations"] {
        assert_eq!(service.get()["metadata"][marks], inherited("web")["metadata"][marks]);
    }

    service.edit(&json!({"externalName": "edited.example.com"}));
    await_services(ns, &[own, taken, web, labelled]);
    service.delete();
    await_services(ns, &[own, taken, web, labelled]);

    consul.remove_vm("vm-1");
    consul.put_on_vm("vm-4", "pods", &json!({}));
    let pods = "c-pods pods.service.corp";
    await_services(ns, &[own, pods, taken, web, labelled]);
    consul.remove_vm("vm-2");
    await_services(ns, &[own, pods, taken, labelled]);
}

#[test]
fn inherited_services_outlast_a_consul_that_is_down_at_the_start_and_a_token_that_sees_nothing() {
    let (rig, _) = Rig::secured("to-k8s-start");
    let (ns, consul) = (&rig.app.ns, &rig.consul.agent);
    consul.put_on_vm("vm-1", "web", &json!({}));
    let web = ns.create(&inherited("web"));
    ns.create(&inherited("gone"));
    let before = web.get();
    let [blind, reader] =
        [r#"key_prefix "" { policy = "read" }"#, READER].map(|it| rig.consul.token(it));
    rig.consul.kill();

    let launch = rig.launch().file_flag("config", CONFIG);
    let controller = launch.file_flag("consul-token-file", &blind.secret).start();
    let await_log = |words: &str| await_that(words, || controller.log(), |log| log.contains(words));
    await_log("keeping the ExternalName Services as they are");
    controller.await_metric(r#"proconsul_external_names{state="held"}"#, 2);
    rig.consul.revive();
    await_log(r#"the right to read service "web""#);
    rig.links
        .api
        .assert_none("a Service was written", |it| it.is_write() && it.path.contains("/services"));

    controller.rewrite("consul-token-file", &reader.secret);
    // A change of rights wakes no query, so the catalog is changed too.
    let has_consul = || {
        consul.put_on_vm("vm-1", "web", &json!({"Port": fastrand::u16(..)}));
        ns.object("Service", "consul").get().is_object()
    };
    await_eq("a new Service", has_consul, &true);
    await_services(ns, &["consul consul.service.consul", "web web.service.consul"]);
    assert_eq!(web.get(), before);
}

#[test]
fn most_services_are_not_deleted_at_once() {
    let rig = Rig::new("to-k8s-mass");
    let services = ["a", "b", "c"].map(|name| rig.app.ns.create(&inherited(name)));

    let controller = rig.launch().file_flag("config", CONFIG).start();

    controller.await_metric(r#"proconsul_external_names{state="synced"}"#, 1);
    controller.await_metric(r#"proconsul_external_names{state="held"}"#, 3);
    assert!(services.iter().all(|service| service.get().is_object()));
}
