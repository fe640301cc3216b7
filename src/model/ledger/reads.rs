//! Taking in what a registry reports, and telling evidence from what only looks like it.

use std::{collections::HashMap, time::Duration};

use super::{
    RegistryState,
    entry::{Actual, Desired, Entry, Seen},
};
use crate::model::{
    health::{CheckResult, Status},
    instance::{Check, Kind, OWNER_META, Probe, ServiceId},
    problem::{Problem, Reason},
    registry::{Inventory, ListedCheck, ReadKind, Snapshot, StatusSource, Write},
    settings::Settings,
    time::{Timestamp, spread},
};

/// After an outage this long, pending removals are left to the sweep for orphans.
const FORGET_AFTER: Duration = Duration::from_mins(5);

/// How the reads of a registry are going.
#[derive(Debug)]
pub enum Reachability {
    NotYet,
    Readable { at: Timestamp },
    Lost { since: Timestamp, problem: Problem },
}

impl RegistryState {
    pub(super) fn next_read_at(&self) -> Option<Timestamp> {
        let Settings { poll_interval, resync_interval, .. } = *self.settings;
        let pause = if self.entries.is_empty() && self.reads > 0 {
            resync_interval
        } else {
            // Under a rate limit, the pause doubles with each refusal, to eight intervals.
            poll_interval * 2_u32.pow(self.refusals.saturating_sub(1).min(3))
        };
        (!self.reading).then(|| if self.reads == 0 { self.asked } else { self.after(pause) })
    }

    /// The time that is `pause` after the latest read began. The first pause is cut short.
    fn after(&self, pause: Duration) -> Timestamp {
        self.asked
            + pause.saturating_sub(spread(pause, if self.reads == 1 { self.turn } else { 0 }))
    }

    /// Begins a read, if one is due. There is one at a time.
    pub fn begin_read(&mut self, now: Timestamp) -> Option<ReadKind> {
        self.next_read_at().filter(|&at| at <= now)?;
        (self.reading, self.asked) = (true, now);
        self.reads += 1;
        let is_resync =
            if self.backend.lists_slowly() { !self.has_inventory } else { self.resync_at <= now };
        Some(if is_resync { ReadKind::Everything } else { ReadKind::Checks })
    }

    pub fn finish_read(&mut self, outcome: Result<Snapshot, Problem>, now: Timestamp) {
        self.reading = false;
        let is_refused = outcome.as_ref().is_err_and(|p| p.reason == Reason::ConsulRateLimited);
        self.refusals = if is_refused { self.refusals.saturating_add(1) } else { 0 };
        match outcome {
            Ok(snapshot) => self.take_in(snapshot, now),
            Err(problem) => self.lose_contact(problem, now),
        }
    }

    /// Whether the registry had instances of ours before this leader wrote to it.
    pub fn began_with_instances(&self) -> bool {
        self.began_with_instances == Some(true)
    }

    /// Why the registry has not answered once in this leader's term, if it was asked.
    pub fn first_refusal(&self) -> Option<&Problem> {
        match &self.reachability {
            Reachability::Lost { problem, .. } if self.began_with_instances.is_none() => {
                Some(problem)
            }
            _ => None,
        }
    }

    fn lose_contact(&mut self, problem: Problem, now: Timestamp) {
        let since =
            if let Reachability::Lost { since, .. } = self.reachability { since } else { now };
        self.reachability = Reachability::Lost { since, problem };
        // An agent may come back as another, or without its data. The catalog stays as it was.
        if !self.backend.lists_slowly() {
            self.resync_at = now;
        }
        self.entries.retain(|_, entry| match entry.desired {
            _ if entry.in_flight.is_some() => true,
            Desired::Gone { since: gone } => now.since(since.max(gone)) < FORGET_AFTER,
            Desired::Unclaimed => now.since(since) < FORGET_AFTER,
            Desired::Registered(..) | Desired::Kept(_) => true,
        });
    }

    fn take_in(&mut self, snapshot: Snapshot, now: Timestamp) {
        let recovered = matches!(self.reachability, Reachability::Lost { .. });
        self.reachability = Reachability::Readable { at: now };
        self.answered_as_of = self.asked;
        self.node_in_maintenance = snapshot.node_in_maintenance;
        let is_resync = snapshot.inventory.is_some();
        if let Some(inventory) = snapshot.inventory {
            self.resync_at = self.after(self.settings.resync_interval);
            self.take_in_services(inventory, self.reads, self.asked, now);
            self.catalog_reads.request(now);
        }

        let mut checks = HashMap::<_, Vec<_>>::new();
        for check in snapshot.checks {
            if self.entries.contains_key(&check.service) {
                checks.entry(check.service.clone()).or_default().push(check);
            } else if self.others.insert(check.service) && !is_resync {
                // It may be one of ours, from a registration that timed out and arrived late.
                self.resync_at = now;
            }
        }
        let read = self.reads;
        self.entries.retain(|id, entry| {
            if recovered {
                entry.disturbed = Some(now);
                [&mut entry.service_retry, &mut entry.result_retry]
                    .into_iter()
                    .flatten()
                    .for_each(|r| r.at = now);
            }
            entry.reconnected |= snapshot.reconnected;
            if entry.trusts(read) {
                entry.in_maintenance = snapshot.services_in_maintenance.contains(id);
                let was_published = entry.is_published();
                entry.take_in(id, checks.remove(id).unwrap_or_default(), read, now);
                match (was_published, entry.is_published()) {
                    (_, true) => {}
                    (true, false) => self.catalog_reads.request_soon(now),
                    (false, false) => self.catalog_reads.request(now),
                }
                // Until now it stayed, lest a read from before its removal bring it back.
                if entry.has_left() {
                    return false;
                }
            }
            self.work_queue.review(id, entry, now);
            true
        });
        self.follow_aliases(now);
    }

