//! One registry, such as one Consul agent: what it should hold, what it does hold, and the calls that
//! close the gap.
//!
//! ```text
//! register, keep, remove, report ──▶ ┌─────────┐ ── begin_write, begin_read ──▶ the registry
//!                                    │ entries │
//!  entry, evidence, take_changed ◀── └─────────┘ ◀─ finish_write, finish_read ──┘
//! ```
//!
//! An instance has one write in flight at a time, so its writes cannot overtake each other. Reads run
//! beside the writes.

mod agent_emulation;
mod catalog_reads;
mod entries;
mod entry;
mod identity;
mod observed;
mod polls;
mod publication;
mod repeats;
mod retag;
mod retry;
mod tags;
mod unmarked;
mod work_queue;
mod writes;

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use self::{
    catalog_reads::CatalogReads,
    entries::Entries,
    entry::{Actual, Desired, OwnResult},
    polls::Polls,
    publication::Publication,
};
pub use self::{
    entry::Entry,
    identity::Identity,
    polls::Reachability,
    tags::{Choice, Standing},
    unmarked::Unmarked,
};
use crate::{
    engine::desired::Salvage,
    model::{
        health::{CheckResult, Status},
        instance::{Check, Instance, Probe, ServiceId},
        origin::Origin,
        problem::{Problem, Reason},
        registry::{CatalogView, Inventory, ReadKind, Snapshot, StatusSource, Write, Written},
        registry_key::RegistryKind,
        settings::Settings,
        time::Timestamp,
    },
};

/// About how long an agent takes to pass a write on to the catalog.
const SYNC_TIME: Duration = Duration::from_millis(25);
const WRITES_IN_FLIGHT: usize = 8;
/// How long no write begins after Consul's rate limit has refused one.
const REST_AT_RATE_LIMIT: Duration = Duration::from_millis(500);
/// How far past two poll intervals the last answer may lie, for a registry to count as readable.
const POLL_SLACK: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct RegistryState {
    settings: Arc<Settings>,
    kind: RegistryKind,
    entries: Entries,
    writes_in_flight: usize,
    writes_rest_until: Option<Timestamp>,

    polls: Polls,
    catalog_reads: CatalogReads,
    resync_at: Timestamp,
    /// Nothing is written before the first full list, so that what is there is adopted.
    has_inventory: bool,
    /// Whether the first list of services had any of ours.
    began_with_instances: Option<bool>,
    identity: Identity,
    is_catalog_hidden: bool,
    node_in_maintenance: bool,
    unmarked: Vec<Unmarked>,
    /// See [`Self::take_changed`].
    digest: u64,
}

/// What is desired.
impl RegistryState {
    pub fn new(settings: Arc<Settings>, kind: RegistryKind, turn: u64, now: Timestamp) -> Self {
        Self {
            settings,
            kind,
            entries: Entries::new(kind),
            writes_in_flight: 0,
            writes_rest_until: None,
            polls: Polls::new(turn, now),
            catalog_reads: CatalogReads::default(),
            resync_at: now,
            has_inventory: false,
            began_with_instances: None,
            identity: Identity::default(),
            is_catalog_hidden: false,
            node_in_maintenance: false,
            unmarked: Vec::new(),
            digest: 0,
        }
    }

    pub fn register(&mut self, origin: &Arc<Origin>, instance: Arc<Instance>, now: Timestamp) {
        let id = instance.service.id.clone();
        self.claim(&id, origin, now, |entry| {
            if !matches!(&entry.desired, Desired::Registered(wanted, _) if *wanted == instance) {
                let fingerprint = (&instance.service).into();
                entry.desired = Desired::Registered(instance, fingerprint);
                entry.service_retry = None;
            }
        });
        self.entries.follow_alias(&id, now);
    }

    /// Leaves an instance as it is, or as it was last desired.
    pub fn keep(
        &mut self,
        id: &ServiceId,
        origin: &Arc<Origin>,
        salvage: Arc<Salvage>,
        now: Timestamp,
    ) {
        self.claim(id, origin, now, |entry| {
            if !matches!(entry.desired, Desired::Registered(..)) {
                entry.desired = Desired::Kept(salvage);
            }
        });
    }

