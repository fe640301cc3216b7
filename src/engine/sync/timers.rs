//! Orders the registries by when each is next due for one kind of call, so that finding the next call
//! costs the same among five thousand agents as among five.

use std::collections::BTreeSet;

use crate::model::{registry_key::RegistryKey, time::Timestamp};

#[derive(Default)]
pub struct Timers(BTreeSet<(Timestamp, RegistryKey)>);

impl Timers {
    /// Moves a registry's timer. `set` is where the caller keeps the time that it last gave.
    pub fn reset(&mut self, key: &RegistryKey, set: &mut Option<Timestamp>, to: Option<Timestamp>) {
        if *set != to {
            if let Some(old) = std::mem::replace(set, to) {
                self.0.remove(&(old, key.clone()));
            }
            self.0.extend(to.map(|time| (time, key.clone())));
        }
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.0.first().map(|(time, _)| *time)
    }

    /// The registries whose time has come, beginning with the one that has waited longest.
    pub fn due(&self, now: Timestamp) -> impl Iterator<Item = &RegistryKey> {
        self.0.iter().take_while(move |(time, _)| *time <= now).map(|(_, key)| key)
    }
}
