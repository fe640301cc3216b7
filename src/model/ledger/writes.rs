//! The write that brings one entry closer to what is wanted, and what its outcome teaches.

use super::{
    Basis, Enrolment, Reading, Write, Written,
    entry::{Entry, Have, Seen, Want},
    messages::TTL_EXPIRED,
    retry::Retry,
};
use crate::model::{
    health::{Status, Verdict},
    instance::{Check, Kind, Probe, Service, ServiceId},
    problem::{Problem, Reason},
    time::Moment,
};

pub(super) enum Next {
    Write(Write),
    RetryAt(Moment),
    Nothing,
}

impl Entry {
    /// The next write. An entry that is to go has no results, so its removal waits for none.
    pub(super) fn next(&mut self, id: &ServiceId, now: Moment) -> Next {
        if self.in_flight.is_some() {
            return Next::Nothing;
        }
        let (result_write, service_write) = (self.result_write(now), self.service_write(id, now));
        let mut soonest = None;
        let mut pending =
            [(result_write, &mut self.result_retry), (service_write, &mut self.service_retry)];
        // They take turns, or results that come faster than they are written would starve an edit.
        pending.rotate_left(self.wrote_result.into());
        for (write, retry) in pending {
            match (write, &retry) {
                (None, _) => *retry = None,
                (Some(_), Some(retry)) if now < retry.at => {
                    soonest = Some(soonest.map_or(retry.at, |at| retry.at.min(at)));
                }
                (Some(write), _) => return Next::Write(write),
            }
        }
        soonest.map_or(Next::Nothing, Next::RetryAt)
    }

    /// Of the results that the registry lacks, the one that it was told least recently.
    fn result_write(&self, now: Moment) -> Option<Write> {
        let lacking = self.results.iter().filter_map(|(name, result)| {
            let seen = self.checks.get(name).filter(|seen| seen.present)?;
            let Reading { kind, basis, verdict } = &seen.reading;
            let is_wanted = verdict.status != result.verdict.status
                || if self.backend.runs_checks() {
                    result.unsent || *basis == Basis::Expired
                } else {
                    seen.is_worth_rewording(&result.verdict, now)
                };
            (kind.is_none_or(|kind| kind == Kind::Ttl) && result.stands(now) && is_wanted)
                .then_some((seen.overtaken_read, name, result))
        });
        let Some((_, name, result)) = lacking.min_by_key(|(told, ..)| *told) else {
            return self.expiry(now);
        };
        Some(Write::UpdateCheck { name: name.clone(), verdict: result.verdict.clone() })
    }

    fn service_write(&self, id: &ServiceId, now: Moment) -> Option<Write> {
        match (&self.want, &self.have) {
            (_, Have::Foreign { .. }) | (Want::Kept(_) | Want::Unclaimed, _) => None,
            (Want::Gone { .. }, Have::Nothing) => {
                self.publication.lingers(now).then_some(Write::Unpublish)
            }
            (Want::Gone { .. }, _) => Some(Write::Deregister),
            (Want::Registered(instance, _), _) if self.is_in_sync() => {
                let dropped = self.readings().find(|(name, _)| instance.check(name).is_none());
                let unexpected = dropped.map(|(name, _)| id.check(name));
                unexpected.or(self.strangers.first().cloned()).map(|id| Write::RemoveCheck { id })
            }
            (Want::Registered(instance, _), _) => Some(Write::Register(Enrolment {
                instance: instance.clone(),
                verdicts: instance
                    .checks
                    .iter()
                    .map(|check| self.verdict_to_carry(check, now))
                    .collect(),
                changed_kind: (instance.checks.iter().filter(|check| self.changed_kind(check)))
                    .map(|check| check.name.clone())
                    .collect(),
            })),
        }
    }

    /// The best that is known of a check, so that neither a repair nor an edit causes a blip.
    fn verdict_to_carry(&self, check: &Check, now: Moment) -> Verdict {
        let own = self.results.get(&check.name).filter(|_| check.kind() == Kind::Ttl);
        match (own, self.checks.get(&check.name)) {
            (Some(result), _) if result.stands(now) => result.verdict.clone(),
            (Some(_), _) => Status::Critical.saying(TTL_EXPIRED),
            (None, Some(seen)) => seen.reading.verdict.clone(),
            (None, None) => check.initial.or(self.status()).unwrap_or(Status::Critical).saying(""),
        }
    }