    /// Its sidecar goes too, and first.
    pub fn remove(&mut self, id: &ServiceId, origin: &Arc<Origin>, now: Timestamp) {
        if self.entry(&id.sidecar()).is_some() {
            self.remove(&id.sidecar(), origin, now);
        }
        self.claim(id, origin, now, |entry| {
            if !entry.is_unwanted() {
                (entry.desired, entry.service_retry) = (Desired::Gone { since: now }, None);
            }
            entry.results.clear();
            entry.tags.forget_standings();
        });
    }

    /// Stops looking after an instance that now belongs in another registry.
    pub fn disclaim(&mut self, id: &ServiceId, now: Timestamp) {
        self.entries.edit(id, now, |entry| {
            entry.desired = Desired::Unclaimed;
            entry.results.clear();
            entry.tags.forget_standings();
            self.resync_at = now;
        });
    }

    /// Gives a check's result, which starts its TTL again unless it only repeats a recent one. With no
    /// `ttl`, it is a fact that holds until further notice, such as that a container is not running.
    pub fn report(
        &mut self,
        id: &ServiceId,
        name: &str,
        result: CheckResult,
        ttl: Option<Duration>,
        now: Timestamp,
    ) {
        if ttl.is_some_and(|ttl| self.is_needless_repeat(id, name, &result, ttl, now)) {
            return;
        }
        let expires = ttl.map(|ttl| now + ttl);
        self.entries.set_result(id, name, OwnResult { result, expires, unsent: true }, now);
    }

    /// Gives a fact that is sent only while the registry shows another status. Most pods are
    /// registered with the right one, and so cost no second call.
    pub fn mirror(&mut self, id: &ServiceId, name: &str, result: CheckResult, now: Timestamp) {
        self.entries.mirror(id, name, result, now);
    }

    /// Forgets the result of a check that we no longer run.
    pub fn retract(&mut self, id: &ServiceId, name: &str, now: Timestamp) {
        self.entries.edit(id, now, |entry| drop(entry.results.remove(name)));
    }

    /// Says which of a check's tags apply, or with nothing, that we no longer run the check.
    pub fn choose_tags(
        &mut self,
        id: &ServiceId,
        name: &str,
        standing: Option<Standing>,
        now: Timestamp,
    ) {
        self.entries.edit(id, now, |entry| entry.tags.set_standing(name, standing));
    }

    /// Takes an instance for registered with this result, in a registry that does not outlive a
    /// leader. A takeover then shows no dip, and bypasses no threshold.
    pub fn presume(&mut self, id: &ServiceId, result: &CheckResult, now: Timestamp) {
        self.entries.presume(id, result, now);
    }

    fn claim(
        &mut self,
        id: &ServiceId,
        origin: &Arc<Origin>,
        now: Timestamp,
        edit: impl FnOnce(&mut Entry),
    ) {
        let actual = if self.has_inventory { Actual::Nothing } else { Actual::Unknown };
        if self.entries.claim(id, origin, actual) {
            // Someone has this ID, or had it at the last resync. Look before writing over it.
            (self.has_inventory, self.resync_at) = (false, now);
        }
        self.entries.edit(id, now, edit);
    }
}

