//! The books on one registry, such as one Consul agent: what it should hold, what it does hold,
//! and the calls that close the gap.
//!
//! ```text
//! register, keep, remove, report ──▶ ┌─────────┐ ── begin_write, begin_read ──▶ registry
//!                                    │ entries │
//!    entry, evidence, unclaimed ◀── └─────────┘ ◀─ finish_write, finish_read ──┘
//! ```
//!
//! Every write for an instance passes through its entry, one at a time, which is what removes
//! the races between them. Reads run beside the writes, and a read that overlapped a write is not
//! believed about what that write touched.

mod agent_emulation;
mod catalog_reads;
mod entry;
mod identity;
mod published;
mod reads;
mod retry;
mod work_queue;
mod writes;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use self::{
    catalog_reads::CatalogReads,
    entry::{Actual, Desired, OwnResult},
    published::Publication,
    work_queue::WorkQueue,
    writes::Next,
};
use super::{
    health::CheckResult,
    instance::{Instance, Origin, ServiceId},
    plan::Salvage,
    problem::{Problem, Reason},
    registry::{Write, Written},
    registry_key::RegistryKind,
    settings::Settings,
    time::Timestamp,
};
pub use entry::Entry;
pub use identity::Identity;
pub use reads::Reachability;

/// About how long an agent takes to pass a write on to the catalog.
const SYNC_TIME: Duration = Duration::from_millis(25);
const WRITES_IN_FLIGHT: usize = 8;
/// How long no write begins after Consul's rate limit has refused one.
const REST_AT_RATE_LIMIT: Duration = Duration::from_millis(500);

#[derive(Debug)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct RegistryState {
    settings: Arc<Settings>,
    backend: RegistryKind,
    entries: BTreeMap<ServiceId, Box<Entry>>,
    /// Services that are known not to be ours.
    others: HashSet<ServiceId>,
    work_queue: WorkQueue,
    writes_in_flight: usize,
    writes_rest_until: Option<Timestamp>,

    reachability: Reachability,
    /// Nothing is written before the first full list, so that what is there is adopted.
    has_inventory: bool,
    /// Whether the first list of services had any of ours.
    began_with_instances: Option<bool>,
    identity: Identity,
    catalog_reads: CatalogReads,
    is_catalog_hidden: bool,
    node_in_maintenance: bool,
    /// How many reads have begun, which also numbers the latest.
    reads: u64,
    reading: bool,
    /// Reads in a row that Consul's rate limit has refused.
    refusals: u32,
    asked: Timestamp,
    /// When the latest read that succeeded was begun.
    answered_as_of: Timestamp,
    resync_at: Timestamp,
    /// Sets its reads apart from those of its cluster's other ledgers, so that their replies are
    /// not all in memory at once.
    turn: u64,
}

impl RegistryState {
    pub fn new(settings: Arc<Settings>, backend: RegistryKind, turn: u64, now: Timestamp) -> Self {
        Self {
            settings,
            backend,
            entries: BTreeMap::new(),
            others: HashSet::new(),
            work_queue: WorkQueue::default(),
            writes_in_flight: 0,
            writes_rest_until: None,
            reachability: Reachability::NotYet,
            has_inventory: false,
            began_with_instances: None,
            identity: Identity::default(),
            catalog_reads: CatalogReads::default(),
            is_catalog_hidden: false,
            node_in_maintenance: false,
            reads: 0,
            reading: false,
            refusals: 0,
            asked: now,
            answered_as_of: now,
            resync_at: now,
            turn,
        }
    }

    pub fn register(&mut self, origin: &Arc<Origin>, instance: Arc<Instance>, now: Timestamp) {
        let id = instance.service.id.clone();
        self.change(&id, origin, now, |entry| {
            if !matches!(&entry.desired, Desired::Registered(wanted, _) if *wanted == instance) {
                let fingerprint = (&instance.service).into();
                entry.desired = Desired::Registered(instance, fingerprint);
                entry.service_retry = None;
            }
        });
        self.follow_alias(&id, now);
    }

