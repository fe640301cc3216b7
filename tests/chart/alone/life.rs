//! A release's whole life, and what is left of it.

use crate::{release::*, support::*};

const CHECKS: &[&str] = &["alive", "page", "pod-ready"];

#[test]
fn consul_is_exact_after_an_install_an_upgrade_and_an_uninstall_with_purge() {
    let release = Release::alone();
    release.install(&values_for_every_mode());
    let apps = guard(apps_in_every_mode("life"));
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
