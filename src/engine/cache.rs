//! The watched objects, as the watches last showed them. A standby keeps its cache current too.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    api::CheckRestartSpec,
    model::{
        key::Key,
        pod::{Node, Pod},
        resource::{Meta, Policy, Registration},
    },
};

#[derive(Debug, Default)]
pub struct Cache {
    pub pods: Table<Pod>,
    pub nodes: Table<Node>,
    pub registrations: Table<Registration>,
    pub policies: Table<Policy>,
}

/// News from one watch.
#[derive(Clone, Debug)]
pub enum Update {
    Pod(Change<Pod>),
    Node(Change<Node>),
    Registration(Box<Change<Registration>>),
    Policy(Box<Change<Policy>>),
}

#[derive(Clone, Debug)]
pub enum Change<T> {
    Applied(T),
    Deleted(Key),
    /// We have no right to list this namespace, until a list of it comes.
    Forbidden {
        namespace: String,
        why: String,
    },
    /// One object of a list, which is the truth whatever its version.
    Found(T),
    /// The end of a list of one namespace, or of all. What it lacks was deleted unseen.
    Listed {
        namespace: Option<String>,
        keys: BTreeSet<Key>,
    },
}

impl<T> Change<T> {
    /// Whether it may grant or deny our right to list a namespace.
    pub fn affects_rights(&self) -> bool {
        matches!(self, Self::Forbidden { .. } | Self::Listed { .. })
    }
}

pub trait Cached: PartialEq {
    fn key(&self) -> Key;

    /// Set for the kinds that we write, whose watch may lag behind the replies to our writes.
    fn meta(&self) -> Option<&Meta> {
        None
    }

    /// Whether the two differ in status alone, as they do after most of our own writes.
    fn has_terms_of(&self, other: &Self) -> bool {
        self == other
    }

    /// Saves memory, where the object that sorts before this one has the same parts.
    fn share(&mut self, _neighbour: &Self) {}
}

#[derive(Debug)]
pub struct Table<T> {
    objects: BTreeMap<Key, Arc<T>>,
    forbidden: BTreeMap<String, String>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), forbidden: BTreeMap::new() }
    }
}

/// An object that changed, with what it was before.
pub type Replaced<T> = (Key, Option<Arc<T>>);

impl<T: Cached> Table<T> {
    pub fn get(&self, key: &Key) -> Option<&Arc<T>> {
        self.objects.get(key)
    }

    /// Why what is known of a namespace is incomplete, if it is.
    pub fn forbidden(&self, namespace: &str) -> Option<&str> {
        self.forbidden.get(namespace).map(String::as_str)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.objects.values()
    }

    pub fn within(&self, namespace: &str) -> impl Iterator<Item = &Arc<T>> {
        let from = self.objects.range(Key::new(namespace, "")..);
        from.take_while(move |(key, _)| key.namespace == namespace).map(|(_, object)| object)
    }

    /// Every object, as if it had just been created.
    pub fn as_new(&self) -> Vec<Replaced<T>> {
        self.objects.keys().map(|key| (key.clone(), None)).collect()
    }

    /// Whether more than the status has changed since the object was `old`.
    pub fn is_edit(&self, key: &Key, old: Option<&T>) -> bool {
        match (self.get(key), old) {
            (Some(new), Some(old)) => !new.has_terms_of(old),
            (new, old) => new.is_some() || old.is_some(),
        }
    }

    pub fn apply(&mut self, change: Change<T>) -> Vec<Replaced<T>> {
        match change {
            Change::Applied(object) => {
                let known = self.get(&object.key()).and_then(|known| known.meta());
                if object.meta().zip(known).is_some_and(|(new, known)| new.precedes(known)) {
                    return Vec::new();
                }
                self.put(object).into_iter().collect()
            }
            Change::Deleted(key) => vec![(key.clone(), self.objects.remove(&key))],
            Change::Forbidden { namespace, why } => {
                self.forbidden.insert(namespace, why);
                Vec::new()
            }
            Change::Found(object) => self.put(object).into_iter().collect(),
            Change::Listed { namespace, keys } => {
                self.forbidden.retain(|forbidden, _| namespace.as_ref() != Some(forbidden));
                let gone = self.objects.extract_if(.., |key, _| {
                    namespace.as_ref().is_none_or(|namespace| key.namespace == *namespace)
                        && !keys.contains(key)
                });
                gone.map(|(key, old)| (key, Some(old))).collect()
            }
        }
    }

