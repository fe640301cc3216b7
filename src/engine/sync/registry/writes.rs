//! Chooses the write that brings one entry closer to what is desired, and takes in its outcome.

use std::sync::Arc;

use super::{
    entry::{Actual, Desired, Entry, Seen},
    retry::Retry,
};
use crate::model::{
    health::{CheckResult, Status},
    instance::{Check, Instance, Kind, Probe, Service, ServiceId},
    problem::{Problem, Reason},
    registry::{ObservedCheck, ServiceWrite, StatusSource, TTL_EXPIRED, Write, Written},
    time::Timestamp,
};

pub(super) enum Next {
    Write(Write),
    RetryAt(Timestamp),
    Nothing,
}

impl Entry {
    /// The next write. An entry that is to go has no results, so its removal waits for none.
    pub(super) fn next(&mut self, id: &ServiceId, now: Timestamp) -> Next {
        if self.in_flight.is_some() {
            return Next::Nothing;
        }
        let (result_write, service_write) = (self.result_write(now), self.service_write(id, now));
        let tag_write = self.to_retag(now).map(|instance| self.registration(instance, now));
        let mut soonest = None;
        let mut pending = [
            (result_write, &mut self.result_retry),
            (service_write, &mut self.service_retry),
            (tag_write, &mut self.tag_retry),
        ];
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
    fn result_write(&self, now: Timestamp) -> Option<Write> {
        let lacking =
            self.results.iter().filter_map(|(name, own)| {
                let seen = self.checks.get(name).filter(|seen| seen.present)?;
                let ObservedCheck { kind, source, result } = &seen.reading;
                let is_wanted = result.status != own.result.status
                    || if self.kind.runs_checks() {
                        own.unsent || *source == StatusSource::Expired
                    } else {
                        seen.is_worth_rewording(&own.result, now)
                    };
                (kind.is_none_or(|kind| kind == Kind::Ttl) && own.stands(now) && is_wanted)
                    .then_some((seen.overtaken_read, name, own))
            });
        let Some((_, name, own)) = lacking.min_by_key(|(told, ..)| *told) else {
            return self.expiry(now);
        };
        Some(Write::UpdateCheck { name: name.clone(), result: own.result.clone() })
    }

    fn service_write(&self, id: &ServiceId, now: Timestamp) -> Option<Write> {
        match (&self.desired, &self.actual) {
            (_, Actual::Foreign { .. }) | (Desired::Kept(_) | Desired::Unclaimed, _) => None,
            (Desired::Gone { .. }, Actual::Nothing) => {
                self.publication.lingers(now).then_some(Write::Unpublish)
            }
            (Desired::Gone { .. }, _) => Some(Write::Deregister),
            (Desired::Registered(instance, _), _) if self.is_in_sync() => {
                let dropped = self.readings().find(|(name, _)| instance.check(name).is_none());
                let unexpected = dropped.map(|(name, _)| id.check(name));
                unexpected
                    .or(self.foreign_checks.first().cloned())
                    .map(|id| Write::RemoveCheck { id })
            }
            (Desired::Registered(instance, _), _) => Some(self.registration(instance, now)),
        }
    }

    /// A change of tags carries the checks too. If the registry has just lost the instance, it must
    /// not come back with none, and so look healthy.
    fn registration(&self, instance: &Arc<Instance>, now: Timestamp) -> Write {
        Write::Register(ServiceWrite {
            instance: self.tags.put_on(instance, now),
            results: instance.checks.iter().map(|check| self.result_to_carry(check, now)).collect(),
            changed_kind: (instance.checks.iter().filter(|check| self.changed_kind(check)))
                .map(|check| check.name.clone())
                .collect(),
        })
    }

    /// The best that is known of a check, so that neither a repair nor an edit causes a blip.
    fn result_to_carry(&self, check: &Check, now: Timestamp) -> CheckResult {
        let own = self.results.get(&check.name).filter(|_| check.kind() == Kind::Ttl);
        match (own, self.checks.get(&check.name)) {
            (Some(result), _) if result.stands(now) => result.result.clone(),
            (Some(_), _) => Status::Critical.saying(TTL_EXPIRED),
            (None, Some(seen)) => seen.reading.result.clone(),
            (None, None) => {
                check.initial.or(self.status_to_inherit()).unwrap_or(Status::Critical).saying("")
            }
        }
    }

    /// A new check starts with the status of its instance. But if the registry has the very service
    /// that is desired, and shows none of its checks, that is no sign of health. The checks were
    /// lost, or were read before the service was registered.
    fn status_to_inherit(&self) -> Option<Status> {
        let is_current = matches!(self.desired, Desired::Registered(_, it) if self.actual == Actual::Service(it));
        self.status().filter(|_| !is_current || self.readings().next().is_some())
    }

    pub(super) fn begin(&mut self, write: Write) {
        if let Write::UpdateCheck { name, .. } = &write
            && let Some(result) = self.results.get_mut(name)
        {
            result.unsent = false;
        }
        self.registering = match (&write, &self.desired) {
            (Write::Register(ServiceWrite { instance, .. }), Desired::Registered(planned, _))
                if !self.differs_only_in_tags(instance) =>
            {
                Some(planned.clone())
            }
            _ => None,
        };
        self.wrote_result = matches!(write, Write::UpdateCheck { .. });
        self.in_flight = Some(write);
    }

    /// `read` is the latest read to have begun, which may or may not show this write.
    pub(super) fn finish(
        &mut self,
        id: &ServiceId,
        outcome: Result<Written, Problem>,
        read: u64,
        now: Timestamp,
    ) {
        let is_retag = self.is_retagging();
        let Some(write) = self.in_flight.take() else { return };
        let planned = self.registering.take();
        self.is_unconfirmed = true;
        if let Write::UpdateCheck { name, result } = write {
            return self.finish_update(id, &name, &result, outcome, read, now);
        }
        self.overtaken_read = read;
        if matches!(write, Write::Register(_)) && !self.checks.is_empty() {
            self.disturbed = Some(now);
        }
        if let Err(problem) = outcome {
            let refused =
                [Reason::ConsulRejected, Reason::ConsulUnsupported, Reason::ConsulLoginFailed];
            // A write that timed out may have applied.
            let may_have_applied = !refused.contains(&problem.reason);
            if is_retag {
                self.tags.is_in_doubt |= may_have_applied;
                self.tags.changed_at = Some(now);
                let problem = problem.at("cannot change its tags");
                return Retry::schedule(&mut self.tag_retry, id, problem, now);
            }
            if may_have_applied && matches!(write, Write::Register(_) | Write::Deregister) {
                self.actual = Actual::Unknown;
            }
            let problem = match &write {
                Write::Register(service_write) => {
                    problem.at(format!("cannot register {}", service_write.instance.service.name))
                }
                _ => problem,
            };
            return Retry::schedule(&mut self.service_retry, id, problem, now);
        }
        *if is_retag { &mut self.tag_retry } else { &mut self.service_retry } = None;
        match write {
            Write::Register(service_write) => self.registered(service_write, planned, read, now),
            Write::RemoveCheck { id: check_id } => {
                self.foreign_checks.retain(|foreign| *foreign != check_id);
                self.checks.retain(|name, _| id.check_name(&check_id) != Some(name));
            }
            Write::Unpublish => {
                tracing::info!(pod = self.pod_field(), %id, "removed from the catalog for its agent");
            }
            Write::Deregister | Write::UpdateCheck { .. } => {
                tracing::info!(pod = self.pod_field(), %id, "deregistered");
                (self.actual, self.applied, self.disturbed) = (Actual::Nothing, None, None);
                self.in_maintenance = false;
                self.tags.set_listed(Vec::new());
                self.checks.clear();
                self.foreign_checks.clear();
            }
        }
    }

    /// `planned` is the instance without the tags that its checks set, unless only those were new.
    fn registered(
        &mut self,
        service_write: ServiceWrite,
        planned: Option<Arc<Instance>>,
        read: u64,
        now: Timestamp,
    ) {
        let ServiceWrite { instance, results, changed_kind } = service_write;
        let Service { id, name: service, tags, .. } = &instance.service;
        if planned.is_some() {
            tracing::info!(pod = self.pod_field(), service, %id, "registered");
            (self.applied, self.is_salvaged, self.presumed) = (planned, false, false);
        } else {
            tracing::info!(pod = self.pod_field(), service, %id, ?tags, "tags changed");
            self.tags.changed_at = Some(now);
        }
        self.tags.set_listed(tags.clone());
        self.expect_checks(instance.checks.len());
        for (check, CheckResult { status, output }) in instance.checks.iter().zip(results) {
            let output = if self.kind.runs_checks() { "" } else { &output };
            let reading = ObservedCheck::of(Some(check.kind()), status, output);
            let known = self.checks.get_mut(&check.name).filter(|seen| seen.present);
            if let Some(seen) = known.filter(|_| !changed_kind.contains(&check.name)) {
                if !self.kind.runs_checks() && seen.reading.result != reading.result {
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
        self.actual = Actual::Service((&instance.service).into());
    }

    /// For the log, which leaves the field out for an instance with no pod.
    fn pod_field(&self) -> Option<impl tracing::Value> {
        self.origin.pod.as_ref().map(|pod| tracing::field::display(&pod.key))
    }

    fn finish_update(
        &mut self,
        id: &ServiceId,
        name: &str,
        sent: &CheckResult,
        outcome: Result<Written, Problem>,
        read: u64,
        now: Timestamp,
    ) {
        let Some(seen) = self.checks.get_mut(name) else { return };
        seen.overtaken_read = read;
        match outcome {
            Ok(written) => {
                self.result_retry = None;
                seen.present = written == Written::Done;
                seen.since = now;
                seen.reading = ObservedCheck::of(seen.reading.kind, sent.status, &sent.output);
                if seen.reading.source == StatusSource::Initial || self.kind.runs_checks() {
                    seen.reading.source = StatusSource::Result;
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
