//! Limits how many registries do one kind of heavy work at once. A new leader would otherwise ask thousands
//! of agents for everything, hold all their replies in memory, and then write to them all until each call
//! had timed out.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use crate::model::{registry_key::RegistryKey, time::Timestamp};

pub struct Turns {
    limit: usize,
    /// A turn with no progress for this long no longer counts, so agents that hang hold up no others.
    longest: Duration,
    /// When the turn of each registry that has one ends.
    in_flight: BTreeMap<RegistryKey, Timestamp>,
    line: VecDeque<RegistryKey>,
    in_line: BTreeSet<RegistryKey>,
}

impl Turns {
    pub fn new(limit: usize, longest: Duration) -> Self {
        let (in_flight, line, in_line) = Default::default();
        Self { limit, longest, in_flight, line, in_line }
    }

    pub fn is_taken_by(&self, key: &RegistryKey) -> bool {
        self.in_flight.contains_key(key)
    }

    pub fn has_room(&mut self, now: Timestamp) -> bool {
        if self.in_flight.len() >= self.limit {
            self.in_flight.retain(|_, end| now < *end);
        }
        self.in_flight.len() < self.limit
    }

    /// Begins a turn, or notes its progress.
    pub fn begin(&mut self, key: &RegistryKey, now: Timestamp) {
        self.in_flight.insert(key.clone(), now + self.longest);
    }

    pub fn end(&mut self, key: &RegistryKey) {
        self.in_flight.remove(key);
    }

    pub fn wait(&mut self, key: &RegistryKey) {
        if self.in_line.insert(key.clone()) {
            self.line.push_back(key.clone());
        }
    }

    /// The registry that has waited longest, if there is room for it.
    pub fn next_in_line(&mut self, now: Timestamp) -> Option<RegistryKey> {
        if self.line.is_empty() || !self.has_room(now) {
            return None;
        }
        self.in_line.take(&self.line.pop_front()?)
    }

    pub fn poll_timeout(&self) -> Option<Timestamp> {
        self.line.front().and_then(|_| self.in_flight.values().min().copied())
    }
}
