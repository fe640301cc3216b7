//! Looks at the catalog. They can be slow, so they run beside the polls, one at a time.
//!
//! For an agent, a look shows whether the catalog has what the agent has. Where the catalog is itself
//! the registry, a look is the resync.

use std::time::Duration;

use super::{CatalogView, Contact, Ledger};
use crate::model::{
    problem::{Problem, Reason},
    time::Moment,
};

/// The time between looks that leave something in doubt doubles from the first to the second.
const SOONEST: Duration = Duration::from_millis(50);
const LATEST: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Looks {
    /// How many have begun, which also numbers the latest.
    pub begun: u64,
    /// For the one in flight, its start and the latest poll to have begun before it.
    in_flight: Option<(Moment, u64)>,
    ended_at: Option<Moment>,
    /// Since when something about an agent's entries has been in doubt.
    wanted_since: Option<Moment>,
    /// Looks in a row that failed or left a doubt.
    misses: u32,
    problem: Option<Problem>,
}

impl Looks {
    /// Asks for a look, which comes later each time that the last did not help.
    pub fn want(&mut self, now: Moment) {
        self.wanted_since.get_or_insert(now);
    }

    /// Asks for a look at a change that is new.
    pub fn want_soon(&mut self, now: Moment) {
        self.want(now);
        self.misses = if self.problem.is_some() { self.misses } else { 0 };
    }

    pub fn is_in_flight(&self) -> bool {
        self.in_flight.is_some()
    }
}

impl Ledger {
    pub(super) fn next_look_at(&self) -> Option<Moment> {
        let Looks { in_flight: None, ended_at, wanted_since, misses, .. } = self.looks else {
            return None;
        };
        if !self.has_inventory || !matches!(self.contact, Contact::Readable { .. }) {
            return None;
        }
        let (wanted, pause) = if self.backend.lists_slowly() {
            (self.resync_at, LATEST.min(self.settings.resync_interval))
        } else if !self.backend.syncs_to_catalog() {
            return None;
        } else if self.agenda.has_registrations() {
            // While many are registered, each look would be out of date as it ended.
            (wanted_since?, LATEST)
        } else {
            (wanted_since?, LATEST.min(SOONEST * 2_u32.pow(misses.min(8))))
        };
        Some(ended_at.map_or(wanted, |ended| wanted.max(ended + pause)))
    }

    /// Begins a look, and answers whether one was due.
    pub fn begin_look(&mut self, now: Moment) -> bool {
        let is_due = self.next_look_at().is_some_and(|at| at <= now);
        if is_due {
            self.looks.begun += 1;
            (self.looks.in_flight, self.looks.wanted_since) = (Some((now, self.reads)), None);
            if self.backend.lists_slowly() {
                self.resync_at = now + self.settings.resync_interval;
            }
        }
        is_due
    }

    pub fn finish_look(&mut self, outcome: Result<CatalogView, Problem>, now: Moment) {
        let Some((began, read)) = self.looks.in_flight.take() else { return };
        let failure = match outcome {
            Err(problem) => Some(problem),
            Ok(view) if self.backend.lists_slowly() => {
                self.take_in_services(view.inventory, read, began, now);
                None
            }
            Ok(mut view) => {
                let cut_off = view.cut_off.take();
                self.take_in_published(view, self.looks.begun, now);
                cut_off
            }
        };
        self.looks.problem = failure.map(|problem| {
            if self.backend.lists_slowly() {
                self.resync_at = now;
                return problem.at("cannot compare whole services");
            }
            Reason::CatalogOutOfSync
                .because(format!("its agent cannot ask the servers what clients see: {problem}"))
        });
        let mut is_in_doubt = self.looks.problem.is_some();
        for (id, entry) in &mut self.entries {
            is_in_doubt |= !entry.is_published();
            self.agenda.review(id, entry, now);
        }
        self.looks.ended_at = Some(now);
        self.looks.misses = if is_in_doubt { self.looks.misses.saturating_add(1) } else { 0 };
        if is_in_doubt {
            self.looks.want(now);
        }
    }

    /// Why the last look at the catalog failed.
    pub fn catalog_problem(&self) -> Option<&Problem> {
        self.looks.problem.as_ref()
    }

    /// Whether it has yet to hear how things stand. Until then, all that it knows is that it does not.
    pub fn is_starting(&self) -> bool {
        match self.contact {
            Contact::NotYet => true,
            Contact::Readable { .. } => {
                self.backend.syncs_to_catalog() && self.looks.ended_at.is_none()
            }
            Contact::Lost { .. } => false,
        }
    }
}
