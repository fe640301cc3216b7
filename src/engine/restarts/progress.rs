//! Goes through a policy's pods, to see how they have fared since its trouble began.

use std::{collections::BTreeSet, time::Duration};

use arcstr::ArcStr;

use super::{
    backoff::{Progress, boundary},
    candidates::Candidate,
    coverage::Coverage,
};
use crate::{
    api::{BackoffState, CheckRestartSpec},
    engine::{health::CheckState, state::State},
    model::{
        instance::{Check, ServiceId},
        key::Key,
        origin::Source,
        time::Timestamp,
    },
};

/// A check that was first followed this long after its container started has a past that we missed.
const MISSED_AFTER: Duration = Duration::from_mins(1);

/// One policy, and what is needed to find its pods and their watched checks.
pub struct Watched<'a> {
    pub state: &'a State,
    pub policy: &'a Key,
    pub spec: &'a CheckRestartSpec,
    pub coverage: &'a Coverage,
    /// The UIDs of the failing pods.
    pub failing: &'a BTreeSet<ArcStr>,
}

/// One pod, in the present life of the containers whose checks are watched.
struct Life {
    started_at: Timestamp,
    has_passed: bool,
    has_passed_late: bool,
}

impl Watched<'_> {
    pub fn progress(&self, backoff: &BackoffState) -> Progress {
        let first_restart = backoff.first_restart_at.as_ref().map(Timestamp::from);
        let (mut progress, mut pods, mut healthy) = (Progress::default(), 0, 0);
        for id in self.instances() {
            pods += 1;
            let Some(life) = self.life_unless_failing(id) else { continue };
            healthy += usize::from(life.has_passed);
            if life.started_at < boundary(backoff) {
                progress.old_not_failing += 1;
                progress.old_passing += usize::from(life.has_passed);
            }
            if life.has_passed && first_restart.is_some_and(|first| life.started_at >= first) {
                *if life.has_passed_late {
                    &mut progress.has_passed_late
                } else {
                    &mut progress.is_cured
                } = true;
            }
        }
        Progress { is_all_healthy: pods > 0 && healthy == pods, ..progress }
    }

    /// Whether another pod on the same node has passed the same check all the while that this one has
    /// lately been failing it. The way to the node is then open.
    pub fn has_reachable_neighbour(&self, candidate: &Candidate) -> bool {
        let (now, Candidate { pod, check: name, failing_since, history, .. }) =
            (self.state.context.now, candidate);
        let mut parts = self.instances().flat_map(|id| self.state.desired.parts(id));
        parts.any(|(id, instance)| {
            let is_neighbour =
                instance.pod.as_ref().is_some_and(|it| it.node == pod.node && it.uid != pod.uid);
            let Some((check, state)) = self.state.health.check(id, name).filter(|_| is_neighbour)
            else {
                return false;
            };
            // It must have had time to fail too, and this pod must have had time to recover too.
            state.passes(self.spec.ignore_warnings).is_some_and(|passes| {
                now >= *failing_since + check.period()
                    && now <= passes.latest + check.period()
                    && passes
                        .unbroken_since
                        .is_some_and(|since| now >= since + history.time_to_show)
            })
        })
    }

    fn instances(&self) -> impl Iterator<Item = &ServiceId> {
        let source = Source::Registration(self.policy.sibling(&self.spec.service_registration));
        self.state.desired.of_source(&source).map(|(_, id)| id)
    }

    /// Gives nothing for a pod that is failing, is out of service, or has a container that is down.
    fn life_unless_failing(&self, id: &ServiceId) -> Option<Life> {
        let mut life =
            Life { started_at: Timestamp::default(), has_passed: true, has_passed_late: false };
        for (id, instance) in self.state.desired.parts(id) {
            let pod = instance.pod.as_ref().filter(|pod| !self.failing.contains(&pod.uid))?;
            let is_watched =
                |check: &&Check| self.coverage.policies.get(&check.name) == Some(self.policy);
            for check in instance.built()?.checks.iter().filter(is_watched) {
                let started_at = pod.container(&check.container)?.run?.since;
                let state = self.state.health.check(id, &check.name).map(|(_, state)| state);
                life.started_at = life.started_at.max(started_at);
                life.has_passed &=
                    state.is_some_and(|state| state.passes(self.spec.ignore_warnings).is_some());
                life.has_passed_late |=
                    state.is_some_and(|state| self.is_late(check, state, started_at));
            }
        }
        Some(life)
    }

    /// Whether the check failed for long enough to make its pod due before it passed, or may have.
    fn is_late(&self, check: &Check, state: &CheckState, started_at: Timestamp) -> bool {
        let due = state.first_failed_at.map(|failed| {
            failed.max(state.since + self.spec.grace.0)
                + check.interval * u32::from(self.spec.limit)
        });
        let passed = state.passes(self.spec.ignore_warnings).map(|passes| passes.first);
        due.is_some_and(|due| passed > Some(due)) || state.since > started_at + MISSED_AFTER
    }
}
