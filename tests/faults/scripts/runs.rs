//! Where and how a script runs.

use super::{Bench, Shells};
use crate::support::*;

with_any_shells!(a_stopped_container_is_critical_and_no_reason_for_a_restart);

#[test]
fn scripts_run_in_the_registrations_container_or_a_native_sidecar() {
    let app = Bench::start("containers", Shells::Held);
    let named = |name| {
        merged(
            manifests::container(name, manifests::IDLE),
            &json!({"env": [{"name": "WHERE", "value": name}]}),
        )
    };
    let sidecar = merged(named("sidecar"), &json!({"restartPolicy": "Always"}));
    let pod = app.run(
        "web",
        &json!({"initContainers": [sidecar], "containers": [named("first"), named("second")]}),
    );
    let in_sidecar =
        merged(shell_check("own", "echo in $WHERE"), &json!({"script": {"container": "sidecar"}}));

    app.register(&json!({"port": 80, "container": "second", "checks": [shell_check("default", "echo in $WHERE"), in_sidecar]}));

    app.instance(&pod).await_check("default", "passing", "in second");
    app.instance(&pod).await_check("own", "passing", "in sidecar");
}

#[test]
fn arguments_reach_the_command_as_they_are() {
    let app = Bench::start("arguments", Shells::Held);
    let pod = app.run("web", &json!({}));
    let command = ["printf", "<%s>", "it's", "a  b", "", "$HOME", "*", "two\nlines", "${pod.name}"];
    let check = |mode| json!({"name": mode, "interval": "1m", "script": {"command": command, "exec": mode}});
    app.register_checks(&[check("Auto"), check("Direct")]);

    for mode in ["Auto", "Direct"] {
        app.instance(&pod).await_check(
            mode,
            "passing",
            "<it's><a  b><><$HOME><*><two\nlines><web>",
        );
    }
}

#[test]
fn an_image_with_no_shell_is_checked_all_the_same() {
    let app = Bench::start("no-shell", Shells::Held);
    let container = json!({
        "name": "bare", "image": tools::variable("PROCONSUL_TEST_NO_SHELL_IMAGE"), "imagePullPolicy": "IfNotPresent",
        "command": ["sleep", "86400"], "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    });
    let pod = app.run(
        "web",
        &json!({"containers": [container], "volumes": [{"name": "tmp", "emptyDir": {}}]}),
    );
    let check = |name, command: &[&str]| json!({"name": name, "interval": "1s", "script": {"command": command}});
    app.register(&json!({"port": 80, "checks": [check("file", &["cat", "/tmp/healthy"]), check("gone", &["absent"])]}));
    let instance = app.instance(&pod);

    instance.await_check("gone", "critical", "absent");
    instance.await_check("file", "warning", "No such file");
    pod.exec_in("bare", &["touch", "/tmp/healthy"]);
    instance.await_check("file", "passing", "");
}

#[test]
fn slow_runs_do_not_overlap() {
    let app = Bench::start("overlap", Shells::Held);
    let pod = app.run("web", &json!({}));
    let script = format!(
        "mkdir /tmp/lock || touch /tmp/overlap; sleep 2; rmdir /tmp/lock; {}",
        manifests::COUNTING_SCRIPT
    );
    app.register_checks(&[merged(shell_check("alive", &script), &json!({"timeout": "30s"}))]);

    app.instance(&pod).await_runs(2);

    assert!(!pod.sh("ls /tmp").contains("overlap"));
}

#[test]
fn failures_below_the_threshold_do_not_reach_consul() {
    let app = Bench::start("threshold", Shells::Held);
    let pod = app.run("web", &json!({}));
    let script = "echo >>/tmp/runs; n=$(wc -l </tmp/runs); echo result $n; case $n in 1|4) exit 0;; esac; exit 2";
    app.register_checks(&[merged(
        shell_check("flaky", script),
        &json!({"failuresBeforeCritical": 3}),
    )]);

    let output = app.instance(&pod).await_check("flaky", "critical", "result");

    let run: u32 = output.split_whitespace().last().unwrap().parse().unwrap();
    assert!(run >= 7, "critical at run {run}, but the third failure in a row is run 7");
}

fn a_stopped_container_is_critical_and_no_reason_for_a_restart(shells: Shells) {
    let app = Bench::start("stopped", shells);
    let containers = [manifests::web_container(), manifests::stoppable_container("side")];
    let pod = app.run("web", &json!({"restartPolicy": "Never", "containers": containers}));
    let check = merged(shell_check("side", "true"), &json!({"script": {"container": "side"}}));
    app.register_checks(&[script_check(), check]);
    app.instance(&pod).await_passing(&["alive", "pod-ready", "side"]);

    pod.exec_in("side", &["touch", "/tmp/stop"]);

    app.instance(&pod).await_check("side", "critical", "is not running");
    app.watch(&json!({"allowUnmanaged": true}));
    app.assert_spared(&pod);
}