    pub(super) fn begin(&mut self, write: Write) {
        if let Write::UpdateCheck { name, .. } = &write
            && let Some(result) = self.results.get_mut(name)
        {
            result.unsent = false;
        }
        self.wrote_result = matches!(write, Write::UpdateCheck { .. });
        self.in_flight = Some(write);
    }

    /// `read` is the latest read to have begun, which may or may not show this write.
    pub(super) fn finish(
        &mut self,
        id: &ServiceId,
        outcome: Result<Written, Problem>,
        read: u64,
        now: Moment,
    ) {
        let Some(write) = self.in_flight.take() else { return };
        if let Write::UpdateCheck { name, verdict } = write {
            return self.finish_update(id, &name, &verdict, outcome, read, now);
        }
        self.overtaken_read = read;
        if matches!(write, Write::Register(_)) && !self.checks.is_empty() {
            self.disturbed = Some(now);
        }
        if let Err(problem) = outcome {
            let refused =
                [Reason::ConsulRejected, Reason::ConsulUnsupported, Reason::ConsulLoginFailed];
            // A write that timed out may have applied.
            if !refused.contains(&problem.reason)
                && matches!(write, Write::Register(_) | Write::Deregister)
            {
                self.have = Have::Unknown;
            }
            let problem = match &write {
                Write::Register(enrolment) => {
                    problem.at(format!("cannot register {}", enrolment.instance.service.name))
                }
                _ => problem,
            };
            return Retry::schedule(&mut self.service_retry, id, problem, now);
        }
        self.service_retry = None;
        match write {
            Write::Register(enrolment) => self.registered(enrolment, read, now),
            Write::RemoveCheck { id: check_id } => {
                self.strangers.retain(|stranger| *stranger != check_id);
                self.checks.retain(|name, _| id.check_name(&check_id) != Some(name));
            }
            Write::Unpublish => {
                tracing::info!(pod = %self.origin.pod, %id, "removed from the catalog for its agent");
            }
            Write::Deregister | Write::UpdateCheck { .. } => {
                tracing::info!(pod = %self.origin.pod, %id, "deregistered");
                (self.have, self.applied, self.disturbed) = (Have::Nothing, None, None);
                self.in_maintenance = false;
                self.checks.clear();
                self.strangers.clear();
            }
        }
    }

    fn registered(&mut self, enrolment: Enrolment, read: u64, now: Moment) {
        let Enrolment { instance, verdicts, changed_kind } = enrolment;
        let Service { id, name: service, .. } = &instance.service;
        tracing::info!(pod = %self.origin.pod, service, %id, "registered");
        self.expect_checks(instance.checks.len());
        for (check, Verdict { status, output }) in instance.checks.iter().zip(verdicts) {
            let output = if self.backend.runs_checks() { "" } else { &output };
            let reading = Reading::of(Some(check.kind()), status, output);
            let known = self.checks.get_mut(&check.name).filter(|seen| seen.present);
            if let Some(seen) = known.filter(|_| !changed_kind.contains(&check.name)) {
                if !self.backend.runs_checks() && seen.reading.verdict != reading.verdict {
                    (seen.reading, seen.since) = (reading, now);
                }
                continue;
            }
            let seen = Seen { polled: false, overtaken_read: read, ..Seen::found(reading, now) };
            self.checks.insert(check.name.clone(), seen);
            // An agent has taken the status, but no output.
            if let Some(result) = self.results.get_mut(&check.name) {
                result.unsent = matches!(check.probe, Probe::Script { .. });
            }
        }
        self.checks.retain(|_, seen| seen.present);
        self.have = Have::Service((&instance.service).into());
        (self.applied, self.is_salvaged, self.presumed) = (Some(instance), false, false);
    }

    fn finish_update(
        &mut self,
        id: &ServiceId,
        name: &str,
        sent: &Verdict,
        outcome: Result<Written, Problem>,
        read: u64,
        now: Moment,
    ) {
        let Some(seen) = self.checks.get_mut(name) else { return };
        seen.overtaken_read = read;
        match outcome {
            Ok(written) => {
                self.result_retry = None;
                seen.present = written == Written::Done;
                seen.since = now;
                seen.reading = Reading::of(seen.reading.kind, sent.status, &sent.output);
                if seen.reading.basis == Basis::Initial || self.backend.runs_checks() {
                    seen.reading.basis = Basis::Result;
                }
            }
            Err(problem) => {
                if let Some(result) = self.results.get_mut(name) {
                    result.unsent = true;
                }
                Retry::schedule(&mut self.result_retry, id, problem, now);
            }
        }
    }
}
