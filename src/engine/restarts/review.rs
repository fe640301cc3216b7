//! Reviews one policy: settles its record, and takes each of its due pods one step further.

use std::{collections::BTreeSet, sync::Arc};

use arcstr::ArcStr;

use super::{
    admission::{Admission, Standing, admit},
    backoff,
    candidates::{Candidate, Candidates},
    countdowns::Countdowns,
    coverage::Coverage,
    events,
    guards::{self, PodCounts},
    holds::why_held,
    in_place,
    opinions::Opinions,
    progress::Watched,
    rate_limit::RateLimit,
    stage::Stage,
    under_way::UnderWay,
};
use crate::{
    api::{
        Action, CheckRestartSpec, CheckRestartStatus, ContainerRestart, PastRestart,
        RestartInProgress,
    },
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
        remedy::Remedy,
        resource::Policy,
        time::Timestamp,
    },
};

/// What a policy's status should now say. Writing it is what puts new restarts on record.
pub struct PolicyReview {
    pub policy: Arc<Policy>,
    /// With the conditions as they were.
    pub status: CheckRestartStatus,
    /// Whether the policy watches every check that it names.
    pub ready: Result<(), Problem>,
    /// Why it can restart none of its pods, however they fail.
    pub never: Option<String>,
    /// The pods that wait for a restart, by name, and why.
    pub waiting: Vec<(ArcStr, Problem)>,
}

pub struct Reviewer<'a> {
    pub state: &'a State,
    pub countdowns: &'a Countdowns,
    pub candidates: &'a Candidates,
    pub under_way: &'a mut UnderWay,
    pub opinions: &'a mut Opinions,
    pub rate_limit: &'a mut RateLimit,
    /// The pods that have been reported since they began to fail, each with its policy.
    pub reported: &'a mut BTreeSet<(Key, ArcStr)>,
    pub effects: &'a mut Effects,
}

