//! Tells the other components what is known of one registry and of its entries.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use super::{
    entry::Entry, identity::Identity, polls::Reachability, state::RegistryState, unmarked::Unmarked,
};
use crate::model::{
    health::{CheckResult, Status},
    instance::{Check, Probe, ServiceId},
    problem::{Problem, Reason},
    registry::StatusSource,
    registry_key::RegistryKind,
    time::Timestamp,
};

/// How far past two poll intervals the last answer may lie, for a registry to count as readable.
const POLL_SLACK: Duration = Duration::from_secs(1);

impl RegistryState {
    /// The entries that have changed since the last call. A change in how the registry itself is
    /// doing counts as a change in all of them.
    pub fn take_changed(&mut self) -> BTreeSet<ServiceId> {
        let mut changed = self.entries.take_changed();
        let flags = [self.is_starting(), self.identity.is_known(), self.is_catalog_hidden];
        let troubles = (self.reachability().problem(), self.catalog_problem());
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let digest = hasher.hash_one((flags, troubles, self.node_in_maintenance));
        if std::mem::replace(&mut self.digest, digest) != digest {
            changed.extend(self.entries().map(|(id, _)| id.clone()));
        }
        changed
    }

    pub fn entry(&self, id: &ServiceId) -> Option<&Entry> {
        self.entries.get(id)
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = (&ServiceId, &Entry)> {
        self.entries.all()
    }

    pub fn is_empty(&self) -> bool {
        self.entries().len() == 0
    }

    /// Whether it holds nothing, and awaits no answer.
    pub fn is_at_rest(&self) -> bool {
        self.is_empty() && !self.polls.is_in_flight && self.catalog_reads.in_flight.is_none()
    }

    /// Whether this leader has yet to learn how things stand in the registry.
    pub fn is_starting(&self) -> bool {
        match self.reachability() {
            Reachability::NotYet => true,
            Reachability::Readable { .. } => {
                self.kind.syncs_to_catalog() && !self.catalog_reads.has_ended_once()
            }
            Reachability::Lost { .. } => false,
        }
    }

    pub fn reachability(&self) -> &Reachability {
        &self.polls.reachability
    }

    /// Whether the latest poll succeeded, and is recent.
    pub fn is_readable(&self, now: Timestamp) -> bool {
        let patience = self.settings.poll_interval * 2 + POLL_SLACK;
        matches!(self.reachability(), Reachability::Readable { at } if now.since(*at) <= patience)
    }

    /// When the poll before the latest was answered, if it was.
    pub fn answered_before(&self) -> Option<Timestamp> {
        self.polls.answered_before
    }

    /// Why the registry has not answered once in this leader's term, if it was asked.
    pub fn first_refusal(&self) -> Option<&Problem> {
        self.reachability().problem().filter(|_| self.began_with_instances.is_none())
    }

    /// Whether the registry had instances of ours before this leader wrote to it.
    pub fn began_with_instances(&self) -> bool {
        self.began_with_instances == Some(true)
    }

    pub fn kind(&self) -> RegistryKind {
        self.kind
    }

    /// Whether its services have been listed once in this term.
    pub fn has_been_listed(&self) -> bool {
        self.began_with_instances.is_some()
    }

    pub fn unmarked(&self) -> &[Unmarked] {
        &self.unmarked
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn node_in_maintenance(&self) -> bool {
        self.node_in_maintenance
    }

    pub fn is_catalog_hidden(&self) -> bool {
        self.is_catalog_hidden
    }

    /// Why the last read of the catalog failed.
    pub fn catalog_problem(&self) -> Option<&Problem> {
        self.catalog_reads.problem.as_ref()
    }

    /// Why the catalog is not going to agree with the agent about this entry.
    pub fn sync_problem(&self, entry: &Entry) -> Option<Problem> {
        if entry.is_published() {
            return None;
        }
        self.catalog_problem().cloned().or_else(|| {
            entry.publication.is_overdue.then(|| {
                Reason::CatalogOutOfSync.because(
                    "the catalog differs from its agent, so clients see something else; \
                     the agent's log says why it cannot sync",
                )
            })
        })
    }

    /// Whether the agent has had time to run the check since anything reset it.
    pub fn is_settled(&self, entry: &Entry, check: &Check) -> bool {
        entry.disturbed.is_none_or(|at| self.polls.answered_as_of >= at + check.period())
    }

    /// What the latest poll proves about a check that we do not run, if anything.
    pub fn evidence<'a>(&self, entry: &'a Entry, check: &Check) -> Option<&'a CheckResult> {
        if !self.reachability().is_reached() || entry.last_read != self.polls.begun {
            return None;
        }
        let reading = entry.reading(&check.name)?;
        if check.probe == Probe::PodReady {
            let own = &entry.results.get(&check.name)?.result;
            return (own.status == reading.result.status).then_some(own);
        }
        let is_trusted = reading.result.status == Status::Passing || self.is_settled(entry, check);
        (reading.source == StatusSource::Result && is_trusted).then_some(&reading.result)
    }
}
