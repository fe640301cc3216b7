//! Reviews one policy: settles its record, and takes each of its due pods one step further.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    admission::{Admission, Standing, admit},
    candidates::{Candidate, Candidates},
    countdowns::Countdowns,
    events,
    guards::{self, PodCounts},
    holds::why_held,
    stage::Stage,
    under_way::UnderWay,
};
use crate::{
    api::{Action, CheckRestartSpec, CheckRestartStatus, PastRestart, RestartInProgress},
    engine::{
        context::Context,
        io::{Effect, Effects},
        state::State,
    },
    model::{
        key::Key,
        origin::Source,
        pod::PodPhase,
        problem::{Problem, Reason},
        resource::Policy,
    },
};

/// What a policy's status should now say. Writing it is what puts new restarts on record.
pub struct PolicyReview {
    pub policy: Arc<Policy>,
    /// With the conditions as they were.
    pub status: CheckRestartStatus,
    /// Whether the policy watches every check that it names.
    pub ready: Result<(), Problem>,
    /// The pods that wait for a restart, by name, and why.
    pub waiting: Vec<(String, Problem)>,
}

pub struct Reviewer<'a> {
    pub state: &'a State,
    pub countdowns: &'a Countdowns,
    pub candidates: &'a Candidates,
    pub under_way: &'a mut UnderWay,
    /// The pods that have been reported since they began to fail, each with its policy.
    pub reported: &'a mut BTreeSet<(Key, String)>,
    pub effects: &'a mut Effects,
}

impl Reviewer<'_> {
    pub fn review(mut self, policy: &Arc<Policy>) -> PolicyReview {
        let (key, context) = (&policy.meta.key, &self.state.context);
        let (mut status, due) = (policy.status.clone(), self.candidates.due(key));
        for (uid, restart) in self.under_way.all() {
            if restart.stage == Stage::GivenUp && restart.policy == *key {
                guards::refund(&mut status, uid);
            }
        }
        let (matched, ready) = self.reach(policy);
        let failing = self.candidates.failing.get(key).map_or(0, BTreeSet::len);
        let mut waiting = Vec::new();
        if let Ok(spec) = &policy.spec {
            guards::settle(spec, &mut status, |record| is_gone(context, key, record), context.now);
            for candidate in due {
                let why = self.step(spec, &mut status, PodCounts { matched, failing }, candidate);
                waiting.extend(why.map(|problem| (candidate.pod.key.name.clone(), problem)));
            }
        }
        // A pod that was given up on starts a new countdown, and is worth naming until it ends.
        let given_up = self.under_way.refusals().iter().filter(|(uid, refusal)| {
            refusal.given_up_by.as_ref() == Some(key)
                && context.now < refusal.retry_at
                && !due.iter().any(|candidate| candidate.pod.uid == **uid)
        });
        waiting.extend(given_up.map(|(_, it)| (it.pod.name.clone(), it.problem.clone())));
        (status.watched_pods, status.failing_pods) =
            if policy.unreadable.is_some() { (0, 0) } else { (matched, failing) };
        PolicyReview { policy: policy.clone(), status, ready, waiting }
    }

    /// Takes a due pod one step further. Answers with the reason for which it still waits.
    fn step(
        &mut self,
        spec: &CheckRestartSpec,
        status: &mut CheckRestartStatus,
        counts: PodCounts,
        candidate: &Candidate,
    ) -> Option<Problem> {
        let Candidate { pod, policy, .. } = candidate;
        let now = self.state.context.now;
        // One that is being recorded is already in `status`.
        let ahead = self.under_way.all().filter(|(uid, restart)| {
            matches!(restart.stage, Stage::Confirming | Stage::Confirmed { .. })
                && restart.policy == policy.meta.key
                && *uid != pod.uid
        });
        let refusal = self.under_way.refusals().get(&pod.uid);
        let refused = refusal.map(|refusal| refusal.problem.clone());
        let standing = Standing {
            now,
            hold: why_held(self.state, policy, pod, &candidate.id),
            guards: guards::admit(spec, status, counts, ahead.count(), now),
            stage: self.under_way.stage(&pod.uid),
            refusal,
        };
        match admit(candidate, standing) {
            Admission::Wait(why) => {
                self.under_way.unconfirm(&pod.uid);
                Some(why)
            }
            Admission::UnderWay => refused,
            Admission::Report => {
                self.report(candidate);
                candidate.report_only.clone()
            }
            Admission::Confirm { dry_run } => {
                self.under_way.confirm(candidate, dry_run, self.effects);
                refused
            }
            Admission::Record => {
                self.under_way.record(&pod.uid);
                let restart = PastRestart {
                    pod: pod.key.name.clone(),
                    uid: pod.uid.clone(),
                    node: pod.node.clone(),
                    check: candidate.check.clone(),
                    action: candidate.action,
                    started_at: now.into(),
                    output: candidate.output.clone(),
                };
                guards::begin(spec, status, restart);
                None
            }
        }
    }

    fn report(&mut self, Candidate { pod, policy, check, output, report_only, .. }: &Candidate) {
        if self.reported.insert((policy.meta.key.clone(), pod.uid.clone())) {
            let why = report_only.as_ref().map_or("the action is Report", |it| &it.message);
            let lead = format!("Not restarting pod {} ({why})", pod.key.name);
            events::announce(self.effects, pod, policy, &lead, check, output);
            self.effects.push(Effect::Restarted(Action::Report));
        }
    }

    /// How many pods the policy watches, and whether it watches every check that it names.
    fn reach(&self, policy: &Policy) -> (usize, Result<(), Problem>) {
        let spec = match (&policy.spec, &policy.unreadable) {
            (Err(problem), _) | (_, Some(problem)) => return (0, Err(problem.clone())),
            (Ok(spec), None) => spec,
        };
        let (key, name) = (&policy.meta.key, &spec.service_registration);
        let target = key.sibling(name);
        let registration = self.state.context.cache.registrations.get(&target);
        if let Some(Err(problem)) = registration.map(|registration| &registration.spec) {
            return (0, Err(problem.clone().at(format!("ServiceRegistration {name}"))));
        }
        let Some(coverage) = self.countdowns.coverage(&target) else {
            let message = format!(
                "spec.serviceRegistration: this namespace has no ServiceRegistration {name}"
            );
            return (0, Err(Reason::RegistrationNotFound.because(message)));
        };
        let ready = coverage.problems.get(key).cloned().map_or(Ok(()), Err);
        let watches = coverage.policies.values().any(|policy| policy == key);
        (
            if watches { self.state.desired.count_of(&Source::Registration(target)) } else { 0 },
            ready,
        )
    }
}

fn is_gone(context: &Context, policy: &Key, record: &RestartInProgress) -> bool {
    match context.cache.pod(&policy.sibling(&record.pod), &record.uid) {
        Some(pod) => {
            matches!(pod.phase, PodPhase::Terminating { deadline } if deadline <= context.now)
        }
        None => context.cache.pods.forbidden(&policy.namespace).is_none(),
    }
}
