//! Tells a selector that has missed its pods from a workload that has been scaled to zero.
//!
//! Both match no pod. It takes a running pod to show a mistake: one of the workload that the
//! registration had, or one whose labels a new selector misses by a slip of the keyboard.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use crate::{
    api::{PodProblem, PodSelector},
    engine::context::Context,
    model::{
        key::Key,
        origin::Origin,
        pairs::Pairs,
        pod::{Pod, PodPhase, Workload},
        problem::{Problem, Reason},
        resource::Registration,
        spelling::misspelt,
    },
};

/// The messages of `NoMatchingPods`. They are also how a leader knows that this spec has matched before.
const EMPTIED: &str = "the selector matches no running pod";
const UNTRIED: &str = "the selector has yet to match a running pod";
const DROPPED: &str = "the selector no longer matches it or any other pod, so the service is empty; \
                       restore the selector, or the pods' labels";
/// The labels that differ among the pods of one workload.
const OWN_LABELS: [&str; 5] = [
    "pod-template-hash",
    "pod-template-generation",
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

#[derive(Default)]
pub struct Selectors {
    /// For each registration that has lost a running pod and has matched none since, that pod's labels.
    dropped: BTreeMap<Key, Pairs>,
    /// The workload of the pod whose instance changed last, which is the last to leave.
    workloads: BTreeMap<Key, Workload>,
}

impl Selectors {
    /// An earlier leader has named such pods in the status.
    pub fn inherited(Context { cache, .. }: &Context) -> Self {
        let mut selectors = Self::default();
        for registration in cache.registrations.all() {
            let key = &registration.meta.key;
            let mut named = registration.status.problems.iter().filter(|it| it.message == DROPPED);
            if let Some(pod) = named.find_map(|problem| cache.pods.get(&key.sibling(&problem.pod)))
            {
                selectors.dropped.insert(key.clone(), pod.labels.clone());
                selectors.workloads.extend(pod.workload.map(|it| (key.clone(), it)));
            }
        }
        selectors
    }

    /// The instance may have been dropped just now, or found in a registry after an edit that no leader saw.
    pub fn on_instance(&mut self, context: &Context, origin: &Origin) {
        let Some((key, pod)) = origin.source.registration().zip(origin.pod.as_ref()) else {
            return;
        };
        let Some(registration) = context.cache.registrations.get(key) else { return };
        let Some(pod) = context.cache.pod(&pod.key, &pod.uid) else { return };
        if let Some(workload) = pod.workload.filter(|it| self.workloads.get(key) != Some(it)) {
            self.workloads.insert(key.clone(), workload);
        }
        if pod.phase == PodPhase::Alive
            && registration.selector.as_ref().is_some_and(|it| !pod.is_selected_by(it))
        {
            self.dropped.insert(key.clone(), pod.labels.clone());
        }
    }

    pub fn on_match(&mut self, registration: &Key) {
        self.dropped.remove(registration);
    }

    pub fn forget(&mut self, registration: &Key) {
        self.dropped.remove(registration);
        self.workloads.remove(registration);
    }

    /// Whether news of this pod, which may be gone, can change what [`Self::missed`] gives.
    pub fn bears_on(&self, registration: &Registration, pod: Option<&Pod>) -> bool {
        let status = &registration.status;
        let is_shown = |it: &PodProblem| it.reason == Reason::SelectorMismatch.to_string();
        status.matched_pods == 0
            && (status.problems.iter().any(is_shown)
                || pod.is_some_and(|pod| self.why_meant(registration, pod).is_some()))
    }

    /// For a registration that matches no pod, the running pods that it was probably meant to, by name.
    pub fn missed(&self, context: &Context, registration: &Registration) -> Vec<(ArcStr, Problem)> {
        let pods = context.cache.pods.within(&registration.meta.key.namespace);
        let missed = pods.filter_map(|pod| {
            let why = self.why_meant(registration, pod)?;
            Some((pod.key.name.clone(), Reason::SelectorMismatch.because(why)))
        });
        missed.collect()
    }

    fn why_meant(&self, registration: &Registration, pod: &Pod) -> Option<String> {
        let (key, selector) = (&registration.meta.key, registration.selector.as_ref()?);
        if pod.phase != PodPhase::Alive
            || registration.meta.deleting
            || registration.usable_spec().is_err()
            || pod.is_selected_by(selector)
        {
            return None;
        }
        if pod.is_of(self.workloads.get(key).copied())
            || self.dropped.get(key).is_some_and(|labels| shared(labels).eq(shared(&pod.labels)))
        {
            return Some(DROPPED.into());
        }
        is_untried(registration).then(|| near_miss(selector, pod))?
    }
}

pub fn why_no_pods(registration: &Registration) -> &'static str {
    if is_untried(registration) { UNTRIED } else { EMPTIED }
}

/// Whether no pod is known to have matched since the spec was last edited.
fn is_untried(Registration { meta, status, .. }: &Registration) -> bool {
    status.observed_generation != meta.generation
        || (status.matched_pods == 0 && status.conditions.iter().all(|it| it.message != EMPTIED))
}

fn shared(labels: &Pairs) -> impl Iterator<Item = (&str, &str)> {
    labels.iter().filter(|(key, _)| !OWN_LABELS.contains(key))
}

/// Names the slip, if the selector would match the pod but for that one.
pub fn near_miss(selector: &PodSelector, pod: &Pod) -> Option<String> {
    let [term] = &*selector.unmet(|key| pod.labels.get(key)) else { return None };
    let (key, value) = misspelt(term, &pod.labels)?;
    Some(format!(
        "it has the label {key}={value}, and the selector wants {}; \
         correct the one that is misspelt",
        term.text
    ))
}
