//! Finds the pods that are due for a restart, and the policy under which each is due.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use arcstr::ArcStr;

use super::{
    backoff::History,
    countdowns::{Countdowns, FailingCheck},
    holds::why_report_only,
    in_place,
    opinions::{Opinions, Verdict},
};
use crate::{
    api::Action,
    engine::state::State,
    model::{
        instance::ServiceId,
        key::Key,
        origin::Origin,
        pod::{ManagedBy, Pod},
        problem::Problem,
        remedy::{InPlace, Remedy},
        resource::Policy,
        time::Timestamp,
    },
};

/// A pod whose countdown has run out.
pub struct Candidate {
    pub id: ServiceId,
    pub origin: Arc<Origin>,
    pub pod: Arc<Pod>,
    pub policy: Arc<Policy>,
    pub check: ArcStr,
    pub output: String,
    /// When it fell due.
    pub since: Timestamp,
    pub failing_since: Timestamp,
    /// What the policy asks for, unless `report_only` brings that down to a report.
    pub remedy: Remedy,
    pub report_only: Option<Problem>,
    pub verdict: Verdict,
    pub history: History,
    /// Whether the kubelet finds the check's container ready.
    pub is_ready: bool,
    /// Who runs the check, for messages.
    pub prober: &'static str,
}

#[derive(Default)]
pub struct Candidates {
    /// For each policy, with those first that have been due longest.
    due: BTreeMap<Key, Vec<Candidate>>,
    /// For each policy, the UIDs of its failing pods.
    pub(super) failing: BTreeMap<Key, BTreeSet<ArcStr>>,
    /// When the next pod falls due, on the evidence so far.
    pub(super) next: Option<Timestamp>,
}

impl Candidate {
    fn of(
        state: &State,
        opinions: &Opinions,
        (id, name, failing): (&ServiceId, &str, &FailingCheck),
        since: Timestamp,
    ) -> Option<Self> {
        let (instance, now) = (state.desired.get(id)?, state.context.now);
        let (pod, (check, check_state)) = (instance.pod.as_ref()?, state.health.check(id, name)?);
        let policy = state.context.cache.policies.get(&failing.policy)?;
        let spec = policy.spec.as_ref().ok()?;
        let container = pod.container(&check.container);

        // The kubelet ignores changes to the mirror of a static pod.
        let is_in_place = pod.managed_by != ManagedBy::Kubelet
            && in_place::has_attempts(spec, &policy.status, &pod.uid, now);
        let (remedy, report_only) = match container.filter(|_| is_in_place) {
            Some(it) => (
                Remedy::InPlace(InPlace {
                    container: it.name.clone(),
                    image: it.image.clone(),
                    restart_count: it.restart_count,
                }),
                None,
            ),
            None => match why_report_only(pod, spec).filter(|_| spec.may_restart()) {
                Some(why) => (Remedy::Action(Action::Report), Some(why)),
                None => (Remedy::Action(spec.action), None),
            },
        };
        let history = History {
            started_at: container.and_then(|it| it.run).map_or(now, |run| run.since),
            // A poll shows a pass until the agent next runs the check.
            passed_until: check_state
                .passes(spec.ignore_warnings)
                .map(|it| it.latest.before(failing.rule.freshness)),
            time_to_show: failing.rule.freshness + check.interval,
        };
        Some(Self {
            id: id.clone(),
            origin: instance.origin.clone(),
            pod: pod.clone(),
            policy: policy.clone(),
            check: name.into(),
            output: failing.output.clone(),
            since,
            failing_since: failing.since,
            remedy,
            report_only,
            verdict: opinions.verdict(id, check, failing, now),
            history,
            is_ready: container.is_none_or(|it| it.ready),
            prober: if check.ttl().is_some() { "the controller" } else { "the Consul agent" },
        })
    }

    /// A failure that is not in doubt wins, then the strongest remedy, then the older policy.
    fn rank(&self) -> impl Ord {
        let strength = match self.remedy {
            Remedy::InPlace(_) => (Action::Report, true),
            Remedy::Action(action) => (action, false),
        };
        let is_in_doubt = !matches!(self.verdict, Verdict::Confirmed | Verdict::Awaited);
        (
            !is_in_doubt,
            strength,
            Reverse((self.policy.meta.created, &self.policy.meta.key, self.since)),
        )
    }
}

impl Candidates {
    /// A pod is a candidate once, however many checks and policies say so.
    pub(super) fn find(state: &State, countdowns: &Countdowns, opinions: &Opinions) -> Self {
        let (mut found, mut by_pod) = (Self::default(), BTreeMap::<&str, Candidate>::new());
        let now = state.context.now;
        for (id, check, failing) in countdowns.failing() {
            let Some(instance) = state.desired.get(id) else { continue };
            let Some(pod) = &instance.pod else { continue };
            found.failing.entry(failing.policy.clone()).or_default().insert(pod.uid.clone());
            let Some(since) = failing.countdown.due_at(&failing.rule, now) else { continue };
            if since > now {
                found.next = found.next.into_iter().chain([since]).min();
                continue;
            }
            let Some(candidate) = Candidate::of(state, opinions, (id, check, failing), since)
            else {
                continue;
            };
            if by_pod.get(&*pod.uid).is_none_or(|other| candidate.rank() > other.rank()) {
                by_pod.insert(&pod.uid, candidate);
            }
        }
        for candidate in by_pod.into_values() {
            found.due.entry(candidate.policy.meta.key.clone()).or_default().push(candidate);
        }
        found.due.values_mut().for_each(|due| due.sort_by_key(|candidate| candidate.since));
        found
    }

    pub(super) fn due(&self, policy: &Key) -> &[Candidate] {
        self.due.get(policy).map_or(&[], Vec::as_slice)
    }
}
