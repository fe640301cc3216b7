//! The restarts that are under way. This file moves each through its [`Stage`]s, and asks for the call
//! or the Event that goes with each step.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use arcstr::ArcStr;

use super::{
    admission::Refusal,
    candidates::Candidate,
    events,
    holds::{why_cancelled, why_unconfirmed},
    in_place,
    stage::{Facts, Stage, Step},
};
use crate::{
    engine::{
        context::Context,
        desired::Withdrawal,
        io::{Effect, Effects, LiveObjects, Purpose, Request, RestartId},
        state::State,
    },
    model::{
        key::Key,
        origin::Origin,
        pod::{Pod, PodPhase},
        problem::{Problem, Reason},
        remedy::{InPlace, Remedy},
        resource::Policy,
        time::Timestamp,
    },
};

/// How long a pod rests after a live read that differed from the cache.
const REST_WHEN_UNCONFIRMED: Duration = Duration::from_secs(1);
const REST_AFTER_DRY_RUN: Duration = Duration::from_secs(5);
const REST_AFTER_GIVING_UP: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct UnderWay {
    /// By the pod's UID, since a pod has one restart at a time.
    restarts: BTreeMap<ArcStr, Restart>,
    /// By the pod's UID.
    refusals: BTreeMap<ArcStr, Refusal>,
    /// By the pod's UID, until `desired` is told.
    withdrawals: BTreeMap<ArcStr, Withdrawal>,
    begun: u64,
}

#[derive(Clone)]
pub struct Restart {
    id: RestartId,
    pub policy: Key,
    pod: Key,
    pub stage: Stage,
}

impl UnderWay {
    pub fn stage(&self, uid: &str) -> Option<Stage> {
        Some(self.restarts.get(uid)?.stage)
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &Restart)> {
        self.restarts.iter().map(|(uid, restart)| (&**uid, restart))
    }

    pub fn refusals(&self) -> &BTreeMap<ArcStr, Refusal> {
        &self.refusals
    }

    /// Begins a restart, with a read of its pod from the API server.
    pub fn confirm(&mut self, candidate: &Candidate, effects: &mut Effects) {
        let id = self.begin(&candidate.pod, &candidate.policy.meta.key, Stage::Confirming);
        let (purpose, origin) = (Purpose::Restart(id), candidate.origin.clone());
        effects.request(Request::LiveGet {
            purpose,
            origin,
            dry_run: Some(candidate.remedy.clone()),
        });
    }

    pub fn on_live_objects(
        &mut self,
        context: &Context,
        id: RestartId,
        live: Result<Box<LiveObjects>, Problem>,
        effects: &mut Effects,
    ) {
        let Some((uid, Restart { pod, policy, stage, .. })) = self.find(id) else { return };
        if stage == Stage::Overdue {
            let next =
                live.ok().and_then(|live| after_overdue(context, &policy, &uid, &live, effects));
            return self.enter(&uid, next.or(Some(Stage::still_restarting(context.now))));
        }
        let earlier = self.refusals.remove(&uid);
        let Some(problem) =
            live.map_or_else(Some, |live| why_unconfirmed(context, &pod, &uid, &live))
        else {
            return self.enter(&uid, Some(Stage::confirmed(context.now)));
        };
        self.enter(&uid, None);
        let is_refused = problem.reason == Reason::RestartRefused;
        let retry_at =
            context.now + if is_refused { REST_AFTER_DRY_RUN } else { REST_WHEN_UNCONFIRMED };
        let given_up_by = earlier.and_then(|earlier| earlier.given_up_by);
        self.refusals.insert(uid, Refusal { pod, problem, retry_at, given_up_by });
    }

    /// Notes that the write which puts the pod's restart on record is about to be sent.
    pub fn record(&mut self, uid: &str) {
        self.enter(uid, Some(Stage::Recording));
    }

    /// Ends a restart that was confirmed and not yet recorded. It must be confirmed anew.
    pub fn unconfirm(&mut self, uid: &str) {
        if matches!(self.stage(uid), Some(Stage::Confirmed { .. })) {
            self.enter(uid, None);
        }
    }

    /// Ends the restarts that a write to this policy's status has failed to put on record.
    pub fn on_status_saved(&mut self, context: &Context, key: &Key) {
        if let Some(policy) = context.cache.policies.get(key) {
            self.adopt(context, policy);
        }
        self.restarts.retain(|_, it| it.policy != *key || it.stage != Stage::Recording);
    }

