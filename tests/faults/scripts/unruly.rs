//! Scripts that hang, flood or cannot start.

use super::{Bench, Shells};
use crate::{harness::Fault, support::*};

with_any_shells!(
    a_timed_out_script_is_critical_and_its_children_are_gone,
    endless_output_is_critical_and_the_script_is_stopped,
    a_container_that_cannot_fork_is_critical_and_is_restarted,
);

/// Registers a pod with the check `once`, whose interval is the longest at which a shell is held.
fn run_once(app: &App, command: &[&str], timeout: &str) -> (Pod, Instance) {
    let pod = app.run("web", &json!({}));
    app.register_checks(&[json!({"name": "once", "interval": "1m", "timeout": timeout, "script": {"command": command}})]);
    let instance = app.instance(&pod);
    (pod, instance)
}

fn a_timed_out_script_is_critical_and_its_children_are_gone(shells: Shells) {
    let app = Bench::start("timeout", shells);
    let script = "sleep 4242 & (trap '' TERM; sleep 4242) & touch /tmp/started; wait";
    let (pod, instance) = run_once(&app, &["sh", "-c", script], "2s");

    instance.await_check("once", "critical", "timed out");

    pod.await_file("/tmp/started");
    await_eq("the script's processes", || pod.processes("[s]leep 4242"), &0);
}

#[test]
fn a_direct_command_that_hangs_is_not_started_a_second_time() {
    let app = Bench::start("direct", Shells::Held);
    let pod = app.run("web", &json!({}));
    let script = json!({"command": ["sleep", "4242"], "exec": "Direct"});
    app.register_checks(&[
        script_check(),
        json!({"name": "stuck", "interval": "1s", "timeout": "1s", "script": script}),
    ]);

    app.instance(&pod).await_check("stuck", "critical", "timed out");
    app.instance(&pod).await_runs(4);

    assert_eq!(pod.processes("[s]leep 4242"), 1);

    let edited = json!({"name": "renamed", "interval": "1s", "timeout": "2s", "script": script});
    app.registration().edit(&json!({"checks": [edited]}));
    app.instance(&pod).await_check("renamed", "critical", "timed out");
    assert_eq!(pod.processes("[s]leep 4242"), 1);

    app.watch(&json!({"limit": 2, "allowUnmanaged": true}));
    pod.await_deleted();
}

#[test]
fn binary_output_is_cut_to_its_last_four_kibibytes_of_text() {
    let app = Bench::start("binary", Shells::Held);
    let script =
        r"echo the start; head -c 100000 /dev/urandom; printf '\377\000\303'; echo the end >&2";
    let (_, instance) = run_once(&app, &["sh", "-c", script], "30s");

    let output = instance.await_check("once", "passing", "the end");

    assert!(output.len() <= 4096, "{} bytes", output.len());
    assert!(output.trim_end().ends_with("the end") && !output.contains("the start"), "{output:?}");
}

fn endless_output_is_critical_and_the_script_is_stopped(shells: Shells) {
    let app = Bench::start("endless", shells);
    let (pod, instance) = run_once(&app, &["yes", "on and on and on and on and on and on"], "5m");

    instance.await_check("once", "critical", "16 MiB");

    await_eq("the script's processes", || pod.processes("[y]es on"), &0);
}

#[test]
fn a_program_that_cannot_be_started_is_critical_however_it_is_run() {
    let app = Bench::start("unstartable", Shells::Held);
    let pod = app.run("web", &json!({}));
    pod.sh(r"cd /tmp; printf '\177ELF\2\1\1(' >foreign; echo '#!/absent' >orphaned; chmod +x foreign orphaned");
    let programs = ["/no/such/program", "/etc/hosts", "/tmp/foreign", "/tmp/orphaned"];
    let cases = || {
        programs.iter().enumerate().flat_map(|(n, it)| ["Auto", "Direct"].map(|mode| (n, it, mode)))
    };
    let check = |(n, program, mode)| json!({"name": format!("{mode}-{n}"), "interval": "1m", "script": {"command": [program], "exec": mode}});

    app.register_checks(&cases().map(check).collect::<Vec<_>>());

    for (n, program, mode) in cases() {
        app.instance(&pod).await_check(&format!("{mode}-{n}"), "critical", program);
    }
}

fn a_container_that_cannot_fork_is_critical_and_is_restarted(shells: Shells) {
    let app = Bench::start("no-fork", shells);
    let pod = app.run("web", &json!({}));
    app.register_checks(&[script_check()]);
    app.instance(&pod).await_runs(1);
    // Not every test cluster's kubelet can limit PIDs, so a pod beside it sets the container's own limit.
    let mount = json!({"volumeMounts": [{"name": "cgroups", "mountPath": "/cgroups"}]});
    let warden = app.ns.run(
        "warden",
        &json!({"spec": {
            "nodeName": pod.node, "terminationGracePeriodSeconds": 1,
            "containers": [merged(manifests::container("warden", manifests::IDLE), &mount)],
            "volumes": [{"name": "cgroups", "hostPath": {"path": "/sys/fs/cgroup"}}],
        }}),
    );
    let id = pod.object().status()["containerStatuses"][0]["containerID"].take();
    let (_, id) = text(&id).split_once("://").unwrap();

    warden
        .sh(&format!("echo 1 >$(find /cgroups/ -path '*{id}*/pids.max' 2>/dev/null | head -n 1)"));

    app.instance(&pod).await_check("alive", "critical", "its limit on PIDs");
    app.watch(&json!({"limit": 2, "allowUnmanaged": true}));
    pod.await_deleted();
}

#[test]
fn a_direct_command_times_out_where_a_policy_forbids_shells() {
    let app = Bench::start("no-witness", Shells::Held);
    app.rig.links.api.inject(Fault::ShellForbidden);
    let pod = app.run("web", &json!({}));
    let script = json!({"command": ["sleep", "4242"], "exec": "Direct"});

    app.register_checks(&[json!({"name": "stuck", "timeout": "1s", "script": script})]);

    app.instance(&pod).await_check("stuck", "critical", "timed out");
}
