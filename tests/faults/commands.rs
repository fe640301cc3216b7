//! The commands, with a controller that runs outside the cluster, and then not at all.

use crate::{harness::*, support::*};

#[test]
fn they_ask_a_leader_on_this_host_and_tell_what_they_can_once_it_is_down() {
    let rig = Rig::sharing_consul("commands");
    let (mut controller, admin) = (rig.start(), User::administrator(&rig.app.ns));
    let [pod] = rig.app.deploy_passing();
    let explain = format!("explain {}", pod.name);
    admin.await_output(&explain, 0, &["and is passing", "script in container"]);

    let policy = rig.app.watch(&json!({}));
    admin.await_output("pause installation", 0, &["in the whole installation"]);
    admin.await_output(&explain, 0, &["would be held by Paused"]);
    admin.await_output("resume policy web", 0, &["were not paused there", "But the installation"]);
    pod.script_exits(2);
    policy.await_throttled("Paused");

    let elsewhere = Namespace::new("unwatched");
    elsewhere.create(&manifests::registration("web", &json!({"port": 80})));
    User::administrator(&elsewhere).await_output("status", 0, &["NamespaceNotWatched"]);

    rig.app.await_failing(&pod, "alive", "critical", "exits 2");
    controller.stop();
    admin.await_output(&explain, 0, &["ControllerDown", "exits 2"]);
    admin.await_output("status", 0, &["ControllerDown", &pod.name, "unknown"]);
    admin.await_output("check", 1, &["the controller is down"]);
    admin.await_output("test web", 1, &["alive is critical", "exits 2"]);

    // The counts in the status are still those of the pod that this one replaces.
    let recorded = || rig.app.registration().get()["metadata"]["managedFields"].take();
    let written = items(&recorded()).iter().map(|it| text(&it["time"]).to_owned()).max().unwrap();
    await_that(
        "a later second",
        || k8s_openapi::jiff::Timestamp::now().to_string(),
        |now| now[..19] > written[..19],
    );
    pod.object().delete();
    pod.object().await_gone();
    let [next] = rig.app.await_pods();
    admin.await_output(&format!("explain {}", next.name), 0, &["has an unknown health"]);
}