    /// Takes up each restart in a policy's record that is not yet known to be on record.
    pub fn adopt(&mut self, context: &Context, policy: &Policy) {
        let key = &policy.meta.key;
        for record in policy.status.in_progress.iter().filter(|_| !policy.meta.deleting) {
            let pod = context.cache.pod(&key.sibling(&record.pod), &record.uid);
            let Some(pod) = pod.filter(|pod| is_standing(pod) && !in_place::has_ended(record, pod))
            else {
                continue;
            };
            match self.restarts.get(&pod.uid) {
                Some(known) if known.stage.is_on_record() => {}
                Some(known) if known.stage == Stage::Recording && known.policy == *key => {
                    self.enter(&pod.uid, Some(Stage::Recorded { is_ours: true }));
                }
                _ => {
                    self.begin(pod, key, Stage::Recorded { is_ours: false });
                }
            }
        }
    }

    /// Takes every step that is due.
    pub fn advance(&mut self, state: &State, effects: &mut Effects) -> Vec<Withdrawal> {
        for uid in self.restarts.keys().cloned().collect::<Vec<_>>() {
            while self.take_step(state, &uid, effects).is_some() {}
        }
        self.refusals.retain(|uid, refusal| state.context.cache.pod(&refusal.pod, uid).is_some());
        std::mem::take(&mut self.withdrawals).into_values().collect()
    }

    pub fn next_step_at(&self) -> Option<Timestamp> {
        self.restarts.values().filter_map(|restart| restart.stage.deadline()).min()
    }

    pub fn on_restarted(
        &mut self,
        context: &Context,
        id: RestartId,
        outcome: Result<Remedy, Problem>,
        effects: &mut Effects,
    ) {
        // This comes first, since the pod's watch may have been quicker, and ended the restart.
        if let Ok(remedy) = &outcome {
            effects.push(Effect::Restarted(remedy.clone()));
        }
        let Some((uid, Restart { policy, pod, stage, .. })) = self.find(id) else { return };
        let problem = match outcome {
            Ok(Remedy::Action(_)) => return self.enter(&uid, Some(Stage::Removed)),
            Ok(Remedy::InPlace(_)) => {
                let seconds = context.cache.pod(&pod, &uid).map_or(0, |pod| pod.seconds_to_stop);
                let stage = Stage::restarting(Duration::from_secs(seconds.into()), context.now);
                return self.enter(&uid, Some(stage));
            }
            Err(problem) => problem,
        };
        let stage = stage.after_refusal(context.now);
        self.enter(&uid, Some(stage));
        if stage != Stage::GivenUp {
            return tracing::warn!(%pod, "cannot restart the pod yet: {problem}");
        }
        let name = &pod.name;
        let note =
            format!("Pod {name} could not be restarted, and goes back into service: {problem}");
        tracing::warn!(%pod, "{note}");
        if let Some(pod) = context.cache.pod(&pod, &uid) {
            effects.warn(&**pod, Reason::RestartRefused.to_string(), note);
        }
        let problem = Reason::RestartRefused.because(problem.message);
        let retry_at = context.now + REST_AFTER_GIVING_UP;
        self.refusals.insert(uid, Refusal { pod, problem, retry_at, given_up_by: Some(policy) });
    }

    /// Gives nothing if no step is due.
    fn take_step(&mut self, state: &State, uid: &str, effects: &mut Effects) -> Option<()> {
        let (restart, context) = (self.restarts.get(uid)?, &state.context);
        let pod = context.cache.pod(&restart.pod, uid).filter(|pod| is_standing(pod));
        let policy = context.cache.policies.get(&restart.policy).filter(|it| !it.meta.deleting);
        let spec = policy.and_then(|policy| policy.spec.as_ref().ok());
        let is_leaving = matches!(restart.stage, Stage::Leaving { .. });
        let record = policy.and_then(|policy| policy.restart_of(uid));
        let is_in_place = record.is_some_and(|record| record.in_place.is_some());
        let facts = Facts {
            now: context.now,
            record,
            is_standing: pod.is_some(),
            is_in_service: is_leaving && pod.is_some_and(|pod| is_in_service(state, pod)),
            has_ended: record
                .zip(pod)
                .is_some_and(|(record, pod)| in_place::has_ended(record, pod)),
            cancel_reason: (policy.zip(pod))
                .and_then(|(policy, pod)| why_cancelled(context, policy, pod, is_in_place)),
            shutdown_delay: spec.map_or(Duration::ZERO, |spec| spec.shutdown_delay.0),
        };
        let next = match restart.stage.next(&facts)? {
            Step::End => None,
            Step::Cancel(why) => {
                events::cancelled(effects, pod?, why);
                Some(Stage::GivenUp)
            }
            Step::Enter(next) => {
                on_entering(restart, next, &facts, pod?, policy?, effects)?;
                Some(next)
            }
        };
        self.enter(uid, next);
        Some(())
    }

    fn begin(&mut self, pod: &Pod, policy: &Key, stage: Stage) -> RestartId {
        self.begun += 1;
        let (id, policy) = (RestartId(self.begun), policy.clone());
        let restart = Restart { id, policy, pod: pod.key.clone(), stage: Stage::Confirming };
        self.restarts.insert(pod.uid.clone(), restart);
        self.enter(&pod.uid, Some(stage));
        id
    }

