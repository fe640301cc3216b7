//! Admits due pods past a policy's guards, and keeps the policy's status.
//!
//! ```text
//! due ─▶ no hold ─▶ guards ─▶ Looking ─▶ Confirmed ─▶ guards ─▶ Recording ─▶ restarts
//!                             (live read)                       (status write)
//! ```
//!
//! The status is the only record of a restart, and is written against its resourceVersion. So two
//! leaders cannot spend the same place or budget, and a restart that is not on record never runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{
    Effect, Engine, LiveObjects, Purpose, Request, SaveError, SubjectKind,
    due::{Due, Survey},
    outbox::{Urgency, condition, without_messages},
};
use crate::{
    api::{Action, CheckRestartSpec, CheckRestartStatus, PastRestart},
    model::{
        guards::{self, PodCounts},
        instance::Origin,
        key::Key,
        pod::PodPhase,
        problem::{Problem, Reason},
        resource::Policy,
        time::Timestamp,
    },
};

/// How long a live read vouches for a restart.
const CONFIRMATION_LASTS: Duration = Duration::from_secs(2);

/// Due pods on their way to the record, each by its UID.
#[derive(Default)]
pub(super) struct Candidates {
    stages: BTreeMap<String, (Key, Stage)>,
    refusals: BTreeMap<String, Refusal>,
    /// Pods whose present episode of failure has had its report, with the policy that made it.
    reported: BTreeSet<(Key, String)>,
    /// Why each policy's due pods wait.
    holds: BTreeMap<Key, Vec<Reason>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Looking,
    Confirmed { until: Timestamp },
    Recording,
}

pub(super) struct Refusal {
    pub pod: Key,
    pub problem: Problem,
    pub retry_at: Timestamp,
    /// The policy whose restart had begun, and was given up.
    pub given_up_by: Option<Key>,
}

impl Candidates {
    pub fn refuse(&mut self, uid: &str, refusal: Refusal) {
        self.refusals.insert(uid.into(), refusal);
    }

    pub fn holds(&self) -> impl Iterator<Item = Reason> {
        self.holds.values().flatten().copied()
    }

    /// Whether this leader asked for the restart that is now on record.
    pub fn conclude(&mut self, uid: &str) -> bool {
        self.stages.remove(uid).is_some()
    }
}

impl Engine {
    pub(super) fn review_policies(&mut self) {
        let Survey { due, failing, next } = self.survey();
        self.review_by(next.unwrap_or(self.review_at));
        let Candidates { stages, refusals, reported, holds } = &mut self.candidates;
        holds.retain(|key, _| self.cache.policies.get(key).is_some_and(|p| !p.meta.deleting));
        stages.retain(|uid, (policy, stage)| match stage {
            Stage::Looking | Stage::Recording => true,
            Stage::Confirmed { until } => {
                self.now < *until && due.get(uid).is_some_and(|due| due.policy.meta.key == *policy)
            }
        });
        refusals.retain(|uid, refusal| self.cache.pod(&refusal.pod, uid).is_some());
        reported.retain(|(policy, uid)| failing.get(policy).is_some_and(|pods| pods.contains(uid)));

        let mut by_policy = BTreeMap::<Key, Vec<Due>>::new();
        for due in due.into_values() {
            by_policy.entry(due.policy.meta.key.clone()).or_default().push(due);
        }
        for policy in self.outbox.in_turn(SubjectKind::Policy, &self.cache.policies) {
            let key = &policy.meta.key;
            if !policy.meta.deleting && self.outbox.is_open(SubjectKind::Policy, key, self.now) {
                let failing = failing.get(key).map_or(0, BTreeSet::len);
                self.review_policy(&policy, by_policy.remove(key).unwrap_or_default(), failing);
            }
        }
    }

