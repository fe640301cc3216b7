//! The scripts of one container share a held shell, and cannot harm one another through it.

use super::{Bench, Shells};
use crate::support::*;

const HELD: &str = "proconsul_held_shells";

#[test]
fn one_held_shell_serves_all_of_a_containers_scripts() {
    let app = Bench::start("sharing", Shells::Held);
    let pod = app.run("web", &json!({}));
    let names = ["one", "two", "three"];
    let [one, two, three] = names.map(|name| shell_check(name, &format!("echo {name}")));
    app.register_checks(&[script_check(), one, two, three]);
    let instance = app.instance(&pod);

    for name in names {
        assert_eq!(instance.await_check(name, "passing", name).trim_end(), name);
    }
    let streams_in_two_runs = || {
        app.controller.await_metric(HELD, 1);
        let before = app.streams_to(&pod);
        instance.await_runs(2);
        app.streams_to(&pod) - before
    };
    await_eq("the streams opened in two runs", streams_in_two_runs, &0);
}

#[test]
fn a_script_is_untouched_by_others_that_hang_flood_or_leave_a_child_that_prints_and_signals() {
    let app = Bench::start("neighbours", Shells::Held);
    let idle = manifests::container("web", "exec sleep 86400");
    let pod = app.run("web", &json!({"containers": [idle]}));
    let alive = shell_check("alive", &format!("sleep 0.3; {}", manifests::COUNTING_SCRIPT));
    let stray = "mkdir /tmp/once 2>&- || exit 0; \
        (trap '' TERM; while :; do echo noise; kill 0; sleep 0.1; done) & exit 0";
    let since = Instant::now();

    let registration = app.register(&json!({"port": 80, "checks": [
        merged(shell_check("hangs", "sleep 4242 || exit 2"), &json!({"timeout": "10m"})),
        merged(shell_check("late", "sleep 4243 || exit 2"), &json!({"timeout": "1s"})),
        merged(shell_check("floods", "yes noise"), &json!({"interval": "1m", "timeout": "5m"})),
        shell_check("leaves", stray),
        merged(alive, &json!({"timeout": "1m"})),
    ]}));

    let instance = app.instance(&pod);
    instance.await_check("late", "critical", "timed out");
    instance.await_check("floods", "critical", "16 MiB");
    pod.await_file("/tmp/once");
    instance.await_runs(3);
    app.rig.links.consul.assert_none("a result was not the script's own", |call| {
        let is_own = call.body.contains("passing") && !call.body.contains("noise");
        call.at >= since && call.is_write() && call.path.contains(":alive") && !is_own
    });
    assert_eq!(pod.processes("^[s]leep 4242"), 1);

    registration.edit(&json!({"checks": []}));
    await_eq("the scripts and shells", || pod.processes("^[s]leep 424\\|^[s]h -s"), &0);
}
