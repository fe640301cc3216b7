//! Taking in what a registry reports, and telling evidence from what only looks like it.

use std::{collections::HashMap, time::Duration};

use super::{
    Basis, Depth, Inventory, Ledger, ListedCheck, Snapshot, Write,
    entry::{Entry, Have, Seen, Want},
};
use crate::model::{
    health::{Status, Verdict},
    instance::{Check, Kind, OWNER_META, Probe, ServiceId},
    problem::{Problem, Reason},
    settings::Settings,
    time::{Moment, spread},
};

/// After an outage this long, pending removals are left to the sweep for orphans.
const FORGET_AFTER: Duration = Duration::from_mins(5);

/// How the reads of a registry are going.
#[derive(Debug)]
pub enum Contact {
    NotYet,
    Readable { at: Moment },
    Lost { since: Moment, problem: Problem },
}

impl Ledger {
    pub(super) fn next_read_at(&self) -> Option<Moment> {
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
    fn after(&self, pause: Duration) -> Moment {
        self.asked
            + pause.saturating_sub(spread(pause, if self.reads == 1 { self.turn } else { 0 }))
    }

    /// Begins a read, if one is due. There is one at a time.
    pub fn begin_read(&mut self, now: Moment) -> Option<Depth> {
        self.next_read_at().filter(|&at| at <= now)?;
        (self.reading, self.asked) = (true, now);
        self.reads += 1;
        let is_resync =
            if self.backend.lists_slowly() { !self.has_inventory } else { self.resync_at <= now };
        Some(if is_resync { Depth::Everything } else { Depth::Checks })
    }

    pub fn finish_read(&mut self, outcome: Result<Snapshot, Problem>, now: Moment) {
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
        match &self.contact {
            Contact::Lost { problem, .. } if self.began_with_instances.is_none() => Some(problem),
            _ => None,
        }
    }

    fn lose_contact(&mut self, problem: Problem, now: Moment) {
        let since = if let Contact::Lost { since, .. } = self.contact { since } else { now };
        self.contact = Contact::Lost { since, problem };
        // An agent may come back as another, or without its data. The catalog stays as it was.
        if !self.backend.lists_slowly() {
            self.resync_at = now;
        }
        self.entries.retain(|_, entry| match entry.want {
            _ if entry.in_flight.is_some() => true,
            Want::Gone { since: gone } => now.since(since.max(gone)) < FORGET_AFTER,
            Want::Unclaimed => now.since(since) < FORGET_AFTER,
            Want::Registered(..) | Want::Kept(_) => true,
        });
    }

    fn take_in(&mut self, snapshot: Snapshot, now: Moment) {
        let recovered = matches!(self.contact, Contact::Lost { .. });
        self.contact = Contact::Readable { at: now };
        self.answered_as_of = self.asked;
        self.node_in_maintenance = snapshot.node_in_maintenance;
        let is_resync = snapshot.inventory.is_some();
        if let Some(inventory) = snapshot.inventory {
            self.resync_at = self.after(self.settings.resync_interval);
            self.take_in_services(inventory, self.reads, self.asked, now);
            self.looks.want(now);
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
                    (true, false) => self.looks.want_soon(now),
                    (false, false) => self.looks.want(now),
                }
                // Until now it stayed, lest a read from before its removal bring it back.
                if entry.has_left() {
                    return false;
                }
            }
            self.agenda.review(id, entry, now);
            true
        });
        self.follow_aliases(now);
    }

    /// `read` is the latest read to have begun when the list did, which was at `began`.
    pub(super) fn take_in_services(
        &mut self,
        inventory: Inventory,
        read: u64,
        began: Moment,
        now: Moment,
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
                    .or_insert_with(|| Entry::new(origin.into(), self.backend, Have::Unknown));
            }
            if !self.entries.contains_key(&id) {
                self.others.insert(id);
                continue;
            }
            let have = match service.meta.get(OWNER_META) {
                Some(owner) if owner != self.settings.owner => {
                    Have::Foreign { owner: owner.into() }
                }
                _ => Have::Service((&service).into()),
            };
            listed.insert(id, have);
        }
        self.entries.retain(|id, entry| {
            if entry.trusts(read) {
                let absent =
                    if entry.have == Have::Nothing { Have::Nothing } else { Have::Unknown };
                entry.have = listed.remove(id).unwrap_or(absent);
            }
            !matches!(entry.want, Want::Unclaimed)
                || entry.in_flight.is_some()
                || matches!(entry.have, Have::Service(_))
                || entry.publication.is_listed()
        });
    }

    /// Whether the agent has had time to run the check since anything reset it.
    pub fn is_settled(&self, entry: &Entry, check: &Check) -> bool {
        entry.disturbed.is_none_or(|at| self.answered_as_of >= at + check.period())
    }

    /// What the latest poll proves about a check that we do not run, if anything.
    pub fn evidence<'a>(&self, entry: &'a Entry, check: &Check) -> Option<&'a Verdict> {
        if !matches!(self.contact, Contact::Readable { .. }) || entry.last_read != self.reads {
            return None;
        }
        let reading = entry.reading(&check.name)?;
        if check.probe == Probe::PodReady {
            let own = &entry.results.get(&check.name)?.verdict;
            return (own.status == reading.verdict.status).then_some(own);
        }
        let settled = self.is_settled(entry, check);
        (reading.basis == Basis::Result && (settled || reading.verdict.status == Status::Passing))
            .then_some(&reading.verdict)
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

    fn take_in(&mut self, id: &ServiceId, listed: Vec<ListedCheck>, read: u64, now: Moment) {
        self.last_read = read;
        let reconnected = std::mem::take(&mut self.reconnected);
        self.strangers.clear();
        self.checks.iter_mut().for_each(|(_, seen)| seen.present = false);
        if matches!(self.have, Have::Foreign { .. }) {
            return;
        }
        if self.have == Have::Nothing && !listed.is_empty() {
            self.have = Have::Unknown;
        }
        self.expect_checks(listed.len());
        for ListedCheck { id: check_id, mut reading, .. } in listed {
            let Some(name) = id.check_name(&check_id) else {
                self.strangers.push(check_id);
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
                let was_initial = seen.reading.basis == Basis::Initial
                    && seen.reading.verdict.status == Status::Passing;
                if reading.verdict.status == Status::Passing && !was_initial {
                    reading.basis = Basis::Result;
                }
                // An agent that restarts between two polls turns its checks critical, and shows
                // their old output. It cannot do so over the same connection.
                let (was, is) = (&seen.reading.verdict, &reading.verdict);
                let is_news = is.status > was.status || reading.basis != seen.reading.basis;
                if is_news
                    && is.status != Status::Passing
                    && (reconnected || is.output == was.output)
                {
                    self.disturbed = Some(now);
                }
                // An agent that discards output has not thereby lost the result that we gave it.
                let lacks_output_only = reading.kind == Some(Kind::Ttl)
                    && is.status == was.status
                    && reading.basis == Basis::Initial;
                if !lacks_output_only || seen.reading.kind != reading.kind {
                    seen.reading = reading;
                }
            }
        }
    }
}
