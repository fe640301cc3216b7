//! Builds what it can of the checks, when a spec cannot be built into a whole instance.
//!
//! The leader that registered an instance goes on with the checks that it already has. A new leader has
//! only the broken spec. It must neither leave a dead pod passing, nor let a healthy pod's TTL run out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    checks::ttl,
    planner::{Inputs, Planner},
};
use crate::{
    api,
    model::{
        instance::{Check, Instance, ServiceId},
        interpolate::Room,
        registry_key::RegistryKind,
    },
};

#[derive(Debug, Default, PartialEq)]
pub struct Salvage {
    /// An instance with no service to speak of, and those of its checks that can be built.
    pub instance: Option<Arc<Instance>>,
    /// How long the status of each check of the spec may stand.
    pub ttls: BTreeMap<String, Duration>,
}

/// For the instance with this ID, which may be a sidecar's.
pub fn salvage(inputs: &Inputs<'_>, id: &ServiceId, kind: RegistryKind) -> Salvage {
    let (room, sidecar) =
        (Room::default(), inputs.spec.sidecar().filter(|_| id.parent().is_some()));
    let specified: &[api::Check] = match sidecar {
        Some(sidecar) => &sidecar.checks,
        None if id.parent().is_some() => &[],
        None => &inputs.spec.checks,
    };
    // Tags are written with the whole service, so a check that sets them is of no use here.
    let specified = || specified.iter().filter(|check| check.tags.is_none());
    let checks = || -> Option<Vec<Check>> {
        let planner = Planner::new(inputs, &room).ok()?;
        let planner = sidecar.map_or(Ok(planner), |sidecar| planner.within(sidecar)).ok()?;
        let built = specified().filter_map(|check| planner.check(check).ok());
        Some(built.chain(sidecar.and_then(|it| planner.listening_check(it).ok()?)).collect())
    };
    Salvage {
        instance: checks().map(|checks| Instance::unbuilt(id, checks).bound_for(kind).into()),
        ttls: specified().map(|check| (check.name.clone(), ttl(check))).collect(),
    }
}
