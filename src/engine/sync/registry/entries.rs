//! The entries of one registry. Every change to an entry passes through here, so that the entry is
//! queued for the write that it then needs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use arcstr::{ArcStr, literal};

use super::{
    catalog_reads::CatalogReads,
    entry::{Actual, Desired, Entry, OwnResult, Seen},
    observed::Published,
    work_queue::WorkQueue,
    writes::Next,
};
use crate::{
    api::SIDECAR_ALIAS,
    model::{
        health::{CheckResult, Status},
        instance::{OWNER_META, Service, ServiceId},
        origin::Origin,
        registry::{CatalogView, Extent, ObservedCheck, Snapshot, Write},
        registry_key::RegistryKind,
        settings::Settings,
        time::Timestamp,
    },
};

/// After an outage this long, pending removals are forgotten. They come back as orphans.
const FORGET_AFTER: Duration = Duration::from_mins(5);

#[derive(Debug)]
pub(super) struct Entries {
    kind: RegistryKind,
    by_id: BTreeMap<ServiceId, Box<Entry>>,
    /// Services that are known not to be ours.
    others: HashSet<ServiceId>,
    queue: WorkQueue,
}

impl Entries {
    pub fn new(kind: RegistryKind) -> Self {
        Self { kind, by_id: BTreeMap::new(), others: HashSet::new(), queue: WorkQueue::default() }
    }

