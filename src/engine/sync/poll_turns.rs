//! Limits the polls in flight. A new leader would otherwise ask thousands of agents at once, hold all
//! their replies in memory, and then go on polling them in step.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use crate::model::{registry_key::RegistryKey, time::Timestamp};

const IN_FLIGHT: usize = 128;
/// A poll that takes longer no longer counts, so agents that hang hold up no others for long.
const LONGEST_TURN: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct PollTurns {
    /// When the turn of each poll in flight ends.
    in_flight: BTreeMap<RegistryKey, Timestamp>,
    line: VecDeque<RegistryKey>,
    in_line: BTreeSet<RegistryKey>,
}

impl PollTurns {
    pub fn has_room(&mut self, now: Timestamp) -> bool {
        if self.in_flight.len() >= IN_FLIGHT {
            self.in_flight.retain(|_, end| now < *end);
        }
        self.in_flight.len() < IN_FLIGHT
    }

    pub fn begin(&mut self, key: &RegistryKey, now: Timestamp) {
        self.in_flight.insert(key.clone(), now + LONGEST_TURN);
    }

    pub fn end(&mut self, key: &RegistryKey) {
        self.in_flight.remove(key);
    }

    pub fn wait(&mut self, key: &RegistryKey) {
        if self.in_line.insert(key.clone()) {
            self.line.push_back(key.clone());
        }
    }

    /// The registry that has waited longest, if there is room for its poll.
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
