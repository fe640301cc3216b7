//! The objects of one kind, and what is known of how complete they are.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
};

use crate::model::{key::Key, resource::Meta};

#[derive(Clone, Debug)]
pub enum Change<T> {
    Applied(T),
    Deleted(Key),
    /// We have no right to list this namespace, or to list all, until such a list comes.
    Forbidden {
        namespace: Option<String>,
        why: String,
    },
    /// One object of a list, which is the truth whatever its version.
    Found(T),
    /// The end of a list of one namespace, or of all. What it lacks was deleted unseen.
    Listed {
        namespace: Option<String>,
        keys: BTreeSet<Key>,
    },
    /// This namespace is no longer watched, so nothing is known of it.
    Unwatched(String),
}

pub enum Scope {
    All,
    Namespace(String),
}

impl<T> Change<T> {
    /// Whether it may grant or deny our right to list a namespace.
    pub fn affects_rights(&self) -> bool {
        matches!(self, Self::Forbidden { .. } | Self::Listed { .. })
    }

    /// Changes the object, if there is one.
    pub fn edit(mut self, edit: impl FnOnce(&mut T)) -> Self {
        if let Self::Applied(object) | Self::Found(object) = &mut self {
            edit(object);
        }
        self
    }

    /// The scope of a list that has just ended.
    pub fn listed(&self) -> Option<Scope> {
        self.scope().filter(|_| matches!(self, Self::Listed { .. }))
    }

    /// Where objects have become known or unknown as a whole.
    pub fn scope(&self) -> Option<Scope> {
        match self {
            Self::Forbidden { namespace, .. } | Self::Listed { namespace, .. } => {
                Some(namespace.clone().map_or(Scope::All, Scope::Namespace))
            }
            Self::Unwatched(namespace) => Some(Scope::Namespace(namespace.clone())),
            Self::Applied(_) | Self::Found(_) | Self::Deleted(_) => None,
        }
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

    /// The objects of another kind that it names, such as a pod's node. [`Table::naming`] finds it by these.
    fn names(&self) -> Vec<Key> {
        Vec::new()
    }
}

#[derive(Debug)]
pub struct Table<T> {
    objects: BTreeMap<Key, Arc<T>>,
    /// By each key in [`Cached::names`]. Few objects name the same one.
    naming: BTreeMap<Key, Vec<Arc<T>>>,
    /// These two are by namespace, where an empty name stands for all.
    forbidden: BTreeMap<String, String>,
    listed: BTreeSet<String>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            objects: BTreeMap::new(),
            naming: BTreeMap::new(),
            forbidden: BTreeMap::new(),
            listed: BTreeSet::new(),
        }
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
        self.forbidden.get(namespace).or(self.forbidden.get("")).map(String::as_str)
    }

    /// The namespaces that may not be listed, where an empty name stands for all.
    pub fn forbidden_namespaces(&self) -> impl Iterator<Item = &String> {
        self.forbidden.keys()
    }

    /// Whether a namespace has been listed whole, so that what it lacks does not exist.
    pub fn has_listed(&self, namespace: &str) -> bool {
        self.listed.contains(namespace) || self.listed.contains("")
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.objects.values()
    }

    pub fn within(&self, namespace: &str) -> impl Iterator<Item = &Arc<T>> {
        let from = self.objects.range(Key::new(namespace, "")..);
        from.take_while(move |(key, _)| key.namespace == namespace).map(|(_, object)| object)
    }

    /// Those that name this object, in the order of their keys.
    pub fn naming(&self, named: &Key) -> Vec<&Arc<T>> {
        let mut objects: Vec<_> = self.naming.get(named).into_iter().flatten().collect();
        objects.sort_by_cached_key(|object| object.key());
        objects
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }

    pub fn in_scope(&self, scope: &Scope) -> Vec<&Arc<T>> {
        match scope {
            Scope::All => self.all().collect(),
            Scope::Namespace(namespace) => self.within(namespace).collect(),
        }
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
            Change::Deleted(key) => vec![self.remove(key)],
            Change::Forbidden { namespace, why } => {
                self.forbidden.insert(namespace.unwrap_or_default(), why);
                Vec::new()
            }
            Change::Found(object) => self.put(object).into_iter().collect(),
            Change::Listed { namespace, keys } => {
                let scope = namespace.clone().unwrap_or_default();
                self.forbidden.remove(&scope);
                let known = self.objects.range(Key::new(&scope, "")..).map(|(key, _)| key);
                let known = known.take_while(|key| namespace.is_none() || key.namespace == scope);
                let gone: Vec<_> = known.filter(|key| !keys.contains(key)).cloned().collect();
                self.listed.insert(scope);
                gone.into_iter().map(|key| self.remove(key)).collect()
            }
            Change::Unwatched(namespace) => {
                let (name, keys) = (Some(namespace.clone()), BTreeSet::new());
                let gone = self.apply(Change::Listed { namespace: name, keys });
                self.listed.remove(&namespace);
                gone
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
        let object = Arc::new(object);
        for named in object.names() {
            self.naming.entry(named).or_default().push(object.clone());
        }
        let old = self.objects.insert(key.clone(), object);
        Some((key, old.inspect(|old| self.forget_names(old))))
    }

    fn remove(&mut self, key: Key) -> Replaced<T> {
        let old = self.objects.remove(&key);
        (key, old.inspect(|old| self.forget_names(old)))
    }

    fn forget_names(&mut self, old: &Arc<T>) {
        for named in old.names() {
            if let Entry::Occupied(mut objects) = self.naming.entry(named) {
                objects.get_mut().retain(|object| !Arc::ptr_eq(object, old));
                if objects.get().is_empty() {
                    objects.remove();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        model::pod::Pod,
        testing::fixtures::{pod, registration},
    };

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
    fn an_object_is_found_by_what_it_names_now_and_leaves_no_trace() {
        let on = |node: &str, name| Change::Applied(Pod { node: node.into(), ..pod(name) });
        let names = |pods: &Table<Pod>, node| -> Vec<_> {
            pods.naming(&Key::new("", node)).iter().map(|pod| pod.key.name.clone()).collect()
        };
        let mut pods = Table::default();
        for change in [on("a", "web-3"), on("a", "web-1"), on("a", "web-2"), on("b", "web-2")] {
            pods.apply(change);
        }
        assert_eq!(names(&pods, "a"), ["web-1", "web-3"]);
        assert_eq!(names(&pods, "b"), ["web-2"]);
        pods.apply(Change::Deleted(pod("web-1").key));
        pods.apply(Change::Listed { namespace: None, keys: BTreeSet::new() });
        assert!(pods.naming.is_empty());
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
