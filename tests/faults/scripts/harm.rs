//! A check leaves the container as it found it. PID 1 here collects nothing, so every orphan shows.

use super::{Bench, Shells};
use crate::support::*;

with_any_shells!(
    pid_1_adopts_nothing_at_a_timeout_an_edit_or_the_controllers_end,
    a_script_that_leaves_a_child_behind_has_passed_and_the_child_is_not_signalled,
);

/// Three levels, a pipeline, and a child that only SIGKILL ends.
const TREE: &str = "sh -c 'sleep 4242 | cat; :' || (trap '' TERM; sleep 4242; :); exit 2";
/// It exits as soon as its first child has died.
const PAIR: &str = "sleep 4242 & a=$!; sleep 4242 & b=$!; wait $a || exit 2; wait $b";

fn run_with_idle_init(app: &App) -> Pod {
    app.run("web", &json!({"containers": [manifests::container("web", "exec sleep 86400")]}))
}

fn pid_1_adopts_nothing_at_a_timeout_an_edit_or_the_controllers_end(shells: Shells) {
    let mut app = Bench::start("orphans", shells);
    let pod = run_with_idle_init(&app);
    let spec = |name: &str, timeout: &str| {
        let timing = json!({"interval": "1m", "timeout": timeout});
        // Some faults are races, so there are many runs.
        let simple = (0..6).map(|n| shell_check(&format!("{name}-{n}"), "sleep 4242 || exit 2"));
        let checks = simple
            .chain([shell_check(name, TREE), shell_check(&format!("{name}-pair"), PAIR)])
            .map(|check| merged(check, &timing));
        json!({"port": 80, "checks": checks.collect::<Vec<_>>()})
    };
    let await_run = || await_that("a run", || pod.processes("^[s]leep 4242"), |count| *count == 9);
    let assert_ends_cleanly = |cause: &str| {
        await_eq(&format!("its processes after {cause}"), || pod.processes("[s]leep 4242"), &0);
        assert_eq!(pod.adopted(), [""; 0], "after {cause}");
    };

    let registration = app.register(&spec("short", "2s"));
    app.instance(&pod).await_check("short", "critical", "timed out");
    assert_ends_cleanly("a timeout");

    registration.edit(&spec("long", "10m"));
    await_run();
    registration.edit(&json!({"checks": []}));
    assert_ends_cleanly("an edit");

    registration.edit(&spec("long", "10m"));
    await_run();
    app.controller.stop();
    assert_ends_cleanly("the controller's end");
    await_eq("the shells in the pod", || pod.processes("^[s]h -s"), &0);
    assert_eq!(pod.adopted(), [""; 0]);
}

fn a_script_that_leaves_a_child_behind_has_passed_and_the_child_is_not_signalled(shells: Shells) {
    let app = Bench::start("leftover", shells);
    let pod = run_with_idle_init(&app);
    let check = |name: &str, mode: &str, child: &str| {
        let script = format!(
            "echo >>/tmp/{name}; [ $(wc -l </tmp/{name}) -gt 3 ] || {{ {child} & }}; echo done"
        );
        merged(shell_check(name, &script), &json!({"timeout": "2s", "script": {"exec": mode}}))
    };
    let since = Instant::now();

    // One at a time, or one's child would speak for another's.
    let registration = app.register(&json!({"port": 80}));
    for (name, mode, child) in [
        ("daemon", "Direct", "setsid sleep 4242"),
        ("direct", "Direct", "sleep 4242"),
        ("auto", "Auto", "sleep 4242"),
    ] {
        registration.edit(&json!({"checks": [check(name, mode, child)]}));
        app.instance(&pod).await_check(name, "passing", "done");
        await_that(
            "a fourth run",
            || pod.sh(&format!("wc -l </tmp/{name}")).parse::<u32>().unwrap(),
            |runs| *runs > 3,
        );
    }

    app.rig
        .links
        .consul
        .assert_none("a run timed out", |call| call.at >= since && call.body.contains("timed out"));
    assert_eq!(pod.adopted(), ["1 S sleep"; 9]);
}

#[test]
fn under_postgresql_a_child_that_its_parent_would_not_collect_is_left_running() {
    let app = Bench::start("fragile", Shells::Held);
    let init = format!("printf postgres >/proc/self/comm; {}", manifests::IDLE);
    let pod = app.run("web", &json!({"containers": [manifests::container("web", &init)]}));
    let check = |name, script| merged(shell_check(name, script), &json!({"timeout": "1s"}));
    let parallel = check("parallel", "echo 4242 4242 | xargs -P2 -n1 sleep");
    app.register(&json!({"port": 80, "checks": [check("careless", "exec cat <(exec sleep 4242)"), parallel]}));
    let child = || pod.sh("ps -o pid,args | grep '^ *[0-9]* [s]leep 4242'; :");

    app.instance(&pod).await_check("careless", "critical", "timed out");
    let first = child();
    app.rig.links.consul.await_calls(2, ":careless");

    assert_eq!((first.lines().count(), child()), (3, first));
}

#[test]
fn a_direct_command_keeps_its_variables_after_a_run_that_left_a_child() {
    let app = Bench::start("variables", Shells::Held);
    let env = json!({"env": [{"name": "my.var", "value": "x"}]});
    let pod = app.run("web", &json!({"containers": [merged(manifests::web_container(), &env)]}));
    let program = r#"BEGIN { if (ENVIRON["my.var"] != "x") exit 2; system("mkdir /tmp/once 2>&- && { sleep 4242 & }") }"#;
    let script = json!({"command": ["awk", program], "exec": "Direct"});
    app.register_checks(&[
        json!({"name": "awk", "interval": "1s", "timeout": "2s", "script": script}),
    ]);

    app.instance(&pod).await_passing(&["awk", "pod-ready"]);

    app.rig.links.consul.assert_none("a run failed", |call| call.body.contains("exit status"));
}