    fn review_policy(&mut self, policy: &Arc<Policy>, mut due: Vec<Due>, failing: usize) {
        let key = &policy.meta.key;
        let mut status = policy.status.clone();
        for uid in self.given_up(key) {
            guards::refund(&mut status, uid);
        }
        let (watched, ready) = self.reach_of(policy);
        let mut waiting = Vec::new();
        if let Ok(spec) = &policy.spec {
            let is_gone = |name: &str, uid: &str| match self.cache.pod(&key.sibling(name), uid) {
                Some(pod) => {
                    matches!(pod.phase, PodPhase::Terminating { deadline } if deadline <= self.now)
                }
                None => self.cache.pods.forbidden(&key.namespace).is_none(),
            };
            guards::settle(
                spec,
                &mut status,
                |restart| is_gone(&restart.pod, &restart.uid),
                self.now,
            );
            due.sort_by_key(|due| due.since);
            for due in &due {
                let counts = PodCounts { matched: watched, failing };
                let outcome = self.admit(spec, &mut status, counts, due);
                waiting.extend(outcome.err().map(|problem| (due.pod.key.name.clone(), problem)));
            }
        }
        // A pod that was given up on starts a new countdown, and is worth naming until it ends.
        let given_up = self.candidates.refusals.iter().filter(|(uid, refusal)| {
            refusal.given_up_by.as_ref() == Some(key)
                && self.now < refusal.retry_at
                && !due.iter().any(|due| due.pod.uid == **uid)
        });
        waiting.extend(
            given_up.map(|(_, refusal)| (refusal.pod.name.clone(), refusal.problem.clone())),
        );

        self.candidates
            .holds
            .insert(key.clone(), waiting.iter().map(|(_, why)| why.reason).collect());
        (status.watched_pods, status.failing_pods) =
            if policy.unreadable.is_some() { (0, 0) } else { (watched, failing) };
        self.publish(policy, status, ready, &waiting);
    }

    /// Takes a due pod one step further, or says why it waits.
    fn admit(
        &mut self,
        spec: &CheckRestartSpec,
        record: &mut CheckRestartStatus,
        counts: PodCounts,
        due: &Due,
    ) -> Result<(), Problem> {
        let (key, uid) = (&due.policy.meta.key, &due.pod.uid);
        if let Some(hold) = self.hold(due) {
            self.candidates
                .stages
                .retain(|pod, (_, stage)| pod != uid || !matches!(stage, Stage::Confirmed { .. }));
            return Err(hold);
        }
        if due.action == Action::Report {
            self.report(due);
            return due.spared.clone().map_or(Ok(()), Err);
        }
        let Candidates { stages, refusals, .. } = &mut self.candidates;
        let refusal = refusals.get(uid);
        let still_refused = || refusal.map_or(Ok(()), |refusal| Err(refusal.problem.clone()));
        let stage = stages.get(uid).map(|(_, stage)| *stage);
        if matches!(stage, Some(Stage::Looking | Stage::Recording))
            || refusal.is_some_and(|refusal| self.now < refusal.retry_at)
            || self.restarts.contains_key(uid)
        {
            return still_refused();
        }

        let ahead = stages.iter().filter(|(pod, (policy, stage))| {
            policy == key && *pod != uid && *stage != Stage::Recording
        });
        guards::admit(spec, record, counts, ahead.count(), self.now)?;
        if stage.is_none() {
            // After one refusal, a pod leaves Consul again only if its deletion would go through.
            let refused_before = refusal.is_some_and(|refusal| refusal.given_up_by.is_some());
            let dry_run = (due.action == Action::Evict || refused_before).then_some(due.action);
            let (purpose, origin) = (Purpose::Restart(due.origin.clone()), due.origin.clone());
            self.effects.request(Request::LiveGet { purpose, origin, dry_run });
            stages.insert(uid.clone(), (key.clone(), Stage::Looking));
            return still_refused();
        }
        stages.insert(uid.clone(), (key.clone(), Stage::Recording));
        let restart = PastRestart {
            pod: due.pod.key.name.clone(),
            uid: uid.clone(),
            node: due.pod.node.clone(),
            check: due.check.clone(),
            action: due.action,
            started_at: self.now.into(),
            output: due.output.clone(),
        };
        guards::begin(spec, record, restart);
        Ok(())
    }

    fn report(&mut self, due: &Due) {
        if self.candidates.reported.insert((due.policy.meta.key.clone(), due.pod.uid.clone())) {
            let why = due.spared.as_ref().map_or("the action is Report", |spared| &spared.message);
            let lead = format!("Not restarting pod {} ({why})", due.pod.key.name);
            self.announce(&due.pod, &due.policy, &lead, &due.check, &due.output);
            self.effects.push(Effect::Restarted(Action::Report));
        }
    }

