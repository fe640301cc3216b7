//! Script checks behave the same whether or not their shell is held between runs.
//!
//! That is decided when a run ends, so a test of a first run, or of direct runs, needs only one setting.

macro_rules! with_any_shells {
    ($($scenarios:tt)+) => {
        test_each!({held: Shells::Held, never_held: Shells::NeverHeld} $($scenarios)+);
    };
}

mod harm;
mod runs;
mod sharing;
mod streams;
mod unreachable;
mod unruly;

use std::ops::Deref;

use crate::{harness::*, support::*};

#[derive(Clone, Copy, PartialEq)]
enum Shells {
    /// The default.
    Held,
    NeverHeld,
    /// There is one place, and another pod has it.
    PastTheCap,
}

/// An application, with a controller of its own.
struct Bench {
    controller: Controller,
    rig: Rig<SharedAgent>,
}

impl Bench {
    fn start(prefix: &str, shells: Shells) -> Self {
        let rig = Rig::sharing_consul(prefix);
        let controller = match shells {
            Shells::Held => rig.start(),
            Shells::NeverHeld => rig.launch().flag("max-held-shells", "0").start(),
            Shells::PastTheCap => rig.launch().flag("max-held-shells", "1").start(),
        };
        if shells == Shells::PastTheCap {
            let labels = json!({"app": "first-come"});
            let template = manifests::web_pod(&json!({}));
            rig.app
                .ns
                .run("first-come", &merged(template, &json!({"metadata": {"labels": labels}})));
            let check = merged(shell_check("true", "true"), &json!({"interval": "1m"}));
            // It stays out of Consul, which tests compare with their own pods.
            let spec = json!({"provider": "Kubernetes", "selector": {"matchLabels": labels}, "checks": [check]});
            rig.app.ns.create(&manifests::registration("first-come", &spec));
            controller.await_metric("proconsul_held_shells", 1);
        }
        Self { controller, rig }
    }

    /// How many exec streams the controller has opened to a pod.
    fn streams_to(&self, pod: &Pod) -> usize {
        let path = format!("/pods/{}/exec", pod.name);
        self.rig.links.api.calls(|call| call.path.contains(&path)).len()
    }
}

impl Deref for Bench {
    type Target = App;

    fn deref(&self) -> &App {
        &self.rig.app
    }
}
