//! Restarts that keep the pod.

use crate::{image_registry::ImageRegistry, release::*, support::*};

const CHECKS: &[&str] = &["alive", "pod-ready"];

fn install(app: &mut App) -> Release {
    let release = Release::serving([app]);
    release.install(&json!({"replicaCount": 1, "rbac": {"inPlace": true}}));
    release
}

fn deploy(app: &App, spec: &Value) -> Pod {
    app.ns.create(&manifests::workload("Deployment", 1, &manifests::web_pod(spec)));
    let [pod] = app.await_pods();
    pod
}

fn watch(app: &App, attempts: u16) -> Object {
    app.watch(&json!({
        "inPlace": {"attempts": attempts},
        "backoff": {"max": "0s"}, "cooldown": "1s", "budget": {"attempts": 10},
    }))
}

/// Waits until the container runs after exactly this many restarts.
#[track_caller]
fn await_restarts(pod: &Pod, container: &str, count: u64) {
    pod.object().await_object(&format!("to have restarted {container} {count} times"), |it| {
        let lists = ["containerStatuses", "initContainerStatuses"];
        let mut statuses = lists.iter().flat_map(|list| items(&it["status"][list]));
        let status = statuses.find(|status| status["name"] == container)?;
        (status["restartCount"] == count && status["state"]["running"].is_object()).then_some(())
    });
}

#[test]
fn a_hung_container_is_restarted_twice_with_its_ip_and_data_and_then_the_pod_is_replaced() {
    let mut app = App::new("in-place");
    let _release = install(&mut app);
    // A PID 1 with no handler ignores SIGTERM.
    let hung = json!({
        "command": ["sleep", "86400"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "echo stop >>/data/log"]}}},
    });
    let containers = [merged(manifests::web_container(), &hung)];
    let volumes = json!([{"name": "data", "emptyDir": {}}]);
    let pod = deploy(&app, &json!({"containers": containers, "volumes": volumes}));
    app.register_checks(&[script_check()]);
    let policy = watch(&app, 2);

    for count in 1..=2 {
        pod.script_exits(2);
        await_restarts(&pod, "web", count);
        app.await_passing(std::slice::from_ref(&pod), CHECKS);
    }

    let [same] = app.await_pods();
    assert_eq!((&same.uid, &same.ip), (&pod.uid, &pod.ip));
    assert_eq!(pod.sh("cat /data/log"), "stop\nstop");

    pod.script_exits(2);
    pod.await_deleted();
    let status = policy.await_status(&json!({"restarts": 3}));
    let containers = items(&status["recentRestarts"]).iter().map(|it| text(&it["container"]));
    assert_eq!(containers.collect::<Vec<_>>(), ["web", "web", ""]);
    unregister(&app);
}

#[test]
fn only_the_failing_container_restarts_though_it_has_no_shell_or_is_a_native_sidecar() {
    let mut app = App::new("sidecar");
    let _release = install(&mut app);
    let image = tools::variable("PROCONSUL_TEST_NO_SHELL_IMAGE");
    let bare = |name| json!({"name": name, "image": image, "command": ["sleep", "86400"]});
    let sidecar = merged(bare("sidecar"), &json!({"restartPolicy": "Always"}));
    let containers = [manifests::web_container(), bare("bare")];
    let pod = deploy(&app, &json!({"containers": containers, "initContainers": [sidecar]}));
    app.register_checks(&["bare", "sidecar"].map(|name| {
        let script = json!({"container": name, "command": ["test", "!", "-e", "/tmp/sick"]});
        json!({"name": name, "interval": "1s", "script": script})
    }));
    let policy = watch(&app, 2);
    let await_passing =
        || app.await_passing(std::slice::from_ref(&pod), &["bare", "pod-ready", "sidecar"]);

    pod.exec_in("bare", &["touch", "/tmp/sick"]);
    await_restarts(&pod, "bare", 1);
    await_passing();
    await_restarts(&pod, "sidecar", 0);

    pod.exec_in("sidecar", &["touch", "/tmp/sick"]);
    if tools::variable("KUBERNETES_VERSION").as_str() < "1.32" {
        policy.await_throttled("RestartRefused");
        assert!(policy.status().to_string().contains("Upgrade the node to 1.32"));
    } else {
        await_restarts(&pod, "sidecar", 1);
        await_passing();
    }
    await_restarts(&pod, "bare", 1);
    await_restarts(&pod, "web", 0);
    unregister(&app);
}

#[test]
fn a_moved_tag_changes_nothing_that_runs_until_the_pod_is_replaced() {
    let mut app = App::new("moved-tag");
    let release = install(&mut app);
    let registry = ImageRegistry::start(&app.ns);
    let repository = &registry.repository;
    let pulled = json!({
        "image": format!("{repository}:stable"), "imagePullPolicy": "Always",
        "command": ["sh", "-c", format!("mkdir -p /tmp; {}", manifests::IDLE)],
    });
    let containers = [merged(manifests::web_container(), &pulled)];
    let pod = deploy(&app, &json!({"containers": containers, "nodeName": registry.pod.node}));
    app.register_checks(&[script_check()]);
    watch(&app, 3);
    registry.move_tag_to_version_2();

    // Each of the three forms that a pinned name takes.
    for count in 1..=3 {
        pod.script_exits(2);
        await_restarts(&pod, "web", count);
        assert_eq!(pod.sh("echo $VERSION"), "1");
    }

    // Only here is there a pulled image to try the admission policy on.
    let status = pod.object().status();
    let (_, digest) = text(&status["containerStatuses"][0]["imageID"]).split_once('@').unwrap();
    for image in [
        format!("{repository}:stable"),
        format!("{repository}@sha256:{}", "0".repeat(64)),
        format!("{repository}-other@{digest}"),
        format!("{repository}/other@{digest}"),
    ] {
        let patch = json!({"spec": {"containers": [{"name": "web", "image": image}]}});
        let refusal = release.try_patch(&pod, &patch).unwrap_err();
        assert!(refusal.contains("may only pin"), "{refusal}");
    }

    pod.script_exits(2);
    pod.await_deleted();
    let [replacement] = app.await_pods();
    assert_eq!(replacement.sh("echo $VERSION"), "2");
    unregister(&app);
}

#[test]
fn without_the_right_to_patch_the_pod_is_kept_and_the_policy_names_the_value() {
    let mut app = App::new("no-patch");
    let release = Release::serving([&mut app]);
    release.install(&json!({"replicaCount": 1}));
    let [pod] = app.deploy_passing();
    let policy = watch(&app, 1);

    pod.script_exits(2);

    policy.await_throttled("RestartRefused");
    policy.await_object("to name the fix", |it| it["status"].to_string().find("rbac.inPlace"));
    app.assert_spared(&pod);
    await_restarts(&pod, "web", 0);
    policy.await_status(&json!({"restarts": 0, "budget": {"used": 0}}));
    unregister(&app);
}
