//! What an uninstall leaves, with a purge and without one.

use crate::{release::*, support::*};

#[test]
fn the_purge_logs_in_as_the_controller_did_and_outlives_a_watched_namespace() {
    let (ns, pki) = (Namespace::new("purged"), Pki::generate());
    let consul = ConsulPod::start_secured(&ns, &pki);
    let mut app = App::with_consul(ns, Consul::Single(consul.agent.clone()));
    let mut doomed = App::new("doomed");
    let release = Release::serving([&mut app, &mut doomed]);
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    Object::at("Namespace", None, &release.ns.name).patch(&json!({"metadata": {"labels": labels}}));
    let controllers = AuthMethod::for_controllers(&consul, &release.ns, Mode::Agent);
    let workloads = AuthMethod::for_workloads(&consul, &app.ns);
    let tls =
        json!({"ca.crt": pki.ca, "tls.crt": pki.client.certificate, "tls.key": pki.client.key});
    release.ns.create(&json!({"kind": "Secret", "metadata": {"name": "tls"}, "stringData": tls}));
    release.install(&json!({
        "replicaCount": 1,
        "purgeOnUninstall": true,
        "ownerId": null,
        "extraArgs": ["--consul-tls-server-name", Pki::SERVER_NAME, "--owner-id=by-flag"],
        "clusters": {"default": {
            "address": format!("https://{}:8501", consul.pod.ip),
            "tlsSecret": "tls",
            "authMethod": AuthMethod::CONTROLLERS,
            "workloadAuthMethod": AuthMethod::WORKLOADS,
        }},
    }));
    doomed.ns.delete();
    app.ns.create_account(app.service());
    let pods = [app.run("web", &json!({"serviceAccountName": app.service()}))];
    app.register(&json!({}));
    app.await_passing(&pods, &["pod-ready"]);
    let secret = release.ns.object("Secret", "proconsul-tokens");
    let stored = || secret.get()["data"].as_object().map_or(0, serde_json::Map::len);
    await_eq("the stored tokens", stored, &2);

    let printed = release.uninstall();

    assert!(!printed.contains("ConfigMap"), "{printed}");
    assert_purged(&app);
    assert_eq!((controllers.tokens(), workloads.tokens(), stored()), (vec![], vec![], 0));
}

#[test]
fn a_plain_uninstall_names_a_notice_whose_command_removes_what_is_left() {
    let mut app = App::new("notice");
    let release = Release::serving([&mut app]);
    let address = "http://${node.ip}:8500";
    // This gives the controller a configuration file, which the command needs too.
    let clusters = json!({"default": {"allow": [{"namespaces": "*", "services": "*"}]}});
    release
        .install(&json!({"replicaCount": 1, "consul": {"address": address}, "clusters": clusters}));
    let pods = [app.run("web", &json!({}))];
    app.register(&json!({}));
    app.await_passing(&pods, &["pod-ready"]);
    // A leader that still has its rights releases the Lease, so the purge need not wait for it.
    release.scale(0);

    let printed = release.uninstall();

    let name = printed.lines().find_map(|line| line.strip_prefix("[ConfigMap] ")).expect(&printed);
    let notice = release.ns.object("ConfigMap", name);
    let readme = notice.get()["data"]["README"].take();
    let is_command = |line: &&str| line.starts_with("  proconsul") || line.starts_with("  kubectl");
    let commands: Vec<_> = text(&readme).lines().filter(is_command).collect();
    let folder = tempfile::TempDir::new().unwrap();
    let (folder, commands) = (folder.path().display(), commands.join("\n"));
    let script = format!("cd '{folder}'\nproconsul() {{ \"$0\" \"$@\"; }}\n{commands}");
    tools::run("sh", &["-ec", &script, env!("CARGO_BIN_EXE_proconsul")], "");

    assert_purged(&app);
    assert_eq!(notice.get(), Value::Null);
}

#[test]
fn a_plain_uninstall_leaves_consul_alone_and_a_purge_finds_every_agent_without_kubernetes() {
    let mut app = App::new("left");
    let release = Release::serving([&mut app]);
    release.install(&json!({"replicaCount": 1}));
    let pods = app.run_on_every_node("web");
    app.register(&json!({}));
    app.await_passing(&pods, &["pod-ready"]);

    release.uninstall();
    app.await_passing(&pods, &["pod-ready"]);

    let servers = values_for_every_mode()["clusters"]["catalog"]["address"].take();
    let container = json!({
        "name": "purge", "image": tools::variable("PROCONSUL_TEST_IMAGE"), "imagePullPolicy": "IfNotPresent",
        "command": ["proconsul", "purge", "--yes", "--no-kubernetes", "--owner-id", app.owner, "--consul-address", servers],
    });
    let spec = json!({"restartPolicy": "Never", "automountServiceAccountToken": false, "containers": [container]});
    let purge = release.ns.create(&manifests::resource("Pod", "purge", &spec));
    let code = purge.await_object("to end", |pod| {
        pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_i64()
    });

    assert_eq!(code, 0);
    app.await_exactly(&[]);
}