    /// The pod may be restarted only if all that made it due is still so on the API server.
    pub(super) fn on_restart_look(
        &mut self,
        origin: &Origin,
        live: Result<Box<LiveObjects>, Problem>,
    ) {
        let uid = &origin.pod_uid;
        let Some((policy, _)) = self.candidates.stages.remove(uid) else { return };
        let confirmed = live.and_then(|live| {
            let cached = self.cache.registrations.get(&origin.registration);
            let same_registration = live.registration.zip(cached).is_some_and(|(live, cached)| {
                (&live.meta.uid, live.meta.generation) == (&cached.meta.uid, cached.meta.generation)
            });
            let same_pod = live.pod.is_some_and(|live| {
                self.cache.pod(&origin.pod, uid).is_some_and(|pod| **pod == live)
            });
            (same_registration && same_pod && live.node.is_some_and(|node| node.ready))
                .then_some(())
                .ok_or_else(|| {
                    Reason::Unconfirmed.because(
                        "the pod, its node or its registration has changed; waiting for the watch",
                    )
                })
        });
        let earlier = self.candidates.refusals.remove(uid);
        match confirmed {
            Ok(()) => {
                let until = self.now + CONFIRMATION_LASTS;
                self.candidates.stages.insert(uid.clone(), (policy, Stage::Confirmed { until }));
            }
            Err(problem) => {
                let wait = Duration::from_secs(if problem.reason == Reason::RestartRefused {
                    5
                } else {
                    1
                });
                let given_up_by = earlier.and_then(|earlier| earlier.given_up_by);
                let refusal = Refusal {
                    pod: origin.pod.clone(),
                    problem,
                    retry_at: self.now + wait,
                    given_up_by,
                };
                self.candidates.refuse(uid, refusal);
            }
        }
        self.review_by(self.now);
    }

    /// How many pods the policy watches, and whether it watches all that it names.
    fn reach_of(&self, policy: &Policy) -> (usize, Result<(), Problem>) {
        let spec = match &policy.spec {
            Ok(spec) => spec,
            Err(problem) => return (0, Err(problem.clone())),
        };
        if let Some(problem) = &policy.unreadable {
            return (0, Err(problem.clone()));
        }
        let (key, name) = (&policy.meta.key, &spec.service_registration);
        let target = key.sibling(name);
        let Some((registration, group)) =
            self.cache.registrations.get(&target).zip(self.groups.get(&target))
        else {
            let message = format!(
                "spec.serviceRegistration: this namespace has no ServiceRegistration {name}"
            );
            return (0, Err(Reason::RegistrationNotFound.because(message)));
        };
        if let Err(problem) = &registration.spec {
            return (0, Err(problem.clone().at(format!("ServiceRegistration {name}"))));
        }
        let watches = group.coverage.watchers.values().any(|watcher| watcher == key);
        let ready = group.coverage.problems.get(key).cloned().map_or(Ok(()), Err);
        (if watches { group.members.len() } else { 0 }, ready)
    }

    fn publish(
        &mut self,
        policy: &Policy,
        mut status: CheckRestartStatus,
        ready: Result<(), Problem>,
        waiting: &[(String, Problem)],
    ) {
        let (old, meta) = (&policy.status, &policy.meta);
        let ready = match ready {
            Ok(()) => (true, "Watching".into(), "the policy watches its checks".into()),
            Err(problem) => (false, problem.reason.to_string(), problem.message),
        };
        let throttled = match waiting.iter().min_by_key(|(pod, problem)| (problem.reason, pod)) {
            Some((pod, problem)) => {
                let others = waiting.len() - 1;
                let who = if others == 0 {
                    format!("pod {pod} waits")
                } else {
                    format!("pod {pod} and {others} more wait")
                };
                (true, problem.reason.to_string(), format!("{who}: {problem}"))
            }
            None => (false, "NotThrottled".into(), "no pod waits for a restart".into()),
        };
        status.observed_generation = meta.generation;
        status.conditions = [("Ready", ready), ("Throttled", throttled)]
            .map(|(kind, state)| condition(kind, state, &old.conditions, meta, self.now))
            .into();

        let gist = |s: &CheckRestartStatus| {
            (s.watched_pods, s.failing_pods, without_messages(&s.conditions))
        };
        let urgency = match () {
            () if status == *old => return,
            () if status.in_progress != old.in_progress => Urgency::Now,
            () if gist(&status) != gist(old) => Urgency::Soon,
            () => Urgency::Wording,
        };
        if self.outbox.send(policy.into(), urgency, self.now) {
            self.effects.request(match policy.unreadable {
                Some(_) => Request::SetPolicyConditions(meta.clone(), status.conditions),
                None => Request::SetPolicyStatus(meta.clone(), status),
            });
        }
    }

    pub(super) fn on_policy_saved(&mut self, key: &Key, reply: Result<Box<Policy>, SaveError>) {
        if let Some(saved) = self.outbox.answer(SubjectKind::Policy, key, reply, self.now) {
            self.outbox.tell_of_conditions(
                &(&*saved).into(),
                &saved.status.conditions,
                &mut self.effects,
            );
            let changed = self.cache.policies.apply_reply(*saved);
            self.on_policies(changed);
        }
        self.candidates
            .stages
            .retain(|_, (policy, stage)| policy != key || *stage != Stage::Recording);
        self.review_by(self.now);
    }
}
