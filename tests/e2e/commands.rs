//! The commands, which find the release by themselves and ask its leader through port-forward.

use crate::support::*;

#[test]
fn explain_follows_a_pod_through_a_pause_and_past_its_deletion() {
    let app = App::new("explain");
    let [pod] = app.deploy_passing();
    app.watch(&json!({}));
    let (admin, viewer) = (User::administrator(&app.ns), User::viewer(&app.ns));
    let explain = format!("explain {}", pod.name);

    let healthy = admin.await_output(&explain, 0, &["and is passing", "NoPreStop", "NoGate"]);
    assert!(!healthy.contains("exits 0"), "a passing check's output is in no status:\n{healthy}");
    for warning in items(&admin.json(&explain)["warnings"]) {
        tools::run("sh", &["-c", &format!("{} --dry-run=server", text(&warning["command"]))], "");
    }

    viewer.await_output("pause policy web", 1, &["cannot patch"]);
    admin.await_output("pause policy web --for 1h", 0, &["are paused until"]);
    pod.script_exits(2);
    let held = ["is critical", "exits 2", "due for a restart", "Paused"];
    admin.await_output(&explain, 0, &held);
    assert_eq!(admin.json(&explain)["controller"]["state"], "answered");
    admin.await_output("status web", 0, &[&pod.name, &pod.ip, "critical", "held:Paused"]);
    viewer.await_output(&explain, 0, &[&held[..], &["As last recorded"]].concat());

    admin.await_output("resume policy/web", 0, &["are resumed"]);
    pod.object().await_gone();
    admin.await_output(&explain, 0, &["is gone", "CheckRestart web deleted it", "exits 2"]);
    admin.await_output("explain never-was", 1, &["there is no pod never-was"]);
}

#[test]
fn a_typo_in_a_selector_is_named_by_explain_status_and_check() {
    let app = App::new("typo");
    let [pod] = app.deploy_passing();
    let admin = User::administrator(&app.ns);
    admin.await_output("check", 0, &["leads", "may do all that is needed", "default answers"]);
    admin.await_output(
        "check --pre",
        0,
        &["DaemonSet consul/consul-agent", "no ACLs", "consul.mode=agent"],
    );

    app.registration().edit(&json!({"selector": {"matchLabels": {"app": "wbe"}}}));

    let miss = ["wants app=wbe, and the pod has app=web"];
    admin.await_output(&format!("explain {}", pod.name), 0, &[miss[0], "is not in Consul"]);
    admin.await_output("status", 0, &["SelectorMismatch", &pod.name]);
    admin.await_output("check", 1, &["SelectorMismatch", &pod.name]);
}

#[test]
fn test_runs_a_file_with_the_callers_rights_and_stores_nothing() {
    let app = App::new("trial");
    let [pod] = app.deploy();
    let (admin, viewer) = (User::administrator(&app.ns), User::viewer(&app.ns));
    let write = |user: &User, port: u16| {
        let checks = json!([script_check(), http_check(), {"name": "port", "tcp": {"port": port}}]);
        let manifest = manifests::registration("web", &json!({"port": "http", "checks": checks}));
        user.write("web.json", &manifest.to_string());
    };
    write(&admin, 8080);
    admin.await_output("test -f web.json", 0, &["exits 0", "200 OK", "port is passing"]);

    pod.script_exits(1);
    pod.serves("health", false);
    write(&admin, 9);
    admin.await_output(
        "test -f web.json",
        1,
        &["alive is warning", "404 Not Found", "connection refused"],
    );

    let elsewhere = json!({"metadata": {"namespace": "default"}});
    admin.write(
        "other.json",
        &merged(manifests::registration("web", &json!({})), &elsewhere).to_string(),
    );
    admin.await_output("test -f other.json", 1, &["metadata.namespace is default, but -n is"]);

    write(&viewer, 8080);
    let refused = viewer.await_output("test -f web.json", 1, &["pods/exec", "pods/portforward"]);
    assert!(!refused.contains("exits") && !refused.contains("Not Found"), "{refused}");
    assert!(app.ns.list("ServiceRegistration").is_empty());

    let post = json!({"name": "post", "http": {"path": "/health", "method": "POST"}});
    app.ns.create(&manifests::registration("web", &json!({"port": "http", "checks": [post]})));
    admin.await_output("test web", 0, &["post is passing", "this only connected"]);
}
