//! Has the agents take turns at reading the catalog. Each reply lists every service and check of a
//! node, so after a cold start the replies of all agents together would be a fifth of our memory.

use std::time::Duration;

use super::{registry::RegistryState, states::States};
use crate::{
    engine::io::{Effect, Effects},
    model::time::Timestamp,
};

/// No read begins while the reads in flight cover this many instances.
const INSTANCES_IN_FLIGHT: usize = 400;
/// A read that takes longer no longer counts, so an agent that hangs holds up no other.
const LONGEST_TURN: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct CatalogTurns {
    /// Set while reads wait for their turn.
    full_until: Option<Timestamp>,
}

impl CatalogTurns {
    /// Begins the reads that are due and that there is room for. Those that have waited longest go first.
    pub fn begin(&mut self, states: &mut States, now: Timestamp, effects: &mut Effects) {
        let (mut load, mut due) = (0, Vec::new());
        for (key, state) in states.all_mut() {
            // The catalog as a registry reads its nodes at a pace of its own.
            let size = if key.kind.syncs_to_catalog() { state.entries().len() } else { 0 };
            if state.catalog_read_began().is_some_and(|began| now < began + LONGEST_TURN) {
                load += size;
            }
            if let Some(at) = state.next_catalog_read_at().filter(|at| *at <= now) {
                due.push((at, size, key, state));
            }
        }
        due.sort_by_key(|(at, ..)| *at);
        self.full_until = None;
        for (_, size, key, state) in due {
            if load >= INSTANCES_IN_FLIGHT {
                self.full_until = Some(now + LONGEST_TURN);
            } else if state.begin_catalog_read(now) {
                load += size;
                effects.push(Effect::ReadCatalog(key.clone()));
            }
        }
    }

    pub fn poll_timeout(&self, states: &States) -> Option<Timestamp> {
        let next =
            states.all().map(|(_, state)| state).filter_map(RegistryState::next_catalog_read_at);
        self.full_until.or_else(|| next.min())
    }
}
