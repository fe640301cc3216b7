//! When an exec stream is held, and what happens when a held one ends.

use super::{Bench, Shells};
use crate::support::*;

test_each!(
    {held: Shells::Held, never_held: Shells::NeverHeld, past_the_cap: Shells::PastTheCap}
    a_script_that_has_no_held_shell_opens_a_stream_for_each_run
);

const HELD: &str = "proconsul_held_shells";

fn a_script_that_has_no_held_shell_opens_a_stream_for_each_run(shells: Shells) {
    let app = Bench::start("streams", shells);
    let pod = app.run("web", &json!({}));
    let registration = app.register_checks(&[script_check()]);

    app.instance(&pod).await_runs(3);

    let streams = app.streams_to(&pod);
    assert!(if shells == Shells::Held { streams == 1 } else { streams >= 4 }, "{streams} streams");
    app.controller.await_metric(HELD, (shells != Shells::NeverHeld).into());

    registration.delete();
    await_eq("the shells in the pod", || pod.processes("^[s]h -s"), &0);
    app.controller.await_metric(HELD, (shells == Shells::PastTheCap).into());
}

#[test]
fn a_place_that_comes_free_goes_to_a_script_that_had_none() {
    let app = Bench::start("free-place", Shells::PastTheCap);
    let pod = app.run("web", &json!({}));
    app.register_checks(&[script_check()]);
    app.instance(&pod).await_runs(1);

    app.ns.object("ServiceRegistration", "first-come").delete();

    let streams_in_two_runs = || {
        let before = app.streams_to(&pod);
        app.instance(&pod).await_runs(2);
        app.streams_to(&pod) - before
    };
    await_eq("the streams opened in two runs", streams_in_two_runs, &0);
}

/// A pod with a second container, whose script spends most of its time waiting for the next run. The
/// first failure would restart it.
fn guard_idle_script(app: &Bench) -> Pod {
    let containers = [manifests::web_container(), manifests::stoppable_container("side")];
    let pod = app.run("web", &json!({"containers": containers}));
    let check = merged(script_check(), &json!({"interval": "3s", "script": {"container": "side"}}));
    app.register(&json!({"mirrorReadiness": false, "checks": [check]}));
    app.watch(&json!({"allowUnmanaged": true}));
    app.instance(&pod).await_runs(1);
    assert_eq!(app.streams_to(&pod), 1);
    pod
}

/// Shows that each result since then came from a run of the script, or says that its container had stopped.
#[track_caller]
fn assert_no_result_was_made_up(app: &Bench, pod: &Pod, since: Instant) {
    let is_real = |body: &str| {
        (body.contains("passing") && body.contains("exits 0")) || body.contains("is not running")
    };
    app.rig.links.consul.assert_none("a result was made up", |call| {
        call.at >= since && call.is_write() && !is_real(&call.body)
    });
    pod.assert_alive();
    app.controller.await_metric(HELD, 1);
}

#[test]
fn a_held_stream_that_is_cut_while_idle_is_reopened_and_gives_no_result() {
    let app = Bench::start("idle-cut", Shells::Held);
    let pod = guard_idle_script(&app);
    let since = Instant::now();

    app.rig.links.api.cut_exec_streams();

    app.instance(&pod).await_runs(2);
    assert_eq!(app.streams_to(&pod), 2);
    assert_no_result_was_made_up(&app, &pod, since);
    let shells =
        "for p in /proc/[0-9]*; do tr '\\0' ' ' <$p/cmdline; echo; done | grep -c '^sh -s'; :";
    await_eq(
        "the processes of the container's one helper",
        || pod.exec_in("side", &["sh", "-c", shells]),
        &"3".into(),
    );
}

#[test]
fn a_held_shell_that_is_killed_while_idle_is_reopened_and_gives_no_result() {
    let app = Bench::start("idle-killed", Shells::Held);
    let pod = guard_idle_script(&app);
    let since = Instant::now();

    let kill = "for p in /proc/[0-9]*; do [ \"$(tr '\\0' ' ' <$p/cmdline)\" != 'sh -s ' ] || kill -KILL ${p#/proc/}; done; :";
    pod.exec_in("side", &["sh", "-c", kill]);

    app.instance(&pod).await_runs(2);
    assert_eq!(app.streams_to(&pod), 2);
    assert_no_result_was_made_up(&app, &pod, since);
}

#[test]
fn a_held_stream_whose_container_restarts_is_reopened_and_gives_no_result() {
    let app = Bench::start("idle-restart", Shells::Held);
    let pod = guard_idle_script(&app);
    let since = Instant::now();

    pod.exec_in("side", &["touch", "/tmp/stop"]);

    // The new container counts its runs from one.
    app.instance(&pod).await_check("alive", "passing", "run 1 ");
    app.instance(&pod).await_runs(1);
    assert!(app.streams_to(&pod) >= 2);
    assert_no_result_was_made_up(&app, &pod, since);
}
