//! A release's whole life, and what is left of it.

use crate::{release::*, support::*};

const CHECKS: &[&str] = &["alive", "page", "pod-ready"];

/// Shows that Consul holds nothing of the application's, and that no finalizer stands in a deletion's way.
#[track_caller]
fn assert_purged(app: &App) {
    app.await_exactly(&[]);
    assert_eq!(app.consul.agents()[0].synthetic_nodes(&app.owner), [""; 0]);
    app.registration().delete();
    assert_eq!(app.registration().get(), Value::Null);
}

#[test]
fn consul_is_exact_after_an_install_an_upgrade_and_an_uninstall_with_purge() {
    let release = Release::prepare();
    release.install(&values_for_every_mode());
    let apps = guard_in_every_mode("life");
    let changes = json!({"purgeOnUninstall": true, "maxHeldShells": 1, "extraArgs": ["--resync-interval", "5s"]});

    without_a_blip(&apps.each_ref().map(|(app, pods)| (app, &pods[..])), || {
        release.upgrade(&merged(values_for_every_mode(), &changes));
        for (app, pods) in &apps {
            app.assert_spared(&pods[0]);
            app.await_passing(pods, CHECKS);
        }
    });
    let metrics = Metrics::scrape(forward::forward(&release.await_leader(), 8080));
    assert_eq!(metrics.sum("proconsul_max_held_shells"), Some(1.0));

    release.uninstall();

    for (app, [pod]) in &apps {
        assert_purged(app);
        pod.assert_alive();
    }
    let everything = "jobs,configmaps,roles,rolebindings,clusterroles,clusterrolebindings";
    let arguments = ["get", everything, "--namespace", &release.ns.name, "--output=name"];
    let names = tools::run("kubectl", &arguments, "");
    let left: Vec<_> = names.lines().filter(|name| name.contains("/proconsul")).collect();
    assert_eq!(left, [""; 0]);
}

#[test]
fn the_purge_logs_in_as_the_controller_did_and_outlives_a_watched_namespace() {
    let release = Release::prepare();
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    Object::at("Namespace", None, &release.ns.name).patch(&json!({"metadata": {"labels": labels}}));
    let (ns, doomed, pki) = (Namespace::new("purged"), Namespace::new("doomed"), Pki::generate());
    let consul = ConsulPod::start_secured(&ns, &pki);
    let controllers = AuthMethod::for_controllers(&consul, &release.ns, Mode::Agent);
    let workloads = AuthMethod::for_workloads(&consul, &ns);
    let app = App::with_consul(ns, Consul::Single(consul.agent.clone()));
    let tls =
        json!({"ca.crt": pki.ca, "tls.crt": pki.client.certificate, "tls.key": pki.client.key});
    release.ns.create(&json!({"kind": "Secret", "metadata": {"name": "tls"}, "stringData": tls}));
    release.install(&json!({
        "replicaCount": 1,
        "purgeOnUninstall": true,
        "namespaces": [app.ns.name, doomed.name],
        "extraArgs": ["--consul-tls-server-name", Pki::SERVER_NAME, "--owner-id=by-flag"],
        "clusters": {"default": {
            "address": format!("https://{}:8501", consul.pod.ip),
            "tlsSecret": "tls",
            "authMethod": AuthMethod::CONTROLLERS,
            "workloadAuthMethod": AuthMethod::WORKLOADS,
        }},
    }));
    doomed.delete();
    app.ns.create_account(app.service());
    let pods = [app.run("web", &json!({"serviceAccountName": app.service()}))];
    app.register(&json!({}));
    app.await_passing(&pods, &["pod-ready"]);
    let secret = release.ns.object("Secret", "proconsul-tokens");
    let stored = || secret.get()["data"].as_object().map_or(0, serde_json::Map::len);
    await_eq("the stored tokens", stored, &2);

    release.uninstall();

    assert_purged(&app);
    assert_eq!((controllers.tokens(), workloads.tokens(), stored()), (vec![], vec![], 0));
}

#[test]
fn a_plain_uninstall_leaves_consul_alone_and_a_purge_finds_every_agent_without_kubernetes() {
    let release = Release::prepare();
    release.install(&json!({"replicaCount": 1, "ownerId": "gone"}));
    let app = App::new("left");
    let pods = app.run_on_every_node("web");
    app.register(&json!({}));
    app.await_passing(&pods, &["pod-ready"]);

    release.uninstall();
    app.await_passing(&pods, &["pod-ready"]);

    let servers = values_for_every_mode()["clusters"]["catalog"]["address"].take();
    let container = json!({
        "name": "purge", "image": tools::variable("PROCONSUL_TEST_IMAGE"), "imagePullPolicy": "IfNotPresent",
        "command": ["proconsul", "purge", "--yes", "--no-kubernetes", "--owner-id=gone", "--consul-address", servers],
    });
    let spec = json!({"restartPolicy": "Never", "automountServiceAccountToken": false, "containers": [container]});
    let purge = release.ns.create(&manifests::resource("Pod", "purge", &spec));
    let code = purge.await_object("to end", |pod| {
        pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_i64()
    });

    assert_eq!(code, 0);
    app.await_exactly(&[]);
}
