//! Carries out the restarts that are on record in a policy's `status.inProgress`.
//!
//! ```text
//! Leaving Consul ─▶ Draining for shutdownDelay ─▶ Removing ─▶ Removed
//!        └──────────────────┴── paused, or refused ───┴─────▶ GivenUp (refunded, registered again)
//! ```
//!
//! The leader that wrote the record and one that finds it take the same path.

use std::time::Duration;

use super::{Effect, Engine, Request, due::spare, policies::Refusal};
use crate::{
    api::Action,
    model::{
        key::Key,
        ledger::RegistryState,
        pod::{Pod, PodPhase},
        problem::{Problem, Reason},
        resource::Policy,
        time::Timestamp,
    },
};

/// A pod whose agent will not let it go is restarted all the same after this long.
const LEAVING_LIMIT: Duration = Duration::from_secs(15);
const REFUSAL_LIMIT: Duration = Duration::from_secs(30);
const REMOVAL_RETRY: Duration = Duration::from_secs(2);
/// A restart that no leader has carried on for this long rests on evidence that is too old.
const RESUME_WITHIN: Duration = Duration::from_mins(10);
const REST_AFTER_REFUSAL: Duration = Duration::from_mins(1);

pub(super) struct Restart {
    policy: Key,
    pod: Key,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Leaving {
        until: Timestamp,
    },
    Draining {
        until: Timestamp,
    },
    /// `retry_at` is unset while a call is in flight.
    Removing {
        give_up_at: Timestamp,
        retry_at: Option<Timestamp>,
    },
    Removed,
    /// Stays until the record is struck, so that the record does not start it again.
    GivenUp,
}

impl Engine {
    pub(super) fn is_restarting(&self, uid: &str) -> bool {
        self.restarts.get(uid).is_some_and(|restart| restart.phase != Phase::GivenUp)
    }

    /// The UIDs of the pods whose restart the policy should refund.
    pub(super) fn given_up(&self, policy: &Key) -> impl Iterator<Item = &str> {
        let restarts = self.restarts.iter();
        restarts
            .filter(move |(_, r)| r.phase == Phase::GivenUp && r.policy == *policy)
            .map(|(uid, _)| &**uid)
    }

    /// Starts what a policy's record has and we do not, and drops what it no longer has.
    pub(super) fn follow_record(&mut self, key: &Key) {
        let policy = self.cache.policies.get(key).filter(|policy| !policy.meta.deleting).cloned();
        let record = policy.as_ref().map_or(&[][..], |policy| &policy.status.in_progress);
        let dropped = self.restarts.extract_if(.., |uid, restart| {
            // Once the call to remove it is out, only the pod's own watch can say how it went.
            restart.policy == *key
                && !matches!(restart.phase, Phase::Removed | Phase::Removing { retry_at: None, .. })
                && !record.iter().any(|entry| entry.uid == *uid)
        });
        let mut touched: Vec<_> = dropped.map(|(_, restart)| restart.pod).collect();

        for entry in record {
            let Some(policy) = &policy else { continue };
            let pod = self.cache.pod(&key.sibling(&entry.pod), &entry.uid).cloned();
            let Some(pod) =
                pod.filter(|pod| is_standing(pod) && !self.restarts.contains_key(&pod.uid))
            else {
                continue;
            };
            let is_ours = self.candidates.conclude(&pod.uid);
            let phase = if entry.gone_at.is_some() {
                Phase::Removed
            } else if let Some(why) = self.objection(&pod, key).or_else(|| {
                let delay =
                    policy.spec.as_ref().map_or(Duration::ZERO, |spec| spec.shutdown_delay.0);
                (self.now.since((&entry.started_at).into()) > delay + RESUME_WITHIN)
                    .then_some("it began too long ago")
            }) {
                self.call_off(&pod, why)
            } else {
                let past = policy.status.recent_restarts.iter().find(|past| past.uid == pod.uid);
                let verb = if is_ours { "Restarting" } else { "Resuming the restart of" };
                let lead = format!("{verb} pod {} on node {}", entry.pod, pod.node);
                self.announce(
                    &pod,
                    policy,
                    &lead,
                    &entry.check,
                    past.map_or("", |past| &past.output),
                );
                Phase::Leaving { until: self.now + LEAVING_LIMIT }
            };
            self.restarts.insert(
                pod.uid.clone(),
                Restart { policy: key.clone(), pod: pod.key.clone(), phase },
            );
            touched.push(pod.key.clone());
        }
        for pod in touched {
            self.sync_pod(&pod);
        }
    }

    /// Says why, in the log and on both the pod and the policy.
    pub(super) fn announce(
        &mut self,
        pod: &Pod,
        policy: &Policy,
        lead: &str,
        check: &str,
        output: &str,
    ) {
        tracing::warn!(pod = %pod.key, policy = policy.meta.key.name, check, ?output, "{lead}");
        let note = format!(
            "{lead}: check {check} stayed unhealthy under CheckRestart {}. Its last output: {output}",
            policy.meta.key.name
        );
        self.effects.warn(pod, "CheckRestart", &note);
        self.effects.warn(policy, "CheckRestart", note);
    }

