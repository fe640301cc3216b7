//! When the catalog is read. These reads can be slow, so they run beside the polls, one at a time.
//!
//! For an agent, such a read shows whether the catalog has what the agent has. Where the catalog is
//! itself the registry, it is the resync.

use std::time::Duration;

use crate::model::{problem::Problem, time::Timestamp};

/// The time between reads that leave something in doubt doubles from the first to the second.
const SOONEST: Duration = Duration::from_millis(50);
pub(super) const LATEST: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct CatalogReads {
    /// How many have begun, which also numbers the latest.
    pub begun: u64,
    /// Why the latest failed.
    pub problem: Option<Problem>,
    /// For the one in flight, its start and the latest poll to have begun before it.
    pub in_flight: Option<(Timestamp, u64)>,
    ended_at: Option<Timestamp>,
    /// Since when something about an agent's entries has been in doubt.
    wanted_since: Option<Timestamp>,
    /// Reads in a row that failed or left a doubt.
    misses: u32,
}

impl CatalogReads {
    /// Asks for a read, which comes later each time that the last did not help.
    pub fn request(&mut self, now: Timestamp) {
        self.wanted_since.get_or_insert(now);
    }

    /// Asks for a read because of a change that is new.
    pub fn request_soon(&mut self, now: Timestamp) {
        self.request(now);
        self.misses = if self.problem.is_some() { self.misses } else { 0 };
    }

    /// When the read that was asked for may begin. While many instances are being registered, each
    /// read would be out of date as it ended, so they are rare.
    pub fn requested_at(&self, is_registering: bool) -> Option<Timestamp> {
        let pause = SOONEST * 2_u32.pow(self.misses.min(8));
        self.no_sooner(self.wanted_since?, if is_registering { LATEST } else { LATEST.min(pause) })
    }

    /// The time `wanted`, or `pause` after the last read ended if that is later.
    pub fn no_sooner(&self, wanted: Timestamp, pause: Duration) -> Option<Timestamp> {
        let at = self.ended_at.map_or(wanted, |ended| wanted.max(ended + pause));
        self.in_flight.is_none().then_some(at)
    }

    pub fn begin(&mut self, latest_poll: u64, now: Timestamp) {
        self.begun += 1;
        (self.in_flight, self.wanted_since) = (Some((now, latest_poll)), None);
    }

    pub fn end(&mut self, problem: Option<Problem>, leaves_doubt: bool, now: Timestamp) {
        let is_miss = leaves_doubt || problem.is_some();
        (self.problem, self.ended_at) = (problem, Some(now));
        self.misses = if is_miss { self.misses.saturating_add(1) } else { 0 };
        if is_miss {
            self.request(now);
        }
    }

    pub fn has_ended_once(&self) -> bool {
        self.ended_at.is_some()
    }
}
