//! Trouble on the way to a container is no evidence against its pod.

use std::time::Duration;

use super::{Bench, Shells};
use crate::{harness::*, support::*};

with_any_shells!(
    forbidden_exec_is_no_result_and_status_names_it,
    an_exec_stream_cut_in_mid_run_is_no_result_and_leaves_no_process,
);

fn forbidden_exec_is_no_result_and_status_names_it(shells: Shells) {
    let bench = Bench::start("exec-forbidden", shells);
    let rig = &bench.rig;
    let pods = rig.guard();
    let since = Instant::now();

    rig.links.api.inject(Fault::ExecForbidden);
    rig.app.registration().await_problem("ExecForbidden", "");
    rig.links.api.await_calls(4, "/exec?");
    rig.app.await_passing(&pods, CHECKS);
    rig.links.api.inject(Fault::None);

    rig.app.registration().await_status(&json!({"problems": []}));
    rig.assert_no_failure_was_reported(since);
    rig.assert_unharmed_and_armed(&pods);
}

fn an_exec_stream_cut_in_mid_run_is_no_result_and_leaves_no_process(shells: Shells) {
    let bench = Bench::start("exec-cut", shells);
    let rig = &bench.rig;
    let pods = rig.guard_with(&manifests::hanging_check());
    let since = Instant::now();
    pods[0].hang_script();

    rig.links.api.cut_exec_streams();

    await_eq("the script's processes", || pods[0].processes("^[s]leep 4242"), &0);
    rig.app.instance(&pods[0]).await_runs(1);
    rig.assert_no_failure_was_reported(since);
    rig.assert_unharmed_and_armed(&pods);
}

#[test]
fn a_stalled_way_to_the_container_is_no_result_however_the_script_is_run() {
    let bench = Bench::start("exec-stalls", Shells::Held);
    let rig = &bench.rig;
    let pod = rig.app.run("web", &json!({}));
    // Each is in mid-run nearly all the time.
    let check = |mode| json!({"name": mode, "interval": "1s", "timeout": "8s", "script": {"command": ["sleep", "1"], "exec": mode}});
    let registration = rig.app.register_checks(&[check("Auto"), check("Direct")]);
    rig.app.instance(&pod).await_passing(&["Auto", "Direct", "pod-ready"]);
    rig.app.watch(&json!({"allowUnmanaged": true}));
    let since = Instant::now();

    rig.links.api.inject(Fault::ExecStalls);
    registration.await_problem("ExecFailed", "Auto");
    registration.await_problem("ExecFailed", "Direct");
    rig.links.api.await_calls(2, "/exec?");
    rig.links.api.inject(Fault::None);
    rig.links.api.cut_exec_streams();

    registration.await_status(&json!({"problems": []}));
    rig.assert_no_failure_was_reported(since);
    rig.links.assert_nothing_removed();
}

#[test]
fn a_pod_is_asked_for_only_three_streams_until_one_is_answered_or_given_up() {
    let bench = Bench::start("exec-waits", Shells::Held);
    let rig = &bench.rig;
    rig.app.run("web", &json!({}));
    rig.links.api.inject(Fault::ExecStalls);
    let check = |name| json!({"name": name, "script": {"command": ["true"], "exec": "Direct"}});

    let registration = rig.app.register_checks(&["a", "b", "c", "d"].map(check));

    registration.await_problem("ExecFailed", "no answer in time");
    let execs = || rig.links.api.calls(|call| call.path.contains("/exec?"));
    await_that("a fourth exec", || execs().len(), |count| *count >= 4);
    let execs = execs();
    assert!(execs[3].at - execs[0].at > Duration::from_secs(5));
}
