//! `shells`: what a script run costs among 2,000 script checks, and the memory of a held shell.
//!
//! There are 500 real containers, in 25 pods, since the two kubelets cannot run 500 pods. The controller
//! has its default flags. Each container first gets one script, and then four, all at the default
//! interval of 10 s. A run's cost is taken as in `scripts`.
//!
//! A shell's memory is the growth of the processes' anonymous resident memory, from a controller with
//! no script to one that has held 500 shells for a while. Go's heaps grow in steps and keep what they
//! once had, so this row goes before the large ones, and those figures are rough.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    report::{Cost, Row, progress},
    rig::{
        controller::{Controller, flags_for},
        load::{Load, idle},
        machine, poll,
        real_pods::{self, NOTE_THE_TIME},
    },
    support::{Namespace, Object, await_eq, manifests, merged, shell_check},
};

const PODS: usize = 25;
const CONTAINERS: usize = 20;
const SCRIPTS: usize = 4;
/// A registration may have 16 checks, so each serves this many of a pod's containers.
const GROUP: usize = 4;
const INTERVAL: Duration = Duration::from_secs(10);
/// The runs come in bursts, one of which may be under way at either end of this.
const SPAN: Duration = Duration::from_secs(40);
/// Each place, with the names of its processes as the kernel cuts them.
const PLACES: [(&str, &[&str]); 5] = [
    ("the API server", &["kube-apiserver"]),
    ("the kubelet", &["kubelet"]),
    ("containerd and its shims", &["containerd", "containerd-shim"]),
    ("the pod, with busybox's `sh`", &["sh"]),
    ("the controller", &["proconsul"]),
];

pub fn measure(kubeconfig: &str) -> (Row, Vec<Cost>) {
    let shells = PODS * CONTAINERS;
    progress(format!("Held shells: {shells} containers"));
    let ns = Namespace::new("shells");
    let pods = real_pods::start(&ns, PODS, &pod_spec());
    let controller = Controller::start(kubeconfig, &flags_for(&ns.name));
    let register = |group| ns.create(&manifests::registration(&name(group), &json!({"port": 80})));
    let registrations: Vec<_> = (0..CONTAINERS / GROUP).map(register).collect();
    for registration in &registrations {
        registration.await_status(&json!({"passing": PODS}));
    }
    // With the controller at rest, so that more runs do not seem cheaper for sharing its fixed cost.
    let idle = idle(INTERVAL);
    let before = PLACES.map(|(_, names)| machine::memory_of(names));

    let load_of = |scripts| {
        progress(format!("Held shells: {} script checks", shells * scripts));
        give_scripts(&registrations, scripts);
        await_steady(&controller, shells, shells * scripts);
        Load::of(&pods, SPAN)
    };
    let few = load_of(1);
    let cost = |((place, names), before): ((&str, _), f64)| Cost {
        what: format!("Memory of one of {shells} held shells, in {place}"),
        figure: format!("{:.2} MiB", (machine::memory_of(names) - before) / shells as f64),
    };
    let costs = PLACES.into_iter().zip(before).map(cost).collect();
    let many = load_of(SCRIPTS);

    registrations.iter().for_each(Object::delete);
    registrations.iter().for_each(Object::await_gone);
    real_pods::remove(&ns, &pods);

    eprintln!("    busy cores when idle: {idle:.3}");
    let checks = shells * SCRIPTS;
    let keeps_up = many.runs_per_second * INTERVAL.as_secs_f64() >= 0.98 * checks as f64;
    let row = Row {
        what: format!("Whole-machine CPU per script run, {checks} checks in {shells} containers"),
        figure: format!("{} ({:.2} times)", many.describe(idle), many.cost(idle) / few.cost(idle)),
        baseline: Some(format!("{}, with {shells} checks", few.describe(idle))),
        target: "no more than that, with 98 % of the runs made".into(),
        // A cost below nothing means that something else was using the machine.
        met: keeps_up && many.cost(idle) > 0.0 && many.cost(idle) <= few.cost(idle),
    };
    (row, costs)
}

fn name(number: usize) -> String {
    if number == 0 { "web".into() } else { format!("web-{number}") }
}

/// The containers share `/tmp`, where the runs are noted.
fn pod_spec() -> Value {
    let mount = json!({"volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]});
    let container = |number| merged(manifests::container(&name(number), manifests::IDLE), &mount);
    json!({
        "containers": (0..CONTAINERS).map(container).collect::<Vec<_>>(),
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    })
}

fn give_scripts(registrations: &[Object], scripts: usize) {
    for (group, registration) in registrations.iter().enumerate() {
        let check = |number| {
            let container = name(group * GROUP + number % GROUP);
            let interval = format!("{}s", INTERVAL.as_secs());
            let fields = json!({"interval": interval, "script": {"container": container}});
            merged(shell_check(&format!("script-{number}"), NOTE_THE_TIME), &fields)
        };
        registration.edit(&json!({"checks": (0..GROUP * scripts).map(check).collect::<Vec<_>>()}));
    }
}

/// Waits until every place is taken, and there have been enough runs since for three of each check.
fn await_steady(controller: &Controller, shells: usize, checks: usize) {
    let held = || controller.gauge("proconsul_held_shells");
    await_eq("the held shells", held, &Some(shells as f64));
    let runs = || controller.gauge("proconsul_check_runs_total").unwrap_or_default();
    let enough = runs() + 3.0 * checks as f64;
    poll("three runs of each check", Duration::from_secs(1), || runs() >= enough);
}
