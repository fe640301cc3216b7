//! Which pods are due for a restart, under which policy, and what holds each of them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{Engine, members::Plan};
use crate::{
    api::{Action, PAUSE_ANNOTATION},
    model::{
        instance::{Origin, ServiceId},
        key::Key,
        ledger::{Entry, Reachability, RegistryState},
        pause,
        pod::{ManagedBy, Pod},
        problem::{Problem, Reason},
        resource::Policy,
        time::Timestamp,
    },
};

/// How far past two poll intervals the last answer may lie, for an agent to count as readable.
const POLL_SLACK: Duration = Duration::from_secs(1);

pub(super) struct Due {
    pub id: ServiceId,
    pub origin: Arc<Origin>,
    pub pod: Arc<Pod>,
    pub policy: Arc<Policy>,
    pub check: String,
    pub output: String,
    pub since: Timestamp,
    /// The policy's action, unless `spared` brings it down to a report.
    pub action: Action,
    pub spared: Option<Problem>,
}

#[derive(Default)]
pub(super) struct Survey {
    /// By the pod's UID. A pod is due once, however many checks and policies say so.
    pub due: BTreeMap<String, Due>,
    /// For each policy, the UIDs of its failing pods.
    pub failing: BTreeMap<Key, BTreeSet<String>>,
    /// When the next pod falls due, on the evidence so far.
    pub next: Option<Timestamp>,
}

impl Due {
    /// The strongest action wins, then the older policy.
    fn rank(&self) -> impl Ord {
        (self.action, Reverse((self.policy.meta.created, &self.policy.meta.key, self.since)))
    }
}

impl Engine {
    pub(super) fn survey(&self) -> Survey {
        let mut survey = Survey::default();
        for (id, member) in self.failing.iter().filter_map(|id| Some((id, self.members.get(id)?))) {
            let pod = &member.pod;
            for (check, watch) in member.watches.iter().filter(|(_, w)| w.countdown.is_failing()) {
                let Some((key, rule)) = &watch.watcher else { continue };
                survey.failing.entry(key.clone()).or_default().insert(pod.uid.clone());
                let Some(since) = watch.countdown.due_at(rule, self.now) else { continue };
                if since > self.now {
                    survey.next = survey.next.into_iter().chain([since]).min();
                    continue;
                }
                let Some(policy) = self.cache.policies.get(key) else { continue };
                let Ok(spec) = &policy.spec else { continue };
                let spared =
                    spare(pod, spec.allow_unmanaged).filter(|_| spec.action != Action::Report);
                let due = Due {
                    id: id.clone(),
                    origin: member.origin.clone(),
                    pod: pod.clone(),
                    policy: policy.clone(),
                    check: check.clone(),
                    output: watch.output.clone(),
                    since,
                    action: if spared.is_some() { Action::Report } else { spec.action },
                    spared,
                };
                if survey.due.get(&pod.uid).is_none_or(|other| due.rank() > other.rank()) {
                    survey.due.insert(pod.uid.clone(), due);
                }
            }
        }
        survey
    }

    /// What holds this one pod, whatever the policy's other pods are doing.
    pub(super) fn hold(&self, due: &Due) -> Option<Problem> {
        if let Some(problem) = &due.policy.unreadable {
            return Some(problem.clone());
        }
        if let Some(paused) = self.pause(&due.pod, &due.policy) {
            return Some(paused);
        }
        let node = &due.pod.node;
        if !self.cache.node(node).is_some_and(|node| node.ready) {
            return Some(Reason::NodeNotReady.because(format!("node {node} is not Ready")));
        }
        let member = self.members.get(&due.id);
        let Some((site, entry)) = member.and_then(|member| self.entry_of(&due.id, member)) else {
            return Some(Reason::ConsulUnreadable.because("it has no Consul agent"));
        };
        match site.reachability() {
            _ if self.is_readable(site) => {}
            Reachability::Lost { problem, .. } => {
                return Some(Reason::ConsulUnreadable.because(&problem.message));
            }
            _ => {
                return Some(
                    Reason::ConsulUnreadable.because("its Consul agent is slow to answer"),
                );
            }
        }
        let mut parts = self.parts(&due.id).filter_map(|(id, _)| site.entry(id));
        if site.node_in_maintenance() || parts.any(Entry::in_maintenance) {
            return Some(
                Reason::Maintenance.because("its service or node is in maintenance mode in Consul"),
            );
        }
        let as_specified = member.is_some_and(|member| {
            matches!(&member.plan, Plan::Built(instance) if member.live.as_ref() == Some(instance))
        });
        (!as_specified || !entry.is_in_sync()).then(|| {
            Reason::Unconfirmed
                .because("it is not registered as specified; see the ServiceRegistration's status")
        })
    }

    pub(super) fn is_readable(&self, site: &RegistryState) -> bool {
        let patience = self.settings.poll_interval * 2 + POLL_SLACK;
        matches!(site.reachability(), Reachability::Readable { at } if self.now.since(*at) <= patience)
    }

    pub(super) fn pause(&self, pod: &Pod, policy: &Policy) -> Option<Problem> {
        let on_pod = pod.annotations.get(PAUSE_ANNOTATION);
        pause::hold(policy.pause.as_deref(), "the policy", self.now)
            .or_else(|| pause::hold(on_pod, "the pod", self.now))
    }
}

/// Why a pod is only ever reported.
pub(super) fn spare(pod: &Pod, allow_unmanaged: bool) -> Option<Problem> {
    let why = match pod.managed_by {
        ManagedBy::Kubelet => "it is a static pod, which deleting does not restart",
        ManagedBy::Nobody if !allow_unmanaged => {
            "no controller would recreate it; set allowUnmanaged to delete it"
        }
        ManagedBy::Nobody | ManagedBy::Controller => return None,
    };
    Some(Reason::UnmanagedPod.because(why))
}
