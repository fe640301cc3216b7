//! All that is known of the instances. `restarts` and `report` base their decisions on it, and cannot
//! change it.

use super::{
    context::Context, desired::DesiredInstances, health::Health, rights::Rights, sync::Registries,
};

pub struct State {
    pub context: Context,
    pub desired: DesiredInstances,
    pub registries: Registries,
    pub health: Health,
    pub rights: Rights,
}
