//! Has the agents take turns at reading the catalog. A reply may list every service and check of a
//! node, so after a cold start the replies of all agents together would be a fifth of our memory.

use std::{collections::BTreeSet, time::Duration};

use super::{registry::RegistryState, states::States};
use crate::{
    engine::io::{Effect, Effects},
    model::{registry_key::RegistryKey, time::Timestamp},
};

/// No read begins while the reads in flight cover this many instances, or as many as there are
/// registries if that is more. Thousands of agents must each get a turn in every resync.
const INSTANCES_IN_FLIGHT: usize = 400;
/// A read that takes longer no longer counts, so an agent that hangs holds up no other.
const LONGEST_TURN: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct CatalogTurns {
    /// Set while reads wait for their turn.
    full_until: Option<Timestamp>,
    /// The registries whose reads may still count.
    reading: BTreeSet<RegistryKey>,
}

impl CatalogTurns {
    /// Begins the reads that are due and that there is room for. Those that have waited longest go first.
    pub fn begin(&mut self, states: &mut States, now: Timestamp, effects: &mut Effects) {
        self.full_until = None;
        let mut load = None;
        loop {
            let Some(key) = states.schedule().catalog_reads.due(now).next().cloned() else {
                return;
            };
            let load = load.get_or_insert_with(|| self.load(states, now));
            if *load >= INSTANCES_IN_FLIGHT.max(states.count()) {
                self.full_until = Some(now + LONGEST_TURN);
                return;
            }
            let begin = |state: &mut RegistryState| state.begin_catalog_read(now).cloned();
            let Some(read) = states.call(&key, begin).flatten() else { return };
            *load += states.get(&key).map_or(0, size);
            self.reading.insert(key.clone());
            effects.push(Effect::ReadCatalog(key, read.only));
        }
    }

    pub fn poll_timeout(&self, states: &States) -> Option<Timestamp> {
        self.full_until.or_else(|| states.schedule().catalog_reads.next())
    }

    /// How many instances the reads in flight cover.
    fn load(&mut self, states: &States, now: Timestamp) -> usize {
        let began = |key: &RegistryKey| Some(states.get(key)?.catalog_read()?.began);
        self.reading.retain(|key| began(key).is_some_and(|began| now < began + LONGEST_TURN));
        self.reading.iter().filter_map(|key| states.get(key)).map(size).sum()
    }
}

/// The catalog as a registry reads its nodes at a pace of its own.
fn size(state: &RegistryState) -> usize {
    match state.catalog_read() {
        _ if !state.kind().syncs_to_catalog() => 0,
        Some(read) if read.only.is_some() => 1,
        _ => state.entries().len(),
    }
}
