//! An installation with no right to exec into a pod, to delete one or to patch one.

use crate::{release::*, support::*};

#[test]
fn it_keeps_consul_in_step_and_its_authors_need_no_right_on_pods() {
    let mut apps = [Mode::Agent, Mode::Catalog].map(|mode| App::in_mode("register-only", mode));
    let release = Release::serving(&mut apps);
    let rbac = json!({"scripts": false, "restarts": false, "gates": false});
    release.install(&merged(values_for_every_mode(), &json!({"replicaCount": 1, "rbac": rbac})));
    let pods = apps.each_ref().map(|app| {
        assert_may_only_read_pods(&release, &app.ns);
        app.register_checks(&[http_check()]);
        app.deploy::<1>()
    });

    for (app, pods) in apps.iter().zip(&pods) {
        app.await_passing(pods, &["page", "pod-ready"]);
        app.registration().await_ready("Registered");
        pods[0].serves("health", false);
    }
    for (app, [pod]) in apps.iter().zip(&pods) {
        app.await_failing(pod, "page", "critical", "404");
        pod.object().delete();
    }
    for app in &apps {
        app.await_passing(&app.await_pods::<1>(), &["page", "pod-ready"]);
        unregister(app);
    }

    assert_a_policy_counts_only_once_restarts_are_granted(&release, &apps[0].ns);
}

fn assert_may_only_read_pods(release: &Release, ns: &Namespace) {
    let question = ["auth", "can-i", "--list", "--as", &release.user(), "--namespace", &ns.name];
    let rights = tools::run("kubectl", &question, "");
    let on_pods: Vec<_> = (rights.lines().filter(|line| line.starts_with(['p', '*'])))
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(on_pods, ["pods [] [] [get list watch]"]);
}

/// The right comes from a Role that the chart did not make.
fn assert_a_policy_counts_only_once_restarts_are_granted(release: &Release, ns: &Namespace) {
    let author = ns.author();
    ns.create(&manifests::policy("web", &json!({})));
    ns.create(&manifests::policy(
        "evicts",
        &json!({"serviceRegistration": "db", "action": "Evict"}),
    ));
    let create = |name| author.create(&manifests::registration(name, &json!({})));

    ns.grant(&release.user(), "create", "", "pods/eviction");
    await_denied("the CheckRestart evicts restarts", || create("db"));
    create("web").unwrap();

    ns.grant(&release.user(), "delete", "", "pods");
    await_denied("the CheckRestart web restarts", || create("web"));
}
