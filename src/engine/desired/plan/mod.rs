//! Builds the instance that a pod should have.

mod address;
mod checks;
mod planner;
mod salvage;
mod service;
mod sidecar;
mod tag_checks;

use self::planner::Planner;
pub use self::{
    planner::Inputs,
    salvage::{Salvage, salvage},
};
use crate::model::{instance::Instance, interpolate::Room, problem::Problem};

#[derive(Debug)]
pub struct Planned {
    pub instance: Instance,
    pub sidecar: Option<Instance>,
}

pub fn plan(inputs: &Inputs<'_>) -> Result<Planned, Problem> {
    let (spec, room) = (inputs.spec, Room::default());
    let planner = Planner::new(inputs, &room)?;
    let service = planner.service()?;
    let sidecar = spec.sidecar().map(|sidecar| planner.sidecar(sidecar, &service)).transpose()?;
    let mut checks = planner.checks("spec.checks", &spec.checks)?;
    checks.extend(spec.mirror_readiness.then(|| planner.pod_ready()));
    let instance =
        Instance { tag_checks: planner.tag_checks()?, ..Instance::sealed(service, checks) };
    Ok(Planned { instance, sidecar })
}

#[cfg(test)]
mod tests;