    pub(super) fn advance_restarts(&mut self) {
        self.restarts.retain(|uid, restart| {
            restart.phase == Phase::GivenUp
                || self.cache.pod(&restart.pod, uid).is_some_and(|pod| is_standing(pod))
        });
        for uid in self.restarts.keys().cloned().collect::<Vec<_>>() {
            while let Some(phase) = self.next_phase(&uid) {
                self.enter(&uid, phase);
            }
            if let Some(
                Phase::Leaving { until: at }
                | Phase::Draining { until: at }
                | Phase::Removing { retry_at: Some(at), .. },
            ) = self.restarts.get(&uid).map(|restart| restart.phase)
            {
                self.review_by(at);
            }
        }
    }

    /// Takes the step that is due, if any, and answers with the phase that follows.
    fn next_phase(&mut self, uid: &str) -> Option<Phase> {
        let (restart, now) = (self.restarts.get(uid)?, self.now);
        if matches!(
            restart.phase,
            Phase::Removed | Phase::GivenUp | Phase::Removing { retry_at: None, .. }
        ) {
            return None;
        }
        let pod = self.cache.pod(&restart.pod, uid)?.clone();
        if let Some(why) = self.objection(&pod, &restart.policy) {
            return Some(self.call_off(&pod, why));
        }
        let policy = self.cache.policies.get(&restart.policy)?;
        let spec = policy.spec.as_ref().ok()?;
        match restart.phase {
            Phase::Leaving { until } => {
                let mut entries = self.sites.values().flat_map(RegistryState::entries);
                if entries.any(|(_, entry)| entry.origin.pod_uid == uid && entry.may_exist())
                    || self.is_served_by_gate(&pod)
                {
                    (until <= now).then_some(())?;
                    tracing::warn!(pod = %pod.key, "the pod is still in service; restarting it regardless");
                }
                Some(Phase::Draining { until: now + spec.shutdown_delay.0 })
            }
            Phase::Draining { until } if until <= now => {
                Some(Phase::Removing { give_up_at: now + REFUSAL_LIMIT, retry_at: Some(now) })
            }
            Phase::Removing { give_up_at, retry_at: Some(at) } if at <= now => {
                let (pod, uid, policy) = (pod.key.clone(), uid.into(), policy.clone());
                self.effects.request(Request::RemovePod { pod, uid, action: spec.action, policy });
                Some(Phase::Removing { give_up_at, retry_at: None })
            }
            _ => None,
        }
    }

    /// Why a restart that is on record must not go on. So whoever can write a policy's status can
    /// remove no pod that the policy itself could not.
    fn objection(&self, pod: &Pod, policy: &Key) -> Option<&'static str> {
        let policy = self.cache.policies.get(policy);
        let Some((policy, Ok(spec))) = policy.map(|policy| (policy, &policy.spec)) else {
            return Some("its policy is gone or broken");
        };
        let registration =
            self.cache.registrations.get(&pod.key.sibling(&spec.service_registration));
        let selector = registration.and_then(|registration| registration.selector.as_ref());
        if self.pause(pod, policy).is_some() {
            Some("restarts are paused")
        } else if spec.action == Action::Report || spec.limit == 0 {
            Some("restarts are switched off")
        } else if !selector.is_some_and(|selector| pod.is_selected_by(selector)) {
            Some("the registration does not select the pod")
        } else {
            spare(pod, spec.allow_unmanaged).map(|_| "nothing would recreate the pod")
        }
    }

    fn call_off(&mut self, pod: &Pod, why: &str) -> Phase {
        let note = format!("The restart is called off, since {why}");
        tracing::info!(pod = %pod.key, "{note}");
        self.effects.warn(pod, "RestartCancelled", note);
        Phase::GivenUp
    }

    fn enter(&mut self, uid: &str, phase: Phase) {
        let Some(restart) = self.restarts.get_mut(uid) else { return };
        restart.phase = phase;
        let (pod, policy) = (restart.pod.clone(), restart.policy.clone());
        if phase == Phase::GivenUp {
            self.sync_pod(&pod);
        }
        // The record may have changed while a call was in flight.
        self.follow_record(&policy);
    }

    pub(super) fn on_removed(&mut self, uid: &str, outcome: Result<Action, Problem>) {
        // First, since the pod's watch may have brought the news sooner, and ended the restart.
        if let Ok(action) = outcome {
            self.effects.push(Effect::Restarted(action));
        }
        let Some(Restart { policy, pod, phase: Phase::Removing { give_up_at, .. } }) =
            self.restarts.get(uid)
        else {
            return;
        };
        let phase = match outcome {
            Ok(_) => Phase::Removed,
            Err(problem) if self.now < *give_up_at => {
                tracing::warn!(%pod, "cannot remove the pod yet: {problem}");
                Phase::Removing {
                    give_up_at: *give_up_at,
                    retry_at: Some(self.now + REMOVAL_RETRY),
                }
            }
            Err(problem) => {
                let note = format!(
                    "Pod {} could not be removed, and goes back into service: {problem}",
                    pod.name
                );
                tracing::warn!(%pod, "{note}");
                if let Some(pod) = self.cache.pod(pod, uid) {
                    self.effects.warn(&**pod, Reason::RestartRefused.to_string(), note);
                }
                let refusal = Refusal {
                    pod: pod.clone(),
                    problem: Reason::RestartRefused.because(problem.message),
                    retry_at: self.now + REST_AFTER_REFUSAL,
                    given_up_by: Some(policy.clone()),
                };
                self.candidates.refuse(uid, refusal);
                Phase::GivenUp
            }
        };
        self.enter(uid, phase);
        self.review_by(self.now);
    }
}

/// Whether the pod has yet to be deleted.
fn is_standing(pod: &Pod) -> bool {
    !matches!(pod.phase, PodPhase::Terminating { .. })
}
