//! Begins and ends the reads of one registry: its polls, its resyncs, and its reads of the catalog.

use super::{
    catalog_reads::{self, CatalogRead},
    state::RegistryState,
    unmarked,
};
use crate::model::{
    problem::{Problem, Reason},
    registry::{CatalogView, Extent, Inventory, ReadKind, Snapshot},
    time::Timestamp,
};

impl RegistryState {
    /// Begins a poll, if one is due.
    pub fn begin_read(&mut self, now: Timestamp) -> Option<ReadKind> {
        self.next_read_at().filter(|&at| at <= now)?;
        self.polls.begin(now);
        Some(if self.is_resync_due(now) {
            ReadKind::Everything
        } else if self.reachability().is_reached() {
            ReadKind::Changes(self.entries.unconfirmed())
        } else {
            ReadKind::Checks
        })
    }

    /// Whether the next poll lists the services too.
    pub fn is_resync_due(&self, now: Timestamp) -> bool {
        if self.kind.lists_slowly() { !self.has_inventory } else { self.resync_at <= now }
    }

    pub fn finish_read(&mut self, outcome: Result<Snapshot, Problem>, now: Timestamp) {
        let mut snapshot = match outcome {
            Ok(snapshot) => snapshot,
            Err(problem) => {
                // An agent may come back as another, or without its data. The catalog stays as it was.
                if !self.kind.lists_slowly() {
                    self.resync_at = now;
                }
                return self.entries.miss_poll(self.polls.fail(problem, now), now);
            }
        };
        let (has_recovered, is_resync) = (self.polls.succeed(now), snapshot.inventory.is_some());
        if snapshot.extent == Extent::All {
            self.node_in_maintenance = snapshot.node_in_maintenance;
        }
        if let Some(inventory) = snapshot.inventory.take() {
            self.resync_at = self.polls.after(self.settings.resync_interval);
            self.take_in_inventory(inventory, self.polls.begun, self.polls.asked, now);
            self.catalog_reads.request_whole(now);
        }
        if has_recovered {
            self.entries.recover(now);
        }
        let read = self.polls.begun;
        if self.entries.take_in_checks(snapshot, read, &mut self.catalog_reads, now) && !is_resync {
            // The new service may be ours, from a registration that timed out and arrived late.
            self.resync_at = now;
        }
    }

    /// Begins a read of the catalog, if one is due.
    pub fn begin_catalog_read(&mut self, now: Timestamp) -> Option<&CatalogRead> {
        self.next_catalog_read_at().filter(|&at| at <= now)?;
        if self.kind.lists_slowly() {
            self.resync_at = now + self.settings.resync_interval;
        }
        Some(self.catalog_reads.begin(self.polls.begun, self.entries.unpublished(), now))
    }

    pub fn finish_catalog_read(&mut self, outcome: Result<CatalogView, Problem>, now: Timestamp) {
        let Some(CatalogRead { began, latest_poll, only }) = self.catalog_reads.in_flight.take()
        else {
            return;
        };
        let cut_off = |problem: Problem| {
            Reason::CatalogOutOfSync
                .because(format!("its agent cannot ask the servers what clients see: {problem}"))
        };
        let problem = match (outcome, self.kind.lists_slowly()) {
            (Ok(view), true) => {
                self.take_in_inventory(view.inventory, latest_poll, began, now);
                None
            }
            (Err(problem), true) => {
                self.resync_at = now;
                Some(problem.at("cannot compare whole services"))
            }
            (Ok(mut view), false) => {
                let problem = view.cut_off.take().map(cut_off);
                if only.is_some() && self.is_catalog_hidden != view.is_hidden {
                    self.catalog_reads.request_whole(now);
                }
                self.is_catalog_hidden = view.is_hidden;
                let read = self.catalog_reads.begun;
                self.entries.take_in_published(view, only.as_ref(), read, &self.settings, now);
                problem
            }
            (Err(problem), false) => Some(cut_off(problem)),
        };
        match &only {
            Some(id) => self.entries.edit(id, now, |_| ()),
            None => self.entries.review_all(now),
        }
        let leaves_doubt = self.entries.unpublished().next().is_some();
        self.catalog_reads.end(problem, leaves_doubt, now);
    }

    pub fn next_read_at(&self) -> Option<Timestamp> {
        if self.kind.needs_no_polls() {
            return self.polls.next_at(&self.settings, false).map(|at| at.max(self.resync_at));
        }
        // A catalog's poll is one small query, which may show that a restore has brought back dead pods.
        let is_cheap = self.kind.lists_slowly() && self.has_inventory;
        self.polls.next_at(&self.settings, self.is_empty() && !is_cheap)
    }

    /// The read of the catalog that is in flight.
    pub fn catalog_read(&self) -> Option<&CatalogRead> {
        self.catalog_reads.in_flight.as_ref()
    }

    pub fn next_catalog_read_at(&self) -> Option<Timestamp> {
        if !self.has_inventory || !self.reachability().is_reached() {
            None
        } else if self.kind.lists_slowly() {
            let pause = catalog_reads::LATEST.min(self.settings.resync_interval);
            self.catalog_reads.no_sooner(self.resync_at, pause)
        } else {
            let at = self.catalog_reads.requested_at(self.entries.queue().has_registrations());
            at.filter(|_| self.kind.syncs_to_catalog())
        }
    }

    /// The list began at `began`, when `read` was the latest poll to have begun.
    fn take_in_inventory(&mut self, list: Inventory, read: u64, began: Timestamp, now: Timestamp) {
        self.identity.observe(list.identity, began, now);
        self.has_inventory = true;
        self.began_with_instances.get_or_insert_with(|| {
            list.services.iter().any(|service| self.settings.origin_if_ours(service).is_some())
        });
        if self.kind.needs_no_polls() {
            self.unmarked = unmarked::among(&list.services, |id| self.entry(id).is_some());
        }
        self.entries.take_in_services(list.services, read, &self.settings);
    }
}
