//! Warns when two namespaces register one service name. Consul has no namespaces, so the pods of both
//! share that service's traffic.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;

use crate::{
    engine::{io::Effects, state::State},
    model::{
        key::Key,
        origin::{Origin, Source},
    },
};

/// A Consul cluster, and the name of a service in it.
type Name = (ArcStr, String);

#[derive(Default)]
pub struct SharedNames {
    /// The registrations whose instances have changed since the last tick.
    noted: BTreeSet<Key>,
    names: BTreeMap<Key, BTreeSet<Name>>,
    users: BTreeMap<Name, BTreeSet<Key>>,
    /// For each registration, the service names of which it has been warned.
    warned: BTreeMap<Key, BTreeSet<String>>,
}

impl SharedNames {
    pub fn on_desired(&mut self, origin: &Origin) {
        let registration = origin.source.registration().filter(|it| !self.noted.contains(it));
        self.noted.extend(registration.cloned());
    }

    pub fn forget(&mut self, registration: &Key) {
        self.warned.remove(registration);
    }

    pub fn warn(&mut self, state: &State, effects: &mut Effects) {
        let mut in_use = BTreeSet::new();
        for key in std::mem::take(&mut self.noted) {
            in_use.extend(self.follow(state, key));
        }
        for ((_, name), keys) in in_use.iter().filter_map(|name| self.users.get_key_value(name)) {
            for key in keys {
                if let Some(other) = keys.iter().find(|other| other.namespace != key.namespace)
                    && let Some(registration) = state.context.cache.registrations.get(key)
                    && self.warned.entry(key.clone()).or_default().insert(name.clone())
                {
                    let note = format!(
                        "The service {name} is also registered by {other}, whose pods share its traffic"
                    );
                    effects.warn(&**registration, "ServiceNameShared", note);
                }
            }
        }
    }

    /// Brings one registration's names up to date, and gives them.
    fn follow(&mut self, state: &State, key: Key) -> BTreeSet<Name> {
        for old in self.names.remove(&key).unwrap_or_default() {
            if self.users.get_mut(&old).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
                self.users.remove(&old);
            }
        }
        let names = names_of(state, &key);
        for name in &names {
            self.users.entry(name.clone()).or_default().insert(key.clone());
        }
        self.names.extend((!names.is_empty()).then(|| (key, names.clone())));
        names
    }
}

fn names_of(State { desired, .. }: &State, registration: &Key) -> BTreeSet<Name> {
    let sources = [Source::Registration, Source::Balancer].map(|kind| kind(registration.clone()));
    let names: BTreeSet<_> = (sources.iter().flat_map(|source| desired.of_source(source)))
        .filter_map(|(_, id)| desired.get(id).filter(|instance| !instance.routes_by_gate()))
        .filter_map(|it| Some((&it.registry.as_ref()?.cluster, &it.built()?.service.name)))
        .collect();
    names.into_iter().map(|(cluster, name)| (cluster.clone(), name.clone())).collect()
}
