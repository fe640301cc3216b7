//! Two replicas, as the chart installs them.

use crate::{release::*, support::*};

#[test]
fn in_every_mode_the_standby_carries_on_when_the_leaders_pod_is_deleted() {
    let mut apps = apps_in_every_mode("failover");
    let release = Release::serving(&mut apps);
    release.install(&values_for_every_mode());
    let apps = guard(apps);
    let [first, second] = release.pods().try_into().unwrap();
    assert_ne!(first.node, second.node, "the replicas share a node");
    let budget = || release.only("PodDisruptionBudget")["status"]["disruptionsAllowed"].take();
    await_eq("the disruptions allowed", budget, &json!(1));
    let leader = release.await_leader();

    without_a_blip(&apps.each_ref().map(|(app, pods)| (app, &pods[..])), || {
        leader.object().delete();
        leader.object().await_gone();
        assert_ne!(release.await_leader().uid, leader.uid);
        for (app, [pod]) in &apps {
            app.assert_spared(pod);
        }
    });

    for (app, pods) in &apps {
        app.await_passing(pods, &["alive", "page", "pod-ready"]);
        pods[0].serves("health", false);
    }
    for (app, [pod]) in &apps {
        pod.await_deleted();
        app.ns.object("CheckRestart", "web").await_status(&json!({"restarts": 1}));
        unregister(app);
    }
}
