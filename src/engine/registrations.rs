//! Keeps each registration's finalizer and status.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    Engine, Request, SaveError, SubjectKind,
    members::Plan,
    outbox::{Urgency, condition, without_messages},
    summary::Summary,
};
use crate::{
    api::{FINALIZER, PodProblem, ServiceRegistrationStatus},
    model::{
        key::Key,
        ledger::Reachability,
        problem::{Problem, Reason},
        resource::Registration,
    },
};

/// With the round that notices it, an unreachable agent holds a deletion for under a minute.
const FINALIZER_LIMIT: Duration = Duration::from_secs(58);
const MAX_PROBLEMS: usize = 10;

/// Instances that are not yet gone, by the name of their pod, with what stands in their way.
type Leftovers = Vec<(String, Option<Problem>)>;

impl Engine {
    pub(super) fn review_registrations(&mut self) {
        let mut leftovers = BTreeMap::<Key, Leftovers>::new();
        for (entry, problem) in self.leftovers() {
            let of_registration = leftovers.entry(entry.origin.registration.clone()).or_default();
            of_registration.push((entry.origin.pod.name.clone(), problem));
        }
        for registration in
            self.outbox.in_turn(SubjectKind::Registration, &self.cache.registrations)
        {
            let key = &registration.meta.key;
            let leftovers = leftovers.remove(key).unwrap_or_default();
            if self.outbox.is_open(SubjectKind::Registration, key, self.now)
                && !self.write_finalizer(&registration, &leftovers)
            {
                self.write_status(&registration, leftovers);
            }
        }
        self.warn_of_shared_names();
        self.outbox.retain(|kind, key| match kind {
            SubjectKind::Policy => self.cache.policies.get(key).is_some(),
            SubjectKind::Registration => self.cache.registrations.get(key).is_some(),
            SubjectKind::Pod => self.cache.pods.get(key).is_some(),
        });
    }

    /// Answers whether the finalizer had to change.
    fn write_finalizer(&mut self, registration: &Registration, leftovers: &Leftovers) -> bool {
        let key = &registration.meta.key;
        let mut finalizers = registration.finalizers.clone();
        match self.groups.get(key).and_then(|group| group.deleting_since) {
            // After a failure, status gets a turn to say so.
            _ if self.outbox.urgent_write_failed(SubjectKind::Registration, key) => return false,
            None if !registration.has_finalizer() => finalizers.push(FINALIZER.into()),
            Some(since) if registration.has_finalizer() => {
                let unheard = self
                    .sites
                    .values()
                    .any(|site| matches!(site.reachability(), Reachability::NotYet));
                if unheard || !leftovers.is_empty() {
                    if self.now.since(since) < FINALIZER_LIMIT {
                        return false;
                    }
                    let note = "Consul has not confirmed that every instance is gone; \
                                the rest will be removed when their agents answer";
                    tracing::warn!(registration = %key, "{note}");
                    self.effects.warn(registration, "InstancesLeft", note);
                }
                finalizers.retain(|finalizer| finalizer != FINALIZER);
            }
            _ => return false,
        }
        if self.outbox.send(registration.into(), Urgency::NextInLine, self.now) {
            self.effects.request(Request::SetFinalizers(registration.meta.clone(), finalizers));
        }
        true
    }