impl Reviewer<'_> {
    pub fn review(mut self, policy: &Arc<Policy>) -> PolicyReview {
        let (key, context) = (&policy.meta.key, &self.state.context);
        let (mut status, due) = (policy.status.clone(), self.candidates.due(key));
        self.follow_restarts(key, &mut status);
        let (matched, ready) = self.reach(policy);
        let no_pods = BTreeSet::new();
        let failing = self.candidates.failing.get(key).unwrap_or(&no_pods);
        let counts = PodCounts { matched, failing: failing.len() };
        let mut waiting = Vec::new();
        if let Ok(spec) = &policy.spec {
            guards::settle(spec, &mut status, |record| is_over(context, key, record), context.now);
            in_place::settle(spec, &mut status, context.now);
            let none = Coverage::default();
            let coverage = self.countdowns.coverage(&key.sibling(&spec.service_registration));
            let coverage = coverage.unwrap_or(&none);
            let watched = Watched { state: self.state, policy: key, spec, coverage, failing };
            if spec.may_restart() && policy.unreadable.is_none() {
                backoff::notice(spec, &mut status, counts, context.now);
            }
            if let Some(progress) = status.backoff.as_ref().map(|state| watched.progress(state)) {
                backoff::settle(spec, &mut status, counts, &progress, context.now);
            }
            for candidate in due {
                let why = self.step(&watched, &mut status, counts, candidate);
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
            if policy.unreadable.is_some() { (0, 0) } else { (matched, failing.len()) };
        let never = policy.spec.as_ref().ok().and_then(|spec| guards::why_never(spec, matched));
        PolicyReview { policy: policy.clone(), status, ready, never, waiting }
    }

    /// Has the record say what has become of the restarts that did not go as planned.
    fn follow_restarts(&self, policy: &Key, status: &mut CheckRestartStatus) {
        for (uid, restart) in self.under_way.all().filter(|(_, it)| it.policy == *policy) {
            match restart.stage {
                Stage::GivenUp if let Some(refunded) = guards::refund(status, uid) => {
                    backoff::refund(status);
                    if refunded.in_place.is_some() {
                        in_place::refund(status, uid);
                    }
                }
                Stage::Escalating => in_place::escalate(status, uid),
                Stage::Abandoning => in_place::abandon(status, uid, self.state.context.now),
                _ => {}
            }
        }
    }

    /// Takes a due pod one step further. Answers with the reason for which it still waits.
    fn step(
        &mut self,
        watched: &Watched<'_>,
        status: &mut CheckRestartStatus,
        counts: PodCounts,
        candidate: &Candidate,
    ) -> Option<Problem> {
        let Candidate { id, pod, policy, check, .. } = candidate;
        let now = self.state.context.now;
        let refusal = self.under_way.refusals().get(&pod.uid);
        let refused = refusal.map(|refusal| refusal.problem.clone());
        let has_reachable_neighbour = || watched.has_reachable_neighbour(candidate);
        let standing = Standing {
            now,
            hold: why_held(self.state, policy, pod, id),
            guards: self.guards(watched.spec, status, counts, candidate),
            stage: self.under_way.stage(&pod.uid),
            refusal,
            has_reachable_neighbour: &has_reachable_neighbour,
        };
        match admit(candidate, standing) {
            Admission::Wait(why) => {
                self.under_way.unconfirm(&pod.uid);
                return Some(why);
            }
            Admission::UnderWay => {}
            Admission::Report => {
                self.report(candidate);
                return candidate.report_only.clone();
            }
            Admission::Ask => {
                self.opinions.ask(self.state, id, check, &policy.meta.key, self.effects);
                if now > candidate.since + candidate.history.time_to_show {
                    return Some(
                        Reason::Unconfirmed
                            .because("waiting for a second opinion through port-forward"),
                    );
                }
            }
            Admission::Confirm => self.under_way.confirm(candidate, self.effects),
            Admission::Record => {
                self.under_way.record(&pod.uid);
                self.rate_limit.count(&pod.uid, now);
                record(watched.spec, status, candidate, now);
            }
        }
        refused
    }

    /// Whether the policy and the installation have room for this pod's restart.
    fn guards(
        &self,
        spec: &CheckRestartSpec,
        status: &CheckRestartStatus,
        counts: PodCounts,
        Candidate { pod, policy, history, .. }: &Candidate,
    ) -> Result<(), Problem> {
        let Context { settings, now, .. } = &self.state.context;
        // One that is being recorded is already in `status`.
        let ahead = self.under_way.all().filter(|(uid, restart)| {
            matches!(restart.stage, Stage::Confirming | Stage::Confirmed { .. })
                && restart.policy == policy.meta.key
                && *uid != pod.uid
        });
        let ahead = ahead.count();
        guards::admit(spec, status, counts, ahead, *now)?;
        if status.in_progress.iter().any(|restart| restart.uid == pod.uid) {
            return Err(Reason::MaxConcurrent.because("its last restart is still in its cooldown"));
        }
        backoff::admit(spec, status, counts, ahead, *history, *now)?;
        self.rate_limit.admit(settings.max_restarts_per_minute, *now)
    }

    fn report(&mut self, Candidate { pod, policy, check, output, report_only, .. }: &Candidate) {
        if self.reported.insert((policy.meta.key.clone(), pod.uid.clone())) {
            let why = report_only.as_ref().map_or("the action is Report", |it| &it.message);
            let lead = format!("Not restarting pod {} ({why})", pod.key.name);
            events::announce(self.effects, pod, policy, &lead, check, output);
            self.effects.push(Effect::Restarted(Remedy::Action(Action::Report)));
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

/// Puts a restart on record.
fn record(
    spec: &CheckRestartSpec,
    status: &mut CheckRestartStatus,
    candidate: &Candidate,
    now: Timestamp,
) {
    let Candidate { pod, check, output, remedy, .. } = candidate;
    let container = match remedy {
        Remedy::InPlace(what) => pod.container(&what.container),
        Remedy::Action(_) => None,
    };
    let restart = PastRestart {
        pod: pod.key.name.to_string(),
        uid: pod.uid.to_string(),
        node: pod.node.to_string(),
        check: check.to_string(),
        action: spec.action,
        container: container.map(|it| it.name.to_string()),
        started_at: now.into(),
        output: output.clone(),
    };
    let in_place = container.map(|it| {
        in_place::begin(status, &pod.uid, now);
        ContainerRestart {
            container: it.name.to_string(),
            image: it.image.to_string(),
            restart_count: it.restart_count,
        }
    });
    guards::begin(spec, status, restart, in_place);
    backoff::begin(spec, status, now);
}

/// Whether the pod is gone, or its container has restarted.
fn is_over(context: &Context, policy: &Key, record: &RestartInProgress) -> bool {
    let Some(pod) = context.cache.pod(&policy.sibling(&record.pod), &record.uid) else {
        return context.cache.pods.forbidden(&policy.namespace).is_none();
    };
    in_place::has_ended(record, pod)
        || matches!(pod.phase, PodPhase::Terminating { deadline } if deadline <= context.now)
}