    /// `read` is the latest read to have begun when the list did, which was at `began`.
    pub(super) fn take_in_services(
        &mut self,
        inventory: Inventory,
        read: u64,
        began: Timestamp,
        now: Timestamp,
    ) {
        self.identity.observe(inventory.identity, began, now);
        self.has_inventory = true;
        self.began_with_instances.get_or_insert_with(|| {
            inventory.services.iter().any(|it| self.settings.origin_if_ours(it).is_some())
        });
        self.others.clear();
        let mut listed = HashMap::new();
        for service in inventory.services {
            let id = service.id.clone();
            if let Some(origin) = self.settings.origin_if_ours(&service) {
                self.entries
                    .entry(id.clone())
                    .or_insert_with(|| Entry::new(origin.into(), self.backend, Actual::Unknown));
            }
            if !self.entries.contains_key(&id) {
                self.others.insert(id);
                continue;
            }
            let actual = match service.meta.get(OWNER_META) {
                Some(owner) if owner != self.settings.owner => {
                    Actual::Foreign { owner: owner.into() }
                }
                _ => Actual::Service((&service).into()),
            };
            listed.insert(id, actual);
        }
        self.entries.retain(|id, entry| {
            if entry.trusts(read) {
                let absent =
                    if entry.actual == Actual::Nothing { Actual::Nothing } else { Actual::Unknown };
                entry.actual = listed.remove(id).unwrap_or(absent);
            }
            !matches!(entry.desired, Desired::Unclaimed)
                || entry.in_flight.is_some()
                || matches!(entry.actual, Actual::Service(_))
                || entry.publication.is_listed()
        });
    }

    /// Whether the agent has had time to run the check since anything reset it.
    pub fn is_settled(&self, entry: &Entry, check: &Check) -> bool {
        entry.disturbed.is_none_or(|at| self.answered_as_of >= at + check.period())
    }

    /// What the latest poll proves about a check that we do not run, if anything.
    pub fn evidence<'a>(&self, entry: &'a Entry, check: &Check) -> Option<&'a CheckResult> {
        if !matches!(self.reachability, Reachability::Readable { .. })
            || entry.last_read != self.reads
        {
            return None;
        }
        let reading = entry.reading(&check.name)?;
        if check.probe == Probe::PodReady {
            let own = &entry.results.get(&check.name)?.result;
            return (own.status == reading.result.status).then_some(own);
        }
        let settled = self.is_settled(entry, check);
        (reading.source == StatusSource::Result
            && (settled || reading.result.status == Status::Passing))
            .then_some(&reading.result)
    }
}

impl Entry {
    /// Whether no write to the service overlapped this read.
    fn trusts(&self, read: u64) -> bool {
        read > self.overtaken_read && !self.is_writing_service()
    }

    pub(super) fn is_writing_service(&self) -> bool {
        !matches!(self.in_flight, None | Some(Write::UpdateCheck { .. }))
    }

    fn take_in(&mut self, id: &ServiceId, listed: Vec<ListedCheck>, read: u64, now: Timestamp) {
        self.last_read = read;
        let reconnected = std::mem::take(&mut self.reconnected);
        self.foreign_checks.clear();
        self.checks.iter_mut().for_each(|(_, seen)| seen.present = false);
        if matches!(self.actual, Actual::Foreign { .. }) {
            return;
        }
        if self.actual == Actual::Nothing && !listed.is_empty() {
            self.actual = Actual::Unknown;
        }
        self.expect_checks(listed.len());
        for ListedCheck { id: check_id, mut reading, .. } in listed {
            let Some(name) = id.check_name(&check_id) else {
                self.foreign_checks.push(check_id);
                continue;
            };
            let Some(seen) = self.checks.get_mut(name) else {
                self.disturbed = Some(now);
                self.checks.insert(name.into(), Seen::found(reading, now));
                continue;
            };
            (seen.present, seen.polled) = (true, true);
            if read > seen.overtaken_read {
                // Only a result turns a check passing, even on an agent that discards output.
                let was_initial = seen.reading.source == StatusSource::Initial
                    && seen.reading.result.status == Status::Passing;
                if reading.result.status == Status::Passing && !was_initial {
                    reading.source = StatusSource::Result;
                }
                // An agent that restarts between two polls turns its checks critical, and shows
                // their old output. It cannot do so over the same connection.
                let (was, is) = (&seen.reading.result, &reading.result);
                let is_news = is.status > was.status || reading.source != seen.reading.source;
                if is_news
                    && is.status != Status::Passing
                    && (reconnected || is.output == was.output)
                {
                    self.disturbed = Some(now);
                }
                // An agent that discards output has not thereby lost the result that we gave it.
                let lacks_output_only = reading.kind == Some(Kind::Ttl)
                    && is.status == was.status
                    && reading.source == StatusSource::Initial;
                if !lacks_output_only || seen.reading.kind != reading.kind {
                    seen.reading = reading;
                }
            }
        }
    }
}