    /// Sets a restart's stage, or ends it. Every stage is set here, so that the pod is out of service
    /// exactly while its stage says so.
    fn enter(&mut self, uid: &str, stage: Option<Stage>) {
        let Some(restart) = self.restarts.get_mut(uid) else { return };
        let is_withdrawn = stage.is_some_and(Stage::withdraws_pod);
        if is_withdrawn != restart.stage.withdraws_pod() {
            // Two changes that cancel out must not reach the pod, since the first would stop its checks.
            if self.withdrawals.remove(uid).is_none() {
                let withdrawal =
                    Withdrawal { pod: restart.pod.clone(), uid: uid.into(), is_withdrawn };
                self.withdrawals.insert(uid.into(), withdrawal);
            }
        }
        match stage {
            Some(stage) => restart.stage = stage,
            None => drop(self.restarts.remove(uid)),
        }
    }

    fn find(&self, id: RestartId) -> Option<(ArcStr, Restart)> {
        let (uid, restart) = self.all().find(|(_, restart)| restart.id == id)?;
        Some((uid.into(), restart.clone()))
    }
}

/// What is said or done as a restart enters a stage.
fn on_entering(
    restart: &Restart,
    stage: Stage,
    facts: &Facts<'_>,
    pod: &Pod,
    policy: &Arc<Policy>,
    effects: &mut Effects,
) -> Option<()> {
    match stage {
        Stage::Leaving { .. } => {
            let past = policy.status.recent_restarts.iter().rfind(|past| past.uid == pod.uid);
            let is_ours = restart.stage == Stage::Recorded { is_ours: true };
            let verb = if is_ours { "Restarting" } else { "Resuming the restart of" };
            let lead = format!("{verb} pod {} on node {}", pod.key.name, pod.node);
            let lead = match &facts.record?.in_place {
                Some(it) => format!("{lead} in place, by restarting container {}", it.container),
                None => lead,
            };
            let output = past.map_or("", |past| &past.output);
            events::announce(effects, pod, policy, &lead, &facts.record?.check, output);
        }
        Stage::Draining { .. } if facts.is_in_service => {
            tracing::warn!(pod = %pod.key, "the pod is still in service; restarting it regardless");
        }
        Stage::Requesting { .. } => {
            let remedy = match &facts.record?.in_place {
                Some(it) => Remedy::InPlace(InPlace {
                    container: it.container.as_str().into(),
                    restart_count: it.restart_count,
                    image: it.image.as_str().into(),
                }),
                None => Remedy::Action(policy.spec.as_ref().ok()?.action),
            };
            let (pod, uid, policy) = (pod.key.clone(), pod.uid.clone(), policy.clone());
            effects.request(Request::Restart { restart: restart.id, pod, uid, remedy, policy });
        }
        Stage::Overdue => {
            // A policy whose spec is broken names no registration, and the read then finds no pod.
            let name =
                policy.spec.as_ref().map_or(&*policy.meta.key.name, |it| &it.service_registration);
            let origin = Origin::of(&pod.key.sibling(name), pod).into();
            let purpose = Purpose::Restart(restart.id);
            effects.request(Request::LiveGet { purpose, origin, dry_run: None });
        }
        _ => {}
    }
    Some(())
}

/// The stage that follows, if the API server shows that the container has still not restarted.
fn after_overdue(
    context: &Context,
    policy: &Key,
    uid: &str,
    live: &LiveObjects,
    effects: &mut Effects,
) -> Option<Stage> {
    let policy = context.cache.policies.get(policy)?;
    let record = policy.restart_of(uid)?;
    let Some(pod) = live.pod.as_ref().filter(|pod| pod.uid == uid) else {
        return Some(Stage::Abandoning);
    };
    // A kubelet that is cut off reports nothing, whatever its containers do.
    if in_place::has_ended(record, pod) || !live.node.as_ref()?.ready {
        return None;
    }
    let why_kept = why_cancelled(context, policy, pod, false);
    events::not_restarted(effects, pod, &record.in_place.as_ref()?.container, why_kept);
    Some(if why_kept.is_some() { Stage::Abandoning } else { Stage::Escalating })
}

fn is_standing(pod: &Pod) -> bool {
    !matches!(pod.phase, PodPhase::Terminating { .. })
}

/// Whether a registry may still have the pod, or its Services still send it traffic through its gate.
fn is_in_service(State { context, desired, registries, .. }: &State, pod: &Pod) -> bool {
    registries.may_hold_pod(context, desired, pod)
        || (pod.shown_gate().is_some_and(|gate| gate.open)
            && desired.of_pod(context, &pod.key).any(|(_, it)| it.gate_follows_checks()))
}
