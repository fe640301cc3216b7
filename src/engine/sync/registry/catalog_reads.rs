//! When the catalog is read. These reads can be slow, so they run beside the polls, one at a time.
//!
//! For an agent, such a read shows whether the catalog has what the agent has. Where the catalog is
//! itself the registry, it is the resync.

use std::time::Duration;

use crate::model::{instance::ServiceId, problem::Problem, time::Timestamp};

/// The time between reads that leave something in doubt doubles from the first to the second.
const SOONEST: Duration = Duration::from_millis(50);
pub(super) const LATEST: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct CatalogReads {
    /// How many have begun, which also numbers the latest.
    pub begun: u64,
    /// Why the latest failed.
    pub problem: Option<Problem>,
    pub in_flight: Option<CatalogRead>,
    ended_at: Option<Timestamp>,
    /// Since when something about an agent's entries has been in doubt.
    wanted_since: Option<Timestamp>,
    /// Reads in a row that failed or left a doubt.
    misses: u32,
    /// The next read must cover every instance.
    needs_whole: bool,
}

#[derive(Clone, Debug)]
pub struct CatalogRead {
    pub began: Timestamp,
    /// The latest poll to have begun before it.
    pub latest_poll: u64,
    /// Set if it speaks for this one instance, and for no other.
    pub only: Option<ServiceId>,
}

impl CatalogReads {
    /// Asks for a read, which comes later each time that the last did not help.
    pub fn request(&mut self, now: Timestamp) {
        self.wanted_since.get_or_insert(now);
    }

    /// Asks for a read that also finds what has changed in the catalog without our knowledge.
    pub fn request_whole(&mut self, now: Timestamp) {
        self.request(now);
        self.needs_whole = true;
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

    /// Most reads follow one pod's event, and ask for no more than its instance. But a read that
    /// follows a miss asks for all.
    pub fn begin<'a>(
        &mut self,
        latest_poll: u64,
        mut in_doubt: impl Iterator<Item = &'a ServiceId>,
        now: Timestamp,
    ) -> &CatalogRead {
        let is_whole = std::mem::take(&mut self.needs_whole);
        let only = match (in_doubt.next(), in_doubt.next()) {
            (Some(id), None) if !is_whole => Some(id.clone()),
            _ => None,
        };
        (self.begun, self.wanted_since) = (self.begun + 1, None);
        self.in_flight.insert(CatalogRead { began: now, latest_poll, only })
    }

    pub fn end(&mut self, problem: Option<Problem>, leaves_doubt: bool, now: Timestamp) {
        let is_miss = leaves_doubt || problem.is_some();
        (self.problem, self.ended_at) = (problem, Some(now));
        self.misses = if is_miss { self.misses.saturating_add(1) } else { 0 };
        if is_miss {
            self.request_whole(now);
        }
    }

    pub fn has_ended_once(&self) -> bool {
        self.ended_at.is_some()
    }
}
