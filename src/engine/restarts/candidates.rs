//! Finds the pods that are due for a restart, and the policy under which each is due.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{countdowns::Countdowns, holds::why_report_only};
use crate::{
    api::Action,
    engine::state::State,
    model::{
        instance::ServiceId, key::Key, origin::Origin, pod::Pod, problem::Problem,
        resource::Policy, time::Timestamp,
    },
};

/// A pod whose countdown has run out.
pub struct Candidate {
    pub id: ServiceId,
    pub origin: Arc<Origin>,
    pub pod: Arc<Pod>,
    pub policy: Arc<Policy>,
    pub check: String,
    pub output: String,
    pub since: Timestamp,
    /// The policy's action, unless `report_only` brings it down to a report.
    pub action: Action,
    pub report_only: Option<Problem>,
}

#[derive(Default)]
pub struct Candidates {
    /// For each policy, with those first that have been due longest.
    due: BTreeMap<Key, Vec<Candidate>>,
    /// For each policy, the UIDs of its failing pods.
    pub(super) failing: BTreeMap<Key, BTreeSet<String>>,
    /// When the next pod falls due, on the evidence so far.
    pub(super) next: Option<Timestamp>,
}

impl Candidate {
    /// The strongest action wins, then the older policy.
    fn rank(&self) -> impl Ord {
        (self.action, Reverse((self.policy.meta.created, &self.policy.meta.key, self.since)))
    }
}

impl Candidates {
    /// A pod is a candidate once, however many checks and policies say so.
    pub(super) fn find(state: &State, countdowns: &Countdowns) -> Self {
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
            let Some(policy) = state.context.cache.policies.get(&failing.policy) else { continue };
            let Ok(spec) = &policy.spec else { continue };
            let report_only = why_report_only(pod, spec).filter(|_| spec.action != Action::Report);
            let candidate = Candidate {
                id: id.clone(),
                origin: instance.origin.clone(),
                pod: pod.clone(),
                policy: policy.clone(),
                check: check.into(),
                output: failing.output.clone(),
                since,
                action: if report_only.is_some() { Action::Report } else { spec.action },
                report_only,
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
