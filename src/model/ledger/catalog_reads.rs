//! Looks at the catalog. They can be slow, so they run beside the polls, one at a time.
//!
//! For an agent, a look shows whether the catalog has what the agent has. Where the catalog is itself
//! the registry, a look is the resync.

use std::time::Duration;

use super::{Reachability, RegistryState};
use crate::model::{
    problem::{Problem, Reason},
    registry::CatalogView,
    time::Timestamp,
};

/// The time between looks that leave something in doubt doubles from the first to the second.
const SOONEST: Duration = Duration::from_millis(50);
const LATEST: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct CatalogReads {
    /// How many have begun, which also numbers the latest.
    pub begun: u64,
    /// For the one in flight, its start and the latest poll to have begun before it.
    in_flight: Option<(Timestamp, u64)>,
    ended_at: Option<Timestamp>,
    /// Since when something about an agent's entries has been in doubt.
    wanted_since: Option<Timestamp>,
    /// Looks in a row that failed or left a doubt.
    misses: u32,
    problem: Option<Problem>,
}

impl CatalogReads {
    /// Asks for a look, which comes later each time that the last did not help.
    pub fn request(&mut self, now: Timestamp) {
        self.wanted_since.get_or_insert(now);
    }

    /// Asks for a look at a change that is new.
    pub fn request_soon(&mut self, now: Timestamp) {
        self.request(now);
        self.misses = if self.problem.is_some() { self.misses } else { 0 };
    }

    pub fn is_in_flight(&self) -> bool {
        self.in_flight.is_some()
    }
}

impl RegistryState {
    pub(super) fn next_catalog_read_at(&self) -> Option<Timestamp> {
        let CatalogReads { in_flight: None, ended_at, wanted_since, misses, .. } =
            self.catalog_reads
        else {
            return None;
        };
        if !self.has_inventory || !matches!(self.reachability, Reachability::Readable { .. }) {
            return None;
        }
        let (wanted, pause) = if self.backend.lists_slowly() {
            (self.resync_at, LATEST.min(self.settings.resync_interval))
        } else if !self.backend.syncs_to_catalog() {
            return None;
        } else if self.work_queue.has_registrations() {
            // While many are registered, each look would be out of date as it ended.
            (wanted_since?, LATEST)
        } else {
            (wanted_since?, LATEST.min(SOONEST * 2_u32.pow(misses.min(8))))
        };
        Some(ended_at.map_or(wanted, |ended| wanted.max(ended + pause)))
    }

    /// Begins a look, and answers whether one was due.
    pub fn begin_catalog_read(&mut self, now: Timestamp) -> bool {
        let is_due = self.next_catalog_read_at().is_some_and(|at| at <= now);
        if is_due {
            self.catalog_reads.begun += 1;
            (self.catalog_reads.in_flight, self.catalog_reads.wanted_since) =
                (Some((now, self.reads)), None);
            if self.backend.lists_slowly() {
                self.resync_at = now + self.settings.resync_interval;
            }
        }
        is_due
    }

    pub fn finish_catalog_read(&mut self, outcome: Result<CatalogView, Problem>, now: Timestamp) {
        let Some((began, read)) = self.catalog_reads.in_flight.take() else { return };
        let failure = match outcome {
            Err(problem) => Some(problem),
            Ok(view) if self.backend.lists_slowly() => {
                self.take_in_services(view.inventory, read, began, now);
                None
            }
            Ok(mut view) => {
                let cut_off = view.cut_off.take();
                self.take_in_published(view, self.catalog_reads.begun, now);
                cut_off
            }
        };
        self.catalog_reads.problem = failure.map(|problem| {
            if self.backend.lists_slowly() {
                self.resync_at = now;
                return problem.at("cannot compare whole services");
            }
            Reason::CatalogOutOfSync
                .because(format!("its agent cannot ask the servers what clients see: {problem}"))
        });
        let mut is_in_doubt = self.catalog_reads.problem.is_some();
        for (id, entry) in &mut self.entries {
            is_in_doubt |= !entry.is_published();
            self.work_queue.review(id, entry, now);
        }
        self.catalog_reads.ended_at = Some(now);
        self.catalog_reads.misses =
            if is_in_doubt { self.catalog_reads.misses.saturating_add(1) } else { 0 };
        if is_in_doubt {
            self.catalog_reads.request(now);
        }
    }

    /// Why the last look at the catalog failed.
    pub fn catalog_problem(&self) -> Option<&Problem> {
        self.catalog_reads.problem.as_ref()
    }

    /// Whether it has yet to hear how things stand. Until then, all that it knows is that it does not.
    pub fn is_starting(&self) -> bool {
        match self.reachability {
            Reachability::NotYet => true,
            Reachability::Readable { .. } => {
                self.backend.syncs_to_catalog() && self.catalog_reads.ended_at.is_none()
            }
            Reachability::Lost { .. } => false,
        }
    }
}
