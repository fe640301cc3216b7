//! What an agent does by itself, and a ledger does for a registry that only stores: following
//! aliases, letting TTLs run out, and sparing the servers from output that changes on every run.

use std::time::Duration;

use super::{
    RegistryState,
    entry::{Actual, Desired, Entry, Seen},
};
use crate::{
    api::{POD_READY, SIDECAR_ALIAS},
    model::{
        health::{CheckResult, Status},
        instance::{ServiceId, TTL_SLACK},
        registry::{ObservedCheck, StatusSource, TTL_EXPIRED, Write},
        text::excerpt,
        time::Timestamp,
    },
};

/// Each write to the catalog goes through Raft, and wakes everyone who watches the service.
const REWORD_AFTER: Duration = Duration::from_mins(1);

impl RegistryState {
    /// Takes an instance for registered with this verdict, where nothing outlives a leader to
    /// say so. A takeover then shows no dip, and bypasses no threshold.
    pub fn presume(&mut self, id: &ServiceId, result: &CheckResult, now: Timestamp) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        let Desired::Registered(instance, fingerprint) = &entry.desired else { return };
        for check in &instance.checks {
            let result = entry.results.get(&check.name).map_or(result, |own| &own.result);
            let reading = ObservedCheck::of(Some(check.kind()), result.status, &result.output);
            entry.checks.insert(check.name.clone(), Seen::found(reading, now));
        }
        (entry.actual, entry.presumed) = (Actual::Service(*fingerprint), true);
        self.work_queue.review(id, entry, now);
    }

    pub(super) fn follow_aliases(&mut self, now: Timestamp) {
        if !self.backend.runs_checks() {
            let sidecars = self.entries.keys().filter(|id| id.parent().is_some());
            for id in sidecars.cloned().collect::<Vec<_>>() {
                self.follow_alias(&id, now);
            }
        }
    }

    /// Gives a sidecar the health of its service. While that is not listed, the last one stands.
    pub(super) fn follow_alias(&mut self, sidecar: &ServiceId, now: Timestamp) {
        let parent = sidecar.parent().filter(|_| !self.backend.runs_checks());
        let Some(service) = parent.and_then(|id| self.entries.get(&id)).filter(|e| e.is_listed())
        else {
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
        self.mirror(sidecar, SIDECAR_ALIAS, result, now);
    }
}

impl Entry {
    /// The write for a check that has gone without a result for its whole TTL. A new leader cannot
    /// know how old a status is, and counts from when it first saw it.
    pub(super) fn expiry(&self, now: Timestamp) -> Option<Write> {
        if self.backend.runs_checks() || !self.is_wanted() {
            return None;
        }
        let (name, _) = self.checks.iter().find(|(name, seen)| {
            let has_run_out = |ttl| match self.results.get(*name) {
                Some(own) => !own.stands(now),
                None => now >= seen.since + ttl,
            };
            seen.present
                && seen.reading.source != StatusSource::Expired
                && self.ttl(name).is_some_and(has_run_out)
        })?;
        let result = Status::Critical.saying(TTL_EXPIRED);
        Some(Write::UpdateCheck { name: name.clone(), result })
    }

    /// A check of an instance that this leader could not register has a TTL too, even if nothing
    /// but its name is known.
    fn ttl(&self, name: &str) -> Option<Duration> {
        match (self.applied.as_ref().and_then(|applied| applied.check(name)), &self.desired) {
            (Some(check), _) => check.ttl(),
            _ if [POD_READY, SIDECAR_ALIAS].contains(&name) => None,
            _ if self.applied.is_some() && !self.is_salvaged => None,
            (None, Desired::Kept(salvage)) => Some(*salvage.ttls.get(name).unwrap_or(&TTL_SLACK)),
            (None, _) => Some(TTL_SLACK),
        }
    }
}

impl Seen {
    /// Whether a result is worth a write, though its status is the one on show.
    pub(super) fn is_worth_rewording(&self, result: &CheckResult, now: Timestamp) -> bool {
        let ObservedCheck { source, result: shown, .. } = &self.reading;
        match source {
            StatusSource::Initial if shown.status != Status::Passing => true,
            StatusSource::Result if now < self.since + REWORD_AFTER => false,
            _ => shown.output != excerpt(&result.output),
        }
    }
}