    /// Leaves an instance as it is, or as it was last wanted.
    pub fn keep(&mut self, id: &ServiceId, origin: &Arc<Origin>, salvage: Salvage, now: Timestamp) {
        self.change(id, origin, now, |entry| {
            if !matches!(entry.desired, Desired::Registered(..)) {
                entry.desired = Desired::Kept(salvage.into());
            }
        });
    }

    /// Its sidecar goes too, and first.
    pub fn remove(&mut self, id: &ServiceId, origin: &Arc<Origin>, now: Timestamp) {
        if self.entries.contains_key(&id.sidecar()) {
            self.remove(&id.sidecar(), origin, now);
        }
        self.change(id, origin, now, |entry| {
            if !matches!(entry.desired, Desired::Gone { .. }) {
                (entry.desired, entry.service_retry) = (Desired::Gone { since: now }, None);
            }
            entry.results.clear();
        });
    }

    /// Stops speaking for an instance that now belongs at another address.
    pub fn disclaim(&mut self, id: &ServiceId, now: Timestamp) {
        if let Some(entry) = self.entries.get_mut(id) {
            entry.desired = Desired::Unclaimed;
            entry.results.clear();
            self.resync_at = now;
        }
    }

    /// Gives a run's result. An agent is sent it even if it is no news, to start its TTL again.
    pub fn report(
        &mut self,
        id: &ServiceId,
        name: &str,
        result: CheckResult,
        ttl: Duration,
        now: Timestamp,
    ) {
        self.hold(id, name, OwnResult { result, expires: Some(now + ttl), unsent: true }, now);
    }

    /// States a fact that holds until further notice, such as that a container is not running.
    pub fn declare(&mut self, id: &ServiceId, name: &str, result: CheckResult, now: Timestamp) {
        self.hold(id, name, OwnResult { result, expires: None, unsent: true }, now);
    }

    /// As [`Self::declare`], but sent only when the registry shows another status. Most pods are
    /// registered with the right one, and so cost no second call.
    pub fn mirror(&mut self, id: &ServiceId, name: &str, result: CheckResult, now: Timestamp) {
        let earlier = self.entries.get(id).and_then(|entry| entry.results.get(name));
        let unsent = earlier.is_some_and(|earlier| earlier.unsent);
        self.hold(id, name, OwnResult { result, expires: None, unsent }, now);
    }

    fn hold(&mut self, id: &ServiceId, name: &str, result: OwnResult, now: Timestamp) {
        if let Some(entry) = self.entries.get_mut(id)
            && entry.is_wanted()
        {
            entry.results.insert(name.into(), result);
            self.work_queue.review(id, entry, now);
        }
    }

    /// Forgets the result of a check that we no longer run.
    pub fn retract(&mut self, id: &ServiceId, name: &str) {
        if let Some(entry) = self.entries.get_mut(id) {
            entry.results.remove(name);
        }
    }

    fn change(
        &mut self,
        id: &ServiceId,
        origin: &Arc<Origin>,
        now: Timestamp,
        change: impl FnOnce(&mut Entry),
    ) {
        let actual = if self.has_inventory { Actual::Nothing } else { Actual::Unknown };
        if self.others.remove(id) {
            // Someone has this ID, or had it at the last resync. Look before writing over it.
            (self.has_inventory, self.resync_at) = (false, now);
        }
        let entry = self
            .entries
            .entry(id.clone())
            .or_insert_with(|| Entry::new(origin.clone(), self.backend, actual));
        // One that was found in the registry has yet to learn its service account and its node.
        entry.origin.clone_from(origin);
        change(entry);
        self.work_queue.review(id, entry, now);
    }

