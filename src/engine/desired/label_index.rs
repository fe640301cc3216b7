//! Finds the registrations that may select a pod, and the pods that a registration may select, without
//! going through a namespace.
//!
//! A namespace's selectors use few sets of keys in their `matchLabels`, such as `app` alone. For each
//! such set, the registrations and the pods are grouped by the values that they have for those keys. A
//! selector with no `matchLabels` has the empty set, and so is grouped with every pod. The index only
//! narrows the search, and the selector itself still decides.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;

use crate::{
    api::PodSelector,
    engine::cache::Cache,
    model::{key::Key, pod::Pod},
};

type Labels = BTreeMap<String, String>;
type Keys = Vec<String>;
type Values = Vec<String>;

#[derive(Default)]
pub struct LabelIndex {
    namespaces: BTreeMap<ArcStr, BTreeMap<Keys, Groups>>,
    /// The `matchLabels` under which each registration is filed.
    filed: BTreeMap<Key, Labels>,
}

/// The names of registrations and of pods, for one set of keys.
#[derive(Default)]
struct Groups {
    registrations: Names,
    pods: Names,
}

#[derive(Default)]
struct Names(BTreeMap<Values, BTreeSet<ArcStr>>);

impl LabelIndex {
    pub fn registrations_for(&self, pod: &Pod) -> BTreeSet<Key> {
        let sets = self.namespaces.get(&pod.key.namespace).into_iter().flatten();
        let names = sets.filter_map(|(keys, it)| it.registrations.0.get(&values(pod, keys)?));
        names.flatten().map(|name| pod.key.sibling(name)).collect()
    }

    pub fn pods_for(&self, registration: &Key) -> BTreeSet<Key> {
        let names = self.filed.get(registration).and_then(|labels| {
            let (keys, values): (Keys, Values) = labels.clone().into_iter().unzip();
            self.namespaces.get(&registration.namespace)?.get(&keys)?.pods.0.get(&values)
        });
        names.into_iter().flatten().map(|name| registration.sibling(name)).collect()
    }

    pub fn on_pod(&mut self, key: &Key, old: Option<&Pod>, new: Option<&Pod>) {
        if old.map(|pod| &pod.labels) == new.map(|pod| &pod.labels) {
            return;
        }
        for (keys, Groups { pods, .. }) in
            self.namespaces.get_mut(&key.namespace).into_iter().flatten()
        {
            if let Some(values) = old.and_then(|pod| values(pod, keys)) {
                pods.remove(&values, &key.name);
            }
            if let Some(values) = new.and_then(|pod| values(pod, keys)) {
                pods.insert(values, &key.name);
            }
        }
    }

    /// The first registration with a set of keys goes through the pods of its namespace.
    pub fn on_registration(&mut self, cache: &Cache, key: &Key) {
        let labels = cache.registrations.get(key).map(|registration| {
            registration
                .selector
                .as_ref()
                .map(PodSelector::match_labels)
                .cloned()
                .unwrap_or_default()
        });
        if labels.as_ref() == self.filed.get(key) {
            return;
        }
        let sets = self.namespaces.entry(key.namespace.clone()).or_default();
        if let Some(labels) = &labels {
            let (keys, values) = labels.clone().into_iter().unzip();
            let groups = sets.entry(keys).or_insert_with_key(|keys| Groups::of(cache, key, keys));
            groups.registrations.insert(values, &key.name);
        }
        if let Some(old) = self.filed.remove(key) {
            let (keys, values): (Keys, Values) = old.into_iter().unzip();
            if let Some(groups) = sets.get_mut(&keys) {
                groups.registrations.remove(&values, &key.name);
                if groups.registrations.0.is_empty() {
                    sets.remove(&keys);
                }
            }
        }
        if sets.is_empty() {
            self.namespaces.remove(&key.namespace);
        }
        self.filed.extend(labels.map(|labels| (key.clone(), labels)));
    }
}

impl Groups {
    fn of(cache: &Cache, registration: &Key, keys: &Keys) -> Self {
        let mut groups = Self::default();
        for pod in cache.pods.within(&registration.namespace) {
            if let Some(values) = values(pod, keys) {
                groups.pods.insert(values, &pod.key.name);
            }
        }
        groups
    }
}

impl Names {
    fn insert(&mut self, values: Values, name: &ArcStr) {
        self.0.entry(values).or_default().insert(name.clone());
    }

    fn remove(&mut self, values: &Values, name: &str) {
        if self.0.get_mut(values).is_some_and(|names| names.remove(name) && names.is_empty()) {
            self.0.remove(values);
        }
    }
}

/// Gives nothing if the pod lacks one of the keys.
fn values(pod: &Pod, keys: &Keys) -> Option<Values> {
    keys.iter().map(|key| pod.labels.get(key).map(String::from)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        engine::cache::Change,
        testing::fixtures::{pod, registration},
    };

    #[test]
    fn it_gives_just_the_pairs_whose_labels_agree_through_any_edits() {
        let (mut cache, mut index) = (Cache::default(), LabelIndex::default());
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (name, is_gone) = (rng.u8(..5).to_string(), rng.u8(..5) == 0);
            let key = Key::new("shop", &name);
            let mut label =
                |key: &str| rng.bool().then(|| (key.to_owned(), rng.u8(..2).to_string()));
            let labels: Labels = label("app").into_iter().chain(label("track")).collect();
            if rng.bool() {
                let new = Pod { labels: labels.iter().collect(), ..pod(&name) };
                let change = if is_gone { Change::Deleted(key) } else { Change::Applied(new) };
                for (key, old) in cache.pods.apply(change) {
                    index.on_pod(&key, old.as_deref(), cache.pods.get(&key).map(|it| &**it));
                }
            } else {
                let mut new = registration(json!({}));
                (new.meta.key, new.selector) = (key.clone(), Some(PodSelector::matching(labels)));
                let change =
                    if is_gone { Change::Deleted(key.clone()) } else { Change::Found(new) };
                cache.registrations.apply(change);
                index.on_registration(&cache, &key);
            }
            for registration in cache.registrations.all() {
                let selected = cache.pods.all().filter(|pod| registration.selects(pod));
                let selected: BTreeSet<_> = selected.map(|pod| pod.key.clone()).collect();
                assert_eq!(index.pods_for(&registration.meta.key), selected);
            }
            for pod in cache.pods.all() {
                let selecting = cache.registrations.all().filter(|it| it.selects(pod));
                let selecting: BTreeSet<_> = selecting.map(|it| it.meta.key.clone()).collect();
                assert_eq!(index.registrations_for(pod), selecting);
            }
        }
        for (key, _) in cache.registrations.apply(Change::Unwatched("shop".into())) {
            index.on_registration(&cache, &key);
        }
        assert!(index.namespaces.is_empty() && index.filed.is_empty());
    }
}
