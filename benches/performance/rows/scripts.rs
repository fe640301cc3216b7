//! `scripts`: the CPU that one script run costs the whole machine.
//!
//! Twenty real pods run the same one-line script every second: in held shells, with `exec: Direct`,
//! and as the kubelet's exec probe. The cost is the machine's busy time above idle, divided by the
//! runs that the pods themselves noted in that time. Idle is the same pods with no controller, taken
//! before and after. So the figure takes in the API server, the kubelets, containerd, the script,
//! Consul and all of the controller.

use std::time::Duration;

use serde_json::json;

use crate::{
    report::{Row, progress},
    rig::{
        controller::{Controller, flags_for},
        load::{Load, idle},
        real_pods::{self, NOTE_THE_TIME},
    },
    support::{Namespace, Pod, await_eq, manifests, merged, shell_check},
};

const PODS: usize = 20;
/// A multiple of the ten seconds at which the cluster's own chores recur.
const SPAN: Duration = Duration::from_secs(10);

pub fn measure(kubeconfig: &str) -> [Row; 2] {
    progress("Scripts: idle");
    let ns = Namespace::new("scripts");
    let pods = real_pods::start(&ns, PODS, &json!({}));
    let before = idle(SPAN);
    progress("Scripts: held shells");
    // The smallest load gets the longest look, in which each check's TTL is started again once.
    let held = under_controller(kubeconfig, &ns, &pods, "Auto", SPAN * 3);
    progress("Scripts: exec: Direct");
    let direct = under_controller(kubeconfig, &ns, &pods, "Direct", SPAN);
    let after = idle(SPAN);
    real_pods::remove(&ns, &pods);

    progress("Scripts: the kubelet's probe");
    let probe = json!({"readinessProbe": {
        "exec": {"command": ["sh", "-c", NOTE_THE_TIME]}, "periodSeconds": 1, "timeoutSeconds": 5,
    }});
    let spec = json!({"containers": [merged(manifests::web_container(), &probe)]});
    let pods = real_pods::start(&ns, PODS, &spec);
    let kubelet = Load::of(&pods, SPAN);
    real_pods::remove(&ns, &pods);

    eprintln!("    busy cores when idle: {before:.3} before and {after:.3} after");
    let idle = f64::midpoint(before, after);
    let (cost, describe) = (|load: &Load| load.cost(idle), |load: &Load| load.describe(idle));
    [("the kubelet's exec probe", kubelet, 10.0), ("`exec: Direct`", direct, 8.0)].map(
        |(name, baseline, share)| Row {
            what: format!("Whole-machine CPU per script run, {PODS} pods, against {name}"),
            figure: format!("{} (1/{:.1})", describe(&held), cost(&baseline) / cost(&held)),
            baseline: Some(describe(&baseline)),
            target: format!("at most 1/{share}"),
            // A cost below nothing means that something else was using the machine.
            met: cost(&held) > 0.0 && cost(&held) * share <= cost(&baseline),
        },
    )
}

fn under_controller(
    kubeconfig: &str,
    ns: &Namespace,
    pods: &[Pod],
    exec: &str,
    span: Duration,
) -> Load {
    let _controller = Controller::start(kubeconfig, &flags_for(&ns.name));
    let check = merged(shell_check("alive", NOTE_THE_TIME), &json!({"script": {"exec": exec}}));
    let registration = ns.create(&manifests::registration("web", &json!({"checks": [check]})));
    await_eq("the passing pods", || registration.status()["passing"].take(), &json!(PODS));
    let load = Load::of(pods, span);
    registration.delete();
    registration.await_gone();
    load
}
