//! Tells a selector that has missed its pods from a workload that has been scaled to zero.
//!
//! Both match no pod. It takes a running pod to show a mistake: one like those that the registration
//! had, or one whose labels a new selector misses by a slip of the keyboard.

use std::collections::BTreeMap;

use crate::{
    api::PodSelector,
    engine::context::Context,
    model::{
        key::Key,
        origin::Origin,
        pairs::Pairs,
        pod::{Pod, PodPhase},
        problem::{Problem, Reason},
        resource::Registration,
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

/// For each registration that has lost a running pod and has matched none since, that pod's labels.
#[derive(Default)]
pub struct Selectors(BTreeMap<Key, Pairs>);

impl Selectors {
    /// An earlier leader has named such pods in the status.
    pub fn inherited(context: &Context) -> Self {
        let cache = &context.cache;
        let dropped = cache.registrations.all().filter_map(|registration| {
            let key = &registration.meta.key;
            let mut named = registration.status.problems.iter().filter(|it| it.message == DROPPED);
            let pod = named.find_map(|problem| cache.pods.get(&key.sibling(&problem.pod)))?;
            Some((key.clone(), pod.labels.clone()))
        });
        Self(dropped.collect())
    }

    /// The instance may have been dropped just now, or found in a registry after an edit that no leader saw.
    pub fn on_instance(&mut self, context: &Context, origin: &Origin) {
        if let Some((key, pod)) = origin.source.registration().zip(origin.pod.as_ref())
            && let Some(registration) = context.cache.registrations.get(key)
            && let Some(pod) = context.cache.pod(&pod.key, &pod.uid)
            && pod.phase == PodPhase::Alive
            && registration.selector.as_ref().is_some_and(|it| !pod.is_selected_by(it))
        {
            self.0.insert(key.clone(), pod.labels.clone());
        }
    }

    /// The registration matches a pod, or is gone.
    pub fn forget(&mut self, registration: &Key) {
        self.0.remove(registration);
    }

    /// For a registration that matches no pod, the running pods that it was probably meant to, by name.
    pub fn missed(&self, context: &Context, registration: &Registration) -> Vec<(String, Problem)> {
        let (key, is_untried) = (&registration.meta.key, is_untried(registration));
        let dropped = self.0.get(key);
        let is_in_doubt = (dropped.is_some() || is_untried)
            && !registration.meta.deleting
            && registration.usable_spec().is_ok();
        let Some(selector) = registration.selector.as_ref().filter(|_| is_in_doubt) else {
            return Vec::new();
        };
        let why = |pod: &Pod| {
            if dropped.is_some_and(|labels| shared(labels).eq(shared(&pod.labels))) {
                return Some(DROPPED.into());
            }
            is_untried.then(|| near_miss(selector, pod))?
        };
        let running = context.cache.pods.within(&key.namespace);
        (running.filter(|pod| pod.phase == PodPhase::Alive))
            .filter_map(|pod| {
                Some((pod.key.name.clone(), Reason::SelectorMismatch.because(why(pod)?)))
            })
            .collect()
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
fn near_miss(selector: &PodSelector, pod: &Pod) -> Option<String> {
    let (key, value) = selector.only_unmet_label(|key| pod.labels.get(key))?;
    let is_near = |(its_key, its_value): &(&str, &str)| {
        (*its_key == key && is_slip(value, its_value))
            || (*its_value == value && is_slip(key, its_key))
    };
    let (its_key, its_value) = pod.labels.iter().find(is_near)?;
    Some(format!(
        "it has the label {its_key}={its_value}, and the selector matches no pod with {key}={value}; \
         correct the one that is misspelt"
    ))
}

/// Whether two words differ only in case, in one letter, or in the order of two. Names that count, such
/// as `v1` and `v2` or `zone-a` and `zone-b`, differ on purpose.
fn is_slip(one: &str, other: &str) -> bool {
    let words = |text| -> Vec<&str> { str::split(text, ['-', '_', '.', '/']).collect() };
    let (one, other) = (words(one), words(other));
    let mut differing = one.iter().zip(&other).filter(|(a, b)| !a.eq_ignore_ascii_case(b));
    match (differing.next(), differing.next()) {
        _ if one.len() != other.len() => false,
        (None, _) => true,
        (Some((a, b)), None) => a.len().max(b.len()) > 2 && is_one_edit(a.as_bytes(), b.as_bytes()),
        (Some(_), Some(_)) => false,
    }
}

fn is_one_edit(mut one: &[u8], mut other: &[u8]) -> bool {
    while let ([a, rest @ ..], [b, others @ ..]) = (one, other)
        && a == b
    {
        (one, other) = (rest, others);
    }
    while let ([rest @ .., a], [others @ .., b]) = (one, other)
        && a == b
    {
        (one, other) = (rest, others);
    }
    let is_small = match (one, other) {
        ([a, b], [c, d]) => (a, b) == (d, c),
        _ => one.len().max(other.len()) == 1,
    };
    is_small && !one.iter().chain(other).any(u8::is_ascii_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_one_letter_and_never_a_number_or_a_suffix_that_counts() {
        for typo in ["wbe-api", "we-api", "webb-api", "wen-api", "Web-API", "web_api"] {
            assert!(is_slip(typo, "web-api"), "{typo}");
        }
        for (one, other) in [
            ("web", "db"),
            ("web", "web2"),
            ("shard1", "shard2"),
            ("zone-a", "zone-b"),
            ("eu", "us"),
            ("web", "web-api"),
            ("wbe-apj", "web-api"),
        ] {
            assert!(!is_slip(one, other), "{one} and {other}");
        }
    }
}