    pub fn get(&self, id: &ServiceId) -> Option<&Entry> {
        self.by_id.get(id).map(Box::as_ref)
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = (&ServiceId, &Entry)> {
        self.by_id.iter().map(|(id, entry)| (id, &**entry))
    }

    pub fn queue(&self) -> &WorkQueue {
        &self.queue
    }

    /// The entries that the next poll must list.
    pub fn unconfirmed(&self) -> Vec<ServiceId> {
        let entries = self.all().filter(|(_, it)| it.is_unconfirmed && !it.is_writing_service());
        entries.map(|(id, _)| id.clone()).collect()
    }

    /// The entries about which the catalog is not known to agree with their agent.
    pub fn unpublished(&self) -> impl Iterator<Item = &ServiceId> {
        self.all().filter(|(_, entry)| !entry.is_published()).map(|(id, _)| id)
    }

    pub fn take_changed(&mut self) -> BTreeSet<ServiceId> {
        std::mem::take(&mut self.queue.changed)
    }

    pub fn edit(&mut self, id: &ServiceId, now: Timestamp, edit: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.by_id.get_mut(id) {
            let applied = entry.applied.clone();
            edit(entry);
            self.queue.changed.extend((entry.applied != applied).then(|| id.clone()));
            self.queue.review(id, entry, now);
        }
    }

    /// Makes sure that there is an entry. Answers whether the ID was known as someone else's.
    pub fn claim(&mut self, id: &ServiceId, origin: &Arc<Origin>, actual: Actual) -> bool {
        let new = || Entry::new(origin.clone(), self.kind, actual);
        // One that was found in the registry has yet to learn its service account and its node.
        self.by_id.entry(id.clone()).or_insert_with(new).origin.clone_from(origin);
        self.others.remove(id)
    }

    pub fn set_result(&mut self, id: &ServiceId, name: &ArcStr, result: OwnResult, now: Timestamp) {
        if self.get(id).is_some_and(Entry::is_wanted) {
            self.edit(id, now, |entry| {
                if entry.results.insert(name.clone(), result).is_none() {
                    // A second result has made room for four.
                    let mut results = std::mem::take(&mut entry.results).into_tuple_vec();
                    results.shrink_to_fit();
                    entry.results = litemap::LiteMap::from_sorted_store_unchecked(results);
                }
            });
        }
    }

    /// Sets a result that is sent only while the registry shows another status.
    pub fn mirror(&mut self, id: &ServiceId, name: &ArcStr, result: CheckResult, now: Timestamp) {
        let earlier = self.get(id).and_then(|entry| entry.results.get(name));
        let unsent = earlier.is_some_and(|earlier| earlier.unsent);
        self.set_result(id, name, OwnResult { result, expires: None, unsent }, now);
    }

    /// Where no agent does it, gives a sidecar the health of its service. While the service is not
    /// listed, the sidecar's last status stands.
    pub fn follow_alias(&mut self, sidecar: &ServiceId, now: Timestamp) {
        let parent = sidecar.parent().filter(|_| !self.kind.runs_checks());
        let Some(service) = parent.and_then(|id| self.get(&id)).filter(|it| it.is_listed()) else {
            return;
        };
        let statuses = service.readings().map(|(name, reading)| (reading.result.status, name));
        let result = match statuses.max() {
            _ if service.in_maintenance => Status::Critical.saying("its service is in maintenance"),
            None | Some((Status::Passing, _)) => Status::Passing.saying("its service is passing"),
            Some((status, name)) => {
                status.saying(format!("its service's check {name} is {status}"))
            }
        };
        self.mirror(sidecar, &literal!(SIDECAR_ALIAS), result, now);
    }

    pub fn presume(&mut self, id: &ServiceId, result: &CheckResult, now: Timestamp) {
        self.edit(id, now, |entry| {
            let Desired::Registered(instance, fingerprint) = &entry.desired else { return };
            for check in &instance.checks {
                let result = entry.results.get(&check.name).map_or(result, |own| &own.result);
                let reading = ObservedCheck::of(Some(check.kind()), result.status, &result.output);
                entry.checks.insert(check.name.clone(), Seen::found(reading, now));
            }
            (entry.actual, entry.presumed) = (Actual::Service(*fingerprint), true);
            entry.is_unconfirmed = true;
        });
    }

    pub fn wake_retries(&mut self, now: Timestamp) {
        self.queue.wake_retries(&mut self.by_id, now);
    }

    /// Begins the next write in the queue. A sidecar is registered after its service, and is removed
    /// before it, unless that removal is stuck.
    pub fn begin_write(&mut self, now: Timestamp) -> Option<(ServiceId, Write)> {
        loop {
            let id = self.queue.pop()?;
            let partner = self.get(&partner(&id));
            let (may_come, may_go) = match id.parent() {
                Some(_) => (partner.is_some_and(Entry::is_in_sync), true),
                None => {
                    (true, !partner.is_some_and(|it| it.is_leaving() && it.problem().is_none()))
                }
            };
            if let Some(entry) = self.by_id.get_mut(&id)
                && let Next::Write(write) = entry.next(&id, now)
                && match write {
                    Write::Register(_) => may_come,
                    Write::Deregister => may_go,
                    _ => true,
                }
            {
                entry.begin(write.clone());
                return Some((id, write));
            }
        }
    }

    /// A write to a service may be what its sidecar was waiting for, or the other way round.
    pub fn review_partner(&mut self, id: &ServiceId, now: Timestamp) {
        let partner = partner(id);
        self.edit(&partner, now, |_| ());
        self.follow_alias(&partner, now);
    }

    pub fn review_all(&mut self, now: Timestamp) {
        for (id, entry) in &mut self.by_id {
            self.queue.review(id, entry, now);
        }
    }

    /// Notes a poll that failed, in an outage that began at `since`.
    pub fn miss_poll(&mut self, since: Timestamp, now: Timestamp) {
        self.by_id.retain(|id, entry| {
            self.queue.changed.extend(entry.has_changed(now).then(|| id.clone()));
            match entry.desired {
                _ if entry.in_flight.is_some() => true,
                Desired::Gone { since: gone } => now.since(since.max(gone)) < FORGET_AFTER,
                Desired::Unclaimed => now.since(since) < FORGET_AFTER,
                Desired::Registered(..) | Desired::Kept(_) => true,
            }
        });
    }

    /// After an outage, failed writes are tried again at once, and the checks may have been reset.
    pub fn recover(&mut self, now: Timestamp) {
        for entry in self.by_id.values_mut() {
            entry.disturbed = Some(now);
            let retries = [&mut entry.service_retry, &mut entry.result_retry, &mut entry.tag_retry];
            for retry in retries.into_iter().flatten() {
                retry.at = now;
            }
        }
    }

    /// Takes in the checks of the poll with this number. Answers whether any belongs to a service
    /// that has not been seen before.
    pub fn take_in_checks(
        &mut self,
        snapshot: Snapshot,
        read: u64,
        catalog_reads: &mut CatalogReads,
        now: Timestamp,
    ) -> bool {
        let (mut checks, mut has_new_service) = (HashMap::<_, Vec<_>>::new(), false);
        for check in snapshot.checks {
            if self.by_id.contains_key(&check.service) {
                checks.entry(check.service.clone()).or_default().push(check);
            } else {
                has_new_service |= self.others.insert(check.service);
            }
        }
        let mut take_in = |id: &ServiceId, entry: &mut Entry| {
            entry.reconnected |= snapshot.reconnected;
            entry.review_at = Some(now);
            if entry.trusts(read) {
                entry.in_maintenance = snapshot.services_in_maintenance.contains(id);
                let was_published = entry.is_published();
                entry.take_in_checks(id, checks.remove(id).unwrap_or_default(), read, now);
                if was_published && !entry.is_published() {
                    catalog_reads.request_soon(now);
                }
            }
        };
        let mut sidecars = Vec::new();
        match &snapshot.extent {
            Extent::All => {
                self.by_id.iter_mut().for_each(|(id, entry)| take_in(id, entry));
                sidecars.extend(self.by_id.keys().filter(|id| id.parent().is_some()).cloned());
            }
            Extent::Only(ids) => {
                for id in ids {
                    let Some(entry) = self.by_id.get_mut(id) else { continue };
                    take_in(id, entry);
                    sidecars.push(if id.parent().is_some() { id.clone() } else { id.sidecar() });
                }
            }
        }
        self.review_after_poll(read, catalog_reads, now);
        for id in sidecars {
            self.follow_alias(&id, now);
        }
        has_new_service
    }

    /// Reviews the entries that the poll has listed, and those that time may have changed. Each of
    /// the others costs only a comparison.
    fn review_after_poll(&mut self, read: u64, catalog_reads: &mut CatalogReads, now: Timestamp) {
        self.by_id.retain(|id, entry| {
            let is_vouched_for = entry.is_vouched_for_by(read);
            if is_vouched_for {
                entry.last_read = read;
            }
            if entry.review_at.is_none_or(|at| now < at) {
                return true;
            }
            if is_vouched_for && !entry.is_published() {
                catalog_reads.request(now);
            }
            // The entry was kept until now, so that an older read could not bring it back.
            if is_vouched_for && entry.has_left() {
                return false;
            }
            self.queue.review(id, entry, now);
            true
        });
    }

    /// Takes in a full list of services. `read` is the latest poll that began before the list did.
    pub fn take_in_services(&mut self, services: Vec<Service>, read: u64, settings: &Settings) {
        self.others.clear();
        let mut listed = HashMap::new();
        for service in services {
            self.discover(&service, settings);
            // Someone has written over it, and our mark has gone. So it is no orphan of ours.
            let is_idle = |entry: &Entry| entry.is_unclaimed() && entry.in_flight.is_none();
            if service.meta.get(OWNER_META).is_none() && self.get(&service.id).is_some_and(is_idle)
            {
                self.by_id.remove(&service.id);
            }
            if !self.by_id.contains_key(&service.id) {
                self.others.insert(service.id);
                continue;
            }
            let actual = match service.meta.get(OWNER_META) {
                Some(owner) if owner != settings.owner => Actual::Foreign { owner: owner.into() },
                _ => Actual::Service((&service).into()),
            };
            listed.insert(service.id, (actual, service.tags));
        }
        self.by_id.retain(|id, entry| {
            if entry.trusts(read) {
                if let Some((actual, tags)) = listed.remove(id) {
                    entry.is_unconfirmed |= entry.actual != actual;
                    entry.actual = actual;
                    entry.tags.set_listed(tags);
                } else if entry.actual != Actual::Nothing {
                    entry.is_unconfirmed |= entry.actual != Actual::Unknown;
                    entry.actual = Actual::Unknown;
                }
            }
            !entry.is_unclaimed()
                || entry.in_flight.is_some()
                || matches!(entry.actual, Actual::Service(_))
                || entry.publication.is_listed()
        });
    }

    /// Takes in what the catalog has of an agent's node. A service of ours that only the catalog
    /// still has is an orphan like any other.
    pub fn take_in_published(
        &mut self,
        view: CatalogView,
        only: Option<&ServiceId>,
        catalog_read: u64,
        settings: &Settings,
        now: Timestamp,
    ) {
        let CatalogView { inventory, checks, is_hidden, .. } = view;
        for service in &inventory.services {
            self.discover(service, settings);
        }
        let published = Published {
            services: inventory.services.into_iter().map(|it| (it.id.clone(), it)).collect(),
            statuses: checks.into_iter().map(|it| (it.id, it.reading.result.status)).collect(),
            is_hidden,
        };
        for (id, entry) in self.by_id.iter_mut().filter(|(id, _)| only.is_none_or(|it| it == *id)) {
            entry.take_in_published(id, &published, catalog_read, now);
        }
    }

    /// Gives a listed service an entry, if it is marked as ours.
    fn discover(&mut self, service: &Service, settings: &Settings) {
        if let Some(origin) = settings.origin_if_ours(service) {
            let new = || Entry::new(origin.into(), self.kind, Actual::Unknown);
            self.by_id.entry(service.id.clone()).or_insert_with(new);
        }
    }
}

/// A service's sidecar, or a sidecar's service.
fn partner(id: &ServiceId) -> ServiceId {
    id.parent().unwrap_or_else(|| id.sidecar())
}
