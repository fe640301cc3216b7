//! Each fault shows in `kubectl get`, raises an Event, and fires an alert in a real Prometheus.

use http::Method;

use crate::{harness::*, support::*};

#[track_caller]
fn await_column(ns: &Namespace, resource: &str, word: &str) {
    let table = || tools::run("kubectl", &["get", resource, "--namespace", &ns.name], "");
    await_that(&format!("kubectl get {resource} to show {word}"), table, |it| it.contains(word));
}

/// The chart's own roles for the rig's namespace, which the controller then acts under.
struct Roles(Vec<Temporary>);

impl Roles {
    fn grant(&mut self, rig: &Rig, rbac: &Value, without: &str) {
        let ns = &rig.app.ns.name;
        let values = json!({"fullnameOverride": "proconsul", "namespaces": [ns], "rbac": rbac});
        let template = ["template", "charts/proconsul", "--show-only=templates/rbac.yaml"];
        let arguments = [&template[..], &["--namespace", ns, "--values=-"]].concat();
        for mut role in tools::documents(&tools::run("helm", &arguments, &values.to_string())) {
            if let Some(rules) = role.get_mut("rules").and_then(Value::as_array_mut) {
                rules.retain(|rule| rule["resources"] != json!([without]));
            }
            let (kind, namespace) = (text(&role["kind"]), role["metadata"]["namespace"].as_str());
            let object = Object::at(kind, namespace, text(&role["metadata"]["name"]));
            if object.get().is_null() {
                self.0.push(Temporary(Object::create(namespace, &role)));
            } else {
                api::send(Method::PUT, &object.path, &role).unwrap();
            }
        }
        rig.links.api.act_as(&format!("system:serviceaccount:{ns}:proconsul"));
    }
}

#[test]
fn prometheus_loads_the_rule_file_as_it_is_and_can_evaluate_every_rule() {
    let prometheus = Prometheus::with_shipped_rules();

    await_that(
        "every rule to be evaluated",
        || prometheus.get("rules")["groups"][0]["rules"].take(),
        |rules| !items(rules).is_empty() && items(rules).iter().all(|it| it["health"] == "ok"),
    );
}

#[test]
fn missing_rights_a_typo_a_dead_agent_an_unwatched_namespace_and_a_restart_all_fire() {
    let (rig, mut roles) = (Rig::new("alerts"), Roles(Vec::new()));
    let (ns, elsewhere) = (&rig.app.ns, Namespace::new("unwatched"));
    let ignored = elsewhere.create(&manifests::registration("web", &json!({})));
    roles.grant(&rig, &json!({"scripts": false, "restarts": false}), "pods/status");
    let controller =
        rig.launch().flag("report-unwatched", "true").flag("metrics-by-service", "10").start();
    let prometheus = Prometheus::scraping(controller.address());
    let await_fault = |resource: &str, kind: &str, reason: &str| {
        await_column(ns, resource, reason);
        await_that(reason, || ns.warnings(reason, kind, "web"), |notes| !notes.is_empty());
        let labels = json!({"reason": reason, "namespace": ns.name, "registration": "web"});
        prometheus.await_alert("ProconsulServiceProblem", &labels);
    };
    let await_degraded = |resource: &str, kind: &str, reason: &str| {
        await_fault(resource, kind, reason);
        prometheus.await_alert("ProconsulResourcesDegraded", &json!({"reason": reason}));
    };

    // The rights show as missing before there is a pod to use them on.
    let registration = rig.app.register_checks(&[script_check(), http_check()]);
    let policy = rig.app.watch(&json!({"action": "Evict", "inPlace": {"attempts": 1}}));
    await_degraded("svcreg", "ServiceRegistration", "ExecForbidden");
    await_degraded("chkrst", "CheckRestart", "EvictForbidden");
    let says = |words: &str| text(&policy.status()["conditions"][2]["message"]).contains(words);
    eventually("the policy to name every right", || {
        (says("rbac.inPlace") && says("pods/portforward"))
            .then_some(())
            .ok_or(policy.status().to_string())
    });
    policy.edit(&json!({"action": "Delete", "inPlace": null, "checks": ["alive"]}));
    await_column(ns, "chkrst", "DeleteForbidden");
    let [pod] = rig.app.deploy_with(&json!({"readinessGates": [{"conditionType": GATE}]}));
    await_column(ns, "svcreg", "GateForbidden");
    ns.await_warnings("ExecForbidden", "Pod", &pod.name, 1);
    registration.await_ready("Registered");

    roles.grant(&rig, &json!({}), "");
    await_column(&elsewhere, "svcreg", "NamespaceNotWatched");
    ignored.await_not_ready("NamespaceNotWatched");
    await_that(
        "an Event",
        || elsewhere.warnings("NamespaceNotWatched", "ServiceRegistration", "web"),
        |it| !it.is_empty(),
    );
    prometheus.await_alert("ProconsulNamespaceNotWatched", &json!({"kind": "ServiceRegistration"}));
    controller.await_metric("proconsul_degraded", 0);

    pod.script_exits(2);
    pod.await_deleted();
    prometheus.await_alert("ProconsulPodsRestarted", &json!({"action": "Delete"}));
    prometheus.await_alert("ProconsulServiceRestarted", &json!({"namespace": ns.name}));
    policy.delete();

    let [_replacement] = rig.app.await_pods();
    registration.await_status(&json!({"matchedPods": 1, "passing": 1}));
    registration.edit(&json!({"selector": {"matchLabels": {"app": "typo"}}}));
    await_degraded("svcreg", "ServiceRegistration", "SelectorMismatch");
    registration.await_ready("NoMatchingPods");
    registration.edit(&json!({"selector": {"matchLabels": {"app": "web"}}}));
    registration.await_status(&json!({"passing": 1}));

    rig.consul.kill();
    await_fault("svcreg", "ServiceRegistration", "ConsulUnreachable");
    registration.await_status(&json!({"registered": 1, "passing": 0}));
    prometheus.await_alert("ProconsulHealthUnknown", &json!({}));
}

#[test]
fn a_namespace_that_is_given_up_is_marked_unless_another_installation_takes_it_over() {
    let (rig, heir) = (Rig::sharing_consul("narrowed"), Rig::sharing_consul("heir"));
    let dropped = Namespace::new("dropped");
    let all = [&rig.app.ns, &heir.app.ns, &dropped];
    let [_, inherited, abandoned] =
        all.map(|ns| ns.create(&manifests::registration("web", &json!({}))));
    let import = dropped.import("db", &json!({}));
    let mut wide = rig.launch().flag("namespaces", &all.map(|ns| &*ns.name).join(",")).start();
    for registration in [&inherited, &abandoned] {
        registration.await_ready("NoMatchingPods");
    }
    wide.stop();
    let _heir = heir.start();
    heir.await_leader_other_than("");
    let before = inherited.status();

    // As under the chart, it cannot see the other installation's Lease.
    let links = Links::to(Consul::shared().agents()[0]);
    links.api.inject(Fault::LeaseListForbidden);
    let _narrow =
        rig.launch_via(&links).flag("report-unwatched", "true").flag("imports", "true").start();

    abandoned.await_not_ready("NamespaceNotWatched");
    import.await_not_ready("NamespaceNotWatched");
    assert_eq!(inherited.status(), before);
    let is_for_heir = |call: &Call| call.is_write() && call.path.contains(&heir.app.ns.name);
    assert_eq!(links.api.calls(is_for_heir).len(), 1, "it asks once, and takes the answer");
}