    /// Begins a write, if one is wanted and there is room for it.
    pub fn begin_write(&mut self, now: Timestamp) -> Option<(ServiceId, Write)> {
        self.work_queue.wake_retries(&mut self.entries, now);
        self.writes_rest_until.take_if(|end| *end <= now);
        while self.has_inventory
            && self.writes_in_flight < WRITES_IN_FLIGHT
            && self.writes_rest_until.is_none()
        {
            let id = self.work_queue.pop()?;
            let partner = self.entry(&partner(&id));
            // A sidecar comes after its service, and goes before it, unless it is stuck.
            let (may_come, may_go) = match id.parent() {
                Some(_) => (partner.is_some_and(Entry::is_in_sync), true),
                None => (
                    true,
                    !partner
                        .is_some_and(|sidecar| sidecar.is_leaving() && sidecar.problem().is_none()),
                ),
            };
            if let Some(entry) = self.entries.get_mut(&id)
                && let Next::Write(write) = entry.next(&id, now)
                && match write {
                    Write::Register(_) => may_come,
                    Write::Deregister => may_go,
                    _ => true,
                }
            {
                entry.begin(write.clone());
                self.writes_in_flight += 1;
                return Some((id, write));
            }
        }
        None
    }

    pub fn finish_write(
        &mut self,
        id: &ServiceId,
        outcome: Result<Written, Problem>,
        now: Timestamp,
    ) {
        self.writes_in_flight = self.writes_in_flight.saturating_sub(1);
        let Some(entry) = self.entries.get_mut(id) else { return };
        if outcome.as_ref().is_err_and(|problem| problem.reason == Reason::ConsulRateLimited) {
            self.writes_rest_until = Some(now + REST_AT_RATE_LIMIT);
        }
        let (before, is_done) = (entry.applied.clone(), outcome.is_ok());
        if is_done && entry.is_writing_service() {
            entry.publication = Publication::after_write(self.catalog_reads.begun);
        }
        let was_published = entry.is_published();
        let was_writing_service = entry.is_writing_service();
        entry.finish(id, outcome, self.reads, now);
        if is_done && !entry.is_published() && (was_published || was_writing_service) {
            self.catalog_reads.request_soon(now + SYNC_TIME);
        }
        if entry.applied != before {
            self.work_queue.applied.insert(id.clone());
        }
        self.work_queue.review(id, entry, now);
        let partner = partner(id);
        if let Some(entry) = self.entries.get_mut(&partner) {
            self.work_queue.review(&partner, entry, now);
            self.follow_alias(&partner, now);
        }
    }

    /// When a read, a look or a retry is next due.
    pub fn wake_at(&self) -> Option<Timestamp> {
        let times = [
            self.next_read_at(),
            self.next_catalog_read_at(),
            self.work_queue.next_retry(),
            self.writes_rest_until,
        ];
        times.into_iter().flatten().min()
    }

    /// The entries whose applied instance has changed since the last call.
    pub fn take_applied(&mut self) -> BTreeSet<ServiceId> {
        std::mem::take(&mut self.work_queue.applied)
    }

    pub fn entry(&self, id: &ServiceId) -> Option<&Entry> {
        self.entries.get(id).map(Box::as_ref)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&ServiceId, &Entry)> {
        self.entries.iter().map(|(id, entry)| (id, &**entry))
    }

    /// Services with our mark that nobody has spoken for.
    pub fn unclaimed(&self) -> impl Iterator<Item = (&ServiceId, &Entry)> {
        self.entries().filter(|(_, entry)| entry.is_unclaimed())
    }

    /// Whether it holds nothing, and awaits no answer.
    pub fn is_at_rest(&self) -> bool {
        self.entries.is_empty() && !self.reading && !self.catalog_reads.is_in_flight()
    }

    pub fn reachability(&self) -> &Reachability {
        &self.reachability
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn node_in_maintenance(&self) -> bool {
        self.node_in_maintenance
    }
}

/// A service's sidecar, or a sidecar's service.
fn partner(id: &ServiceId) -> ServiceId {
    id.parent().unwrap_or_else(|| id.sidecar())
}
