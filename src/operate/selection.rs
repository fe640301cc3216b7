//! Says why a selector misses a pod, and whether it looks as if it was meant to select it.

use serde::Serialize;

use crate::{
    api::Unmet,
    engine::Cache,
    model::{
        account::Cause,
        pod::{Pod, PodPhase},
        resource::Registration,
        spelling::{is_slip, misspelt},
    },
};

#[derive(Debug)]
pub struct Miss {
    pub distance: Distance,
    /// What the selector wants, and what the pod has instead.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Distance {
    /// One term fails by a slip of the keyboard, or the controller has found that the pod is meant.
    Typo,
    /// One term fails, and the others hold.
    OneTerm,
    Far,
}

/// Gives nothing if the selector selects the pod, or is not known.
pub fn miss(registration: &Registration, pod: &Pod) -> Option<Miss> {
    let selector = registration.selector.as_ref()?;
    let unmet = selector.unmet(|key| pod.labels.get(key));
    let distance = match &*unmet {
        [] => return None,
        [only] if misspelt(only, &pod.labels).is_some() => Distance::Typo,
        [_] if selector.terms() > 1 => Distance::OneTerm,
        _ => Distance::Far,
    };
    let describe = |term: &Unmet<'_>| {
        let has = pod.labels.get(term.key).map(|value| (term.key, value));
        match has.or_else(|| pod.labels.iter().find(|(key, _)| is_slip(key, term.key))) {
            Some((key, value)) => format!("{}, and the pod has {key}={value}", term.text),
            None => format!("{}, and the pod has no label {}", term.text, term.key),
        }
    };
    let whose = registration.service_ref().map_or("its selector".into(), |service| {
        format!("the selector of its Service {}", service.name)
    });
    let terms: Vec<_> = unmet.iter().map(describe).collect();
    Some(Miss { distance, message: format!("{whose} wants {}", terms.join("; ")) })
}

/// Whether the registration is known to select the pod.
pub fn selects(registration: &Registration, pod: &Pod) -> bool {
    registration.selector.is_some() && registration.selects(pod)
}

/// Why a registration has no pod. It names the nearest of those that no other registration selects.
pub fn why_empty(cache: &Cache, registration: &Registration) -> (Distance, Cause) {
    let namespace = &registration.meta.key.namespace;
    let is_taken = |pod: &Pod| cache.registrations.within(namespace).any(|it| selects(it, pod));
    let free =
        cache.pods.within(namespace).filter(|it| it.phase == PodPhase::Alive && !is_taken(it));
    let misses = free.filter_map(|pod| Some((miss(registration, pod)?, &pod.key.name)));
    let (distance, message) = match misses.min_by_key(|(miss, _)| miss.distance) {
        Some((Miss { distance, message }, pod)) => {
            (distance, format!("it selects no pod; the nearest is {pod}, but {message}"))
        }
        None => (Distance::Far, "it selects no pod, which is normal when scaled to zero".into()),
    };
    (distance, Cause::new("NoMatchingPods", message))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::fixtures::{pod, registration};

    #[test]
    fn a_miss_says_what_is_wanted_and_how_near_the_pod_comes() {
        let mut pod = pod("web-1");
        pod.labels.set("version", "v10");
        for (labels, distance, words) in [
            (json!({"app": "wbe"}), Distance::Typo, "wants app=wbe, and the pod has app=web"),
            (json!({"app": "Web"}), Distance::Typo, "app=Web"),
            (json!({"ap": "web"}), Distance::Typo, "wants ap=web, and the pod has app=web"),
            (json!({"app": "web", "version": "v11"}), Distance::OneTerm, "has version=v10"),
            (json!({"app": "web", "tier": "a"}), Distance::OneTerm, "has no label tier"),
            (json!({"app": "db"}), Distance::Far, "app=db"),
        ] {
            let found = miss(&registration(json!({"selector": {"matchLabels": labels}})), &pod);
            let found = found.unwrap();
            assert!(found.distance == distance && found.message.contains(words), "{found:?}");
        }
        assert!(miss(&registration(json!({})), &pod).is_none());
    }
}