/// The calls to the registry.
impl RegistryState {
    /// When a poll or a retry is next due.
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        let retry = self.entries.queue().next_retry();
        let times = [self.next_read_at(), retry, self.writes_rest_until];
        times.into_iter().flatten().min()
    }

    /// Begins a write, if one is needed and there is room for it.
    pub fn begin_write(&mut self, now: Timestamp) -> Option<(ServiceId, Write)> {
        self.entries.wake_retries(now);
        self.writes_rest_until.take_if(|end| *end <= now);
        let has_room = self.writes_in_flight < WRITES_IN_FLIGHT && self.writes_rest_until.is_none();
        if !self.has_inventory || !has_room {
            return None;
        }
        self.entries.begin_write(now).inspect(|_| self.writes_in_flight += 1)
    }

    pub fn finish_write(
        &mut self,
        id: &ServiceId,
        outcome: Result<Written, Problem>,
        now: Timestamp,
    ) {
        self.writes_in_flight = self.writes_in_flight.saturating_sub(1);
        if outcome.as_ref().is_err_and(|problem| problem.reason == Reason::ConsulRateLimited) {
            self.writes_rest_until = Some(now + REST_AT_RATE_LIMIT);
        }
        self.entries.edit(id, now, |entry| {
            let (is_done, was_for_service) = (outcome.is_ok(), entry.is_writing_service());
            if is_done && was_for_service {
                entry.publication = if entry.is_retagging() {
                    entry.publication.after_retag(self.catalog_reads.begun)
                } else {
                    Publication::after_write(self.catalog_reads.begun)
                };
            }
            let was_published = entry.is_published();
            entry.finish(id, outcome, self.polls.begun, now);
            if is_done && !entry.is_published() && (was_published || was_for_service) {
                self.catalog_reads.request_soon(now + SYNC_TIME);
            }
        });
        self.entries.review_partner(id, now);
    }

    /// Begins a poll, if one is due.
    pub fn begin_read(&mut self, now: Timestamp) -> Option<ReadKind> {
        self.next_read_at().filter(|&at| at <= now)?;
        self.polls.begin(now);
        let is_resync =
            if self.kind.lists_slowly() { !self.has_inventory } else { self.resync_at <= now };
        Some(if is_resync { ReadKind::Everything } else { ReadKind::Checks })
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
        self.node_in_maintenance = snapshot.node_in_maintenance;
        if let Some(inventory) = snapshot.inventory.take() {
            self.resync_at = self.polls.after(self.settings.resync_interval);
            self.take_in_inventory(inventory, self.polls.begun, self.polls.asked, now);
            self.catalog_reads.request(now);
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

    /// Begins a read of the catalog, and answers whether one was due.
    pub fn begin_catalog_read(&mut self, now: Timestamp) -> bool {
        let is_due = self.next_catalog_read_at().is_some_and(|at| at <= now);
        if is_due {
            self.catalog_reads.begin(self.polls.begun, now);
            if self.kind.lists_slowly() {
                self.resync_at = now + self.settings.resync_interval;
            }
        }
        is_due
    }

    pub fn finish_catalog_read(&mut self, outcome: Result<CatalogView, Problem>, now: Timestamp) {
        let Some((began, read)) = self.catalog_reads.in_flight.take() else { return };
        let cut_off = |problem: Problem| {
            Reason::CatalogOutOfSync
                .because(format!("its agent cannot ask the servers what clients see: {problem}"))
        };
        let problem = match (outcome, self.kind.lists_slowly()) {
            (Ok(view), true) => {
                self.take_in_inventory(view.inventory, read, began, now);
                None
            }
            (Err(problem), true) => {
                self.resync_at = now;
                Some(problem.at("cannot compare whole services"))
            }
            (Ok(mut view), false) => {
                let problem = view.cut_off.take().map(cut_off);
                self.is_catalog_hidden = view.is_hidden;
                self.entries.take_in_published(view, self.catalog_reads.begun, &self.settings, now);
                problem
            }
            (Err(problem), false) => Some(cut_off(problem)),
        };
        self.entries.review_all(now);
        let leaves_doubt = self.entries().any(|(_, entry)| !entry.is_published());
        self.catalog_reads.end(problem, leaves_doubt, now);
    }

    fn next_read_at(&self) -> Option<Timestamp> {
        if self.kind.needs_no_polls() {
            return self.polls.next_at(&self.settings, false).map(|at| at.max(self.resync_at));
        }
        self.polls.next_at(&self.settings, self.is_empty())
    }

    /// When the read of the catalog that is in flight began.
    pub fn catalog_read_began(&self) -> Option<Timestamp> {
        self.catalog_reads.in_flight.map(|(began, _)| began)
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

/// What is known.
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
