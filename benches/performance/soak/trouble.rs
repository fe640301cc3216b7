//! One round of the soak. Each step waits for its effect, so a round that did nothing fails.
//!
//! 1. The pods of a Deployment are all replaced: half deleted, and half restarted for a failing script.
//! 2. In the pods that last, a script and its child hang until they time out.
//! 3. Every exec stream is cut: once while those scripts hang, and once after they have recovered.

use std::{fmt, time::Duration};

use serde_json::json;

use crate::{
    rig::{
        controller::{Controller, flags_for},
        real_pods,
        relay::Relay,
        sleep_within,
    },
    support::{App, Pod, await_eq, await_that, manifests, merged, script_check, shell_check},
};

const LASTING: usize = 6;
const PASSING_THROUGH: usize = 2;
const CHECKS: &[&str] = &["alive", "direct", "pod-ready", "slow"];

#[derive(Default)]
pub struct Tally {
    replaced: usize,
    timeouts: usize,
    cuts: usize,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { replaced, timeouts, cuts } = self;
        write!(f, "{replaced} pods replaced, at least {timeouts} timeouts and {cuts} streams cut")
    }
}

pub struct Scene {
    pub controller: Controller,
    /// These live through the whole soak, so whatever is left in them adds up.
    pub lasting: Vec<Pod>,
    pub tally: Tally,
    relay: Relay,
    app: App,
}

impl Scene {
    pub fn start() -> Self {
        let (app, relay) = (App::new("soak"), Relay::start());
        let lasting = real_pods::start(&app.ns, LASTING, &json!({}));
        let template = manifests::web_pod(&json!({}));
        app.ns.create(&manifests::workload("Deployment", PASSING_THROUGH, &template));
        let controller = Controller::start(&relay.kubeconfig, &flags_for(&app.ns.name));
        // Without `wait`, the shell would become the last `sleep`, whose child is left running.
        let hang = "if [ -e /tmp/hang ]; then sleep 4242 & sleep 4242; wait; fi";
        let slow = shell_check("slow", hang);
        let direct = json!({"interval": "10s", "script": {"exec": "Direct"}});
        app.register_checks(&[
            script_check(),
            merged(slow, &json!({"timeout": "1s"})),
            merged(shell_check("direct", "true"), &direct),
        ]);
        app.watch(&json!({
            "checks": ["alive"], "limit": 2, "maxConcurrent": 10, "cooldown": "1s",
            "budget": {"attempts": 10, "interval": "1m"},
        }));
        let scene = Self { controller, lasting, tally: Tally::default(), relay, app };
        scene.await_health();
        scene
    }

    pub fn round(&mut self) {
        let mut leaving = self.await_health();
        leaving.retain(|pod| self.lasting.iter().all(|lasting| lasting.uid != pod.uid));
        for (number, pod) in leaving.iter().enumerate() {
            if number % 2 == 0 { pod.object().delete() } else { pod.script_exits(2) }
        }

        for pod in &self.lasting {
            pod.sh("touch /tmp/hang");
        }
        for pod in &self.lasting {
            self.app.instance(pod).await_check("slow", "critical", "timed out");
            self.tally.timeouts += 1;
        }
        self.cut();
        for pod in &self.lasting {
            pod.sh("rm /tmp/hang");
        }

        for pod in &leaving {
            pod.object().await_gone();
            self.tally.replaced += 1;
        }
        self.await_health();
        self.cut();
        // Fresh results, which only new streams can have brought.
        self.app.instance(&self.lasting[fastrand::usize(..LASTING)]).await_runs(3);
        // A second shell, which a slow run called for, goes once it is not needed.
        let held = || self.controller.gauge("proconsul_held_shells");
        await_eq("the held shells", held, &Some((LASTING + PASSING_THROUGH) as f64));
    }

    fn cut(&mut self) {
        sleep_within(Duration::from_secs(1));
        self.tally.cuts += await_that("a stream to cut", || self.relay.cut_streams(), |n| *n > 0);
    }

    /// Waits until Consul holds exactly the pods that should be there, all passing.
    fn await_health(&self) -> Vec<Pod> {
        let pods = real_pods::await_running(&self.app.ns, LASTING + PASSING_THROUGH);
        self.app.await_passing(&pods, CHECKS);
        pods
    }
}
