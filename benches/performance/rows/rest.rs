//! `rest`: the controller's own CPU at rest with agents, against that of the last release.
//!
//! Each makes a cold start against empty agents. Rest begins once the agents have run every check, and
//! lasts for 30 s, which hold one full resync.

use super::scaling::RESYNC;
use crate::{
    report::{Row, progress},
    rig::{agents, controller::Build, fleet::Fleet, run::Run},
};

/// In millicores.
pub fn sample(run: &Run) -> f64 {
    progress(format!("At rest with {} pods, once all are probed", run.pods));
    for agent in &run.agents.clients {
        agent.await_probed("/v1/agent/checks", run.pods / agents::COUNT);
    }
    run.controller.millicores_over(RESYNC)
}

pub fn compare(ours: f64, fleet: &Fleet, kubeconfig: &str) -> Row {
    let released = sample(&Run::start_build(Build::Released, fleet, kubeconfig));
    let what = format!("Agents, {} pods: the controller's CPU at rest", fleet.size);
    Row::against_released(what, ("millicores", 1), [ours, released], 3)
}
