//! Does for a registry that only stores what an agent does by itself. It lets TTLs run out, and spares
//! the servers from output that changes on every run.

use std::time::Duration;

use super::entry::{Desired, Entry, Seen};
use crate::{
    api::{POD_READY, SIDECAR_ALIAS},
    model::{
        health::{CheckResult, Status},
        instance::TTL_SLACK,
        registry::{ObservedCheck, StatusSource, TTL_EXPIRED, Write},
        text::excerpt,
        time::Timestamp,
    },
};

/// Each write to the catalog goes through Raft, and wakes everyone who watches the service.
const REWORD_AFTER: Duration = Duration::from_mins(1);

impl Entry {
    /// The write for a check that has gone without a result for its whole TTL. A new leader cannot
    /// know how old a status is, and counts from when it first saw it.
    ///
    /// An agent needs this too once tags have changed, since each change starts its TTLs again.
    pub(super) fn expiry(&self, now: Timestamp) -> Option<Write> {
        let is_agent = self.kind.runs_checks();
        if (is_agent && self.tags.changed_at.is_none()) || !self.is_wanted() {
            return None;
        }
        let (name, _) = self.checks.iter().find(|(name, seen)| {
            let has_run_out = |ttl| match self.results.get(*name) {
                Some(own) => !own.stands(now),
                None => now >= seen.since + ttl,
            };
            seen.present
                && !(is_agent && seen.reading.result.status == Status::Critical)
                && seen.reading.source != StatusSource::Expired
                && self.ttl(name).is_some_and(has_run_out)
        })?;
        let result = Status::Critical.saying(TTL_EXPIRED);
        Some(Write::UpdateCheck { name: name.clone(), result })
    }

    /// The next time at which a result runs out, or its output may be worth a write.
    pub(super) fn next_lapse(&self, now: Timestamp) -> Option<Timestamp> {
        let times = self.checks.iter().flat_map(|(name, seen)| {
            let own = self.results.get(name);
            let is_reworded = !self.kind.runs_checks() && own.is_some();
            let end = own.map_or_else(|| Some(seen.since + self.ttl(name)?), |own| own.expires);
            [end, is_reworded.then(|| seen.since + REWORD_AFTER)]
        });
        times.flatten().filter(|time| *time > now).min()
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