    /// Takes in the reply to a write, unless the watch has since reported the object deleted.
    pub fn apply_reply(&mut self, reply: Option<T>) -> Vec<Replaced<T>> {
        let Some(object) = reply else { return Vec::new() };
        let known = self.get(&object.key()).and_then(|known| known.meta());
        if known.zip(object.meta()).is_some_and(|(known, reply)| known.uid == reply.uid) {
            return self.apply(Change::Applied(object));
        }
        Vec::new()
    }

    fn put(&mut self, mut object: T) -> Option<Replaced<T>> {
        let key = object.key();
        if self.get(&key).is_some_and(|known| **known == object) {
            return None;
        }
        if let Some((_, neighbour)) = self.objects.range(..&key).next_back() {
            object.share(neighbour);
        }
        Some((key.clone(), self.objects.insert(key, Arc::new(object))))
    }
}

impl Cache {
    /// Takes in an update on a standby, which has no use for what changed.
    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Pod(change) => drop(self.pods.apply(change)),
            Update::Node(change) => drop(self.nodes.apply(change)),
            Update::Registration(change) => drop(self.registrations.apply(*change)),
            Update::Policy(change) => drop(self.policies.apply(*change)),
        }
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(&Key::new("", name)).map(Arc::as_ref)
    }

    /// The policies that name this registration, with their specs.
    pub fn policies_of(
        &self,
        registration: &Key,
    ) -> impl Iterator<Item = (&Policy, &CheckRestartSpec)> {
        let policies = self.policies.within(&registration.namespace);
        let specs = policies.filter_map(|policy| Some((&**policy, policy.spec.as_ref().ok()?)));
        specs.filter(|(_, spec)| spec.service_registration == registration.name)
    }

    pub fn is_node_ready(&self, name: &str) -> bool {
        self.node(name).is_some_and(|node| node.ready)
    }

    /// The pod of this name, unless another has taken the name since.
    pub fn pod(&self, key: &Key, uid: &str) -> Option<&Arc<Pod>> {
        self.pods.get(key).filter(|pod| pod.uid == uid)
    }
}

impl Cached for Pod {
    fn key(&self) -> Key {
        self.key.clone()
    }

    /// The pods of one template have names that sort together.
    fn share(&mut self, neighbour: &Self) {
        self.labels.share(&neighbour.labels);
        self.annotations.share(&neighbour.annotations);
        for (own, theirs) in self.containers.iter_mut().zip(&neighbour.containers) {
            own.env.share(&theirs.env);
            if own.image == theirs.image {
                own.image = theirs.image.clone();
            }
        }
    }
}

impl Cached for Node {
    fn key(&self) -> Key {
        Key::new("", &self.name)
    }
}

impl Cached for Registration {
    fn key(&self) -> Key {
        self.meta.key.clone()
    }

    fn meta(&self) -> Option<&Meta> {
        Some(&self.meta)
    }

    fn has_terms_of(&self, other: &Self) -> bool {
        self.meta.has_terms_of(&other.meta) && self.has_finalizer() == other.has_finalizer()
    }
}

impl Cached for Policy {
    fn key(&self) -> Key {
        self.meta.key.clone()
    }

    fn meta(&self) -> Option<&Meta> {
        Some(&self.meta)
    }

    fn has_terms_of(&self, other: &Self) -> bool {
        self.meta.has_terms_of(&other.meta)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::fixtures::{pod, registration};

    #[test]
    fn a_list_replaces_its_own_namespace_only() {
        let elsewhere = Pod { key: Key::new("other", "web-1"), ..pod("web-1") };
        let mut pods = Table::default();
        for pod in [pod("web-1"), pod("web-2"), elsewhere] {
            pods.apply(Change::Applied(pod));
        }
        let list =
            Change::Listed { namespace: Some("shop".into()), keys: [pod("web-2").key].into() };
        let changed: Vec<_> = pods.apply(list).into_iter().map(|(key, _)| key).collect();
        assert_eq!(changed, [Key::new("shop", "web-1")]);
        assert_eq!(pods.all().count(), 2);
    }

    #[test]
    fn a_lagging_watch_undoes_no_write_and_a_late_reply_revives_nothing() {
        let at = |version: &str| {
            let mut registration = registration(json!({}));
            registration.meta.version = version.into();
            registration
        };
        let mut table = Table::default();
        table.apply(Change::Applied(at("8")));
        assert_eq!(table.apply_reply(Some(at("10"))).len(), 1);
        assert!(table.apply(Change::Applied(at("9"))).is_empty());
        table.apply(Change::Deleted(at("11").key()));
        assert!(table.apply_reply(Some(at("11"))).is_empty());
    }
}