    fn write_status(&mut self, registration: &Registration, leftovers: Leftovers) {
        let (meta, old) = (&registration.meta, &registration.status);
        let failure = self.outbox.take_failure(SubjectKind::Registration, &meta.key);
        let summary =
            self.groups.get(&meta.key).and_then(|group| self.summarise(registration, group));
        let Some(Summary { counts: mut status, mut blockers, mut remarks }) = summary else {
            return;
        };
        let remaining = leftovers.len();
        let stuck = leftovers
            .into_iter()
            .filter_map(|(pod, problem)| Some((pod, problem?.at("cannot deregister"))));
        remarks.extend(stuck);
        remarks.extend(self.record.problems.iter().map(|problem| (String::new(), problem.clone())));
        blockers.sort_by_key(|(_, problem)| problem.reason);
        remarks.sort_by_key(|(_, problem)| problem.reason);

        let unready = |reason: Reason, message| (false, reason.to_string(), message);
        let ready = match (&registration.spec, blockers.first()) {
            _ if meta.deleting => unready(
                Reason::Deregistering,
                format!("{remaining} instances have yet to leave Consul"),
            ),
            _ if let Some(why) = failure.filter(|_| !registration.has_finalizer()) => {
                unready(Reason::FinalizerMissing, format!("cannot add the finalizer: {why}"))
            }
            _ if let Some(why) = self.cache.pods.forbidden(&meta.key.namespace) => {
                unready(Reason::PodsForbidden, why.into())
            }
            (Err(problem), _) => unready(problem.reason, problem.message.clone()),
            (Ok(spec), _) if let Err(problem) = self.settings.destination(spec) => {
                unready(problem.reason, problem.message)
            }
            (_, Some((pod, problem))) => unready(problem.reason, format!("pod {pod}: {problem}")),
            _ if status.matched_pods == 0 => {
                (true, "NoMatchingPods".into(), "the selector matches no running pod".into())
            }
            _ => (
                true,
                "Registered".into(),
                "every matched pod that has an IP is registered as specified".into(),
            ),
        };
        status.observed_generation = meta.generation;
        status.conditions = vec![condition("Ready", ready, &old.conditions, meta, self.now)];
        status.service = match &registration.spec {
            Ok(spec) => spec.name.as_deref().unwrap_or(&meta.key.name).into(),
            Err(_) => old.service.clone(),
        };
        let problems =
            blockers.into_iter().chain(remarks).filter(|(_, p)| p.reason != Reason::Registering);
        status.problems = (problems.take(MAX_PROBLEMS))
            .map(|(pod, Problem { reason, message })| PodProblem {
                pod,
                reason: reason.to_string(),
                message,
            })
            .collect();

        let urgency = if gist(&status) == gist(old) { Urgency::Wording } else { Urgency::Soon };
        if status != *old && self.outbox.send(registration.into(), urgency, self.now) {
            self.effects.request(Request::SetRegistrationStatus(meta.clone(), status));
        }
    }

    pub(super) fn on_registration_saved(
        &mut self,
        key: &Key,
        reply: Result<Box<Registration>, SaveError>,
    ) {
        if let Some(saved) = self.outbox.answer(SubjectKind::Registration, key, reply, self.now) {
            self.outbox.tell_of_conditions(
                &(&*saved).into(),
                &saved.status.conditions,
                &mut self.effects,
            );
            let changed = self.cache.registrations.apply_reply(*saved);
            self.on_registrations(changed);
        }
    }

    /// Consul has no namespaces, so pods of two namespaces under one name share their traffic.
    fn warn_of_shared_names(&mut self) {
        let mut users = BTreeMap::<_, BTreeSet<&Key>>::new();
        for member in self.members.values() {
            if let (Plan::Built(instance), Some(address)) = (&member.plan, &member.address)
                && instance.service.id.parent().is_none()
                && !member.routes_by_gate()
            {
                users
                    .entry((&address.cluster, &instance.service.name))
                    .or_default()
                    .insert(&member.origin.registration);
            }
        }
        for ((_, name), keys) in users {
            for key in &keys {
                if let Some(other) = keys.iter().find(|other| other.namespace != key.namespace)
                    && let Some((group, registration)) =
                        self.groups.get_mut(key).zip(self.cache.registrations.get(key))
                    && group.shared_names.insert(name.clone())
                {
                    let note = format!(
                        "The service {name} is also registered by {other}, whose pods share its traffic"
                    );
                    self.effects.warn(&**registration, "ServiceNameShared", note);
                }
            }
        }
    }
}

/// A status without its wording.
fn gist(status: &ServiceRegistrationStatus) -> ServiceRegistrationStatus {
    let mut gist = ServiceRegistrationStatus {
        conditions: without_messages(&status.conditions),
        ..status.clone()
    };
    gist.problems.iter_mut().for_each(|problem| problem.message.clear());
    gist
}
