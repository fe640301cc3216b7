//! One controller's life over the fleet, from a cold start against empty agents.

use super::{
    agents::Agents,
    controller::{Build, Controller},
    fleet::Fleet,
    machine,
};
use crate::report::progress;

pub struct Run {
    // First, so that it stops before its agents do.
    pub controller: Controller,
    pub agents: Agents,
    pub pods: usize,
    /// The seconds from the start of the process until the agents held every service.
    pub cold_start: f64,
    /// The CPU time that the controller had used by then.
    pub cold_start_cpu: f64,
}

impl Run {
    /// Returns once all is registered and reported, and the machine is quiet again.
    pub fn start(fleet: &Fleet, kubeconfig: &str) -> Self {
        Self::start_build(Build::Measured, fleet, kubeconfig)
    }

    pub fn start_build(build: Build, fleet: &Fleet, kubeconfig: &str) -> Self {
        let pods = fleet.size;
        progress(format!("Starting a controller on {pods} pods"));
        let agents = Agents::start();
        machine::settle();
        let controller = Controller::start_build(build, kubeconfig, &fleet.flags());
        let cold_start = (agents.await_services(pods) - controller.started).as_secs_f64();
        let cold_start_cpu = controller.cpu();
        agents.await_catalog(pods);
        fleet.await_reported();
        machine::settle();
        Self { controller, agents, pods, cold_start, cold_start_cpu }
    }
}
