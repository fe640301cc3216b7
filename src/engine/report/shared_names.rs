//! Warns when two namespaces register one service name. Consul has no namespaces, so the pods of both
//! share that service's traffic.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    engine::{io::Effects, state::State},
    model::key::Key,
};

#[derive(Default)]
pub struct SharedNames {
    /// Each registration and service name that has had its warning.
    warned: BTreeSet<(Key, String)>,
    has_news: bool,
}

impl SharedNames {
    pub fn on_desired(&mut self) {
        self.has_news = true;
    }

    pub fn forget(&mut self, registration: &Key) {
        self.warned.retain(|(key, _)| key != registration);
    }

    pub fn warn(&mut self, state: &State, effects: &mut Effects) {
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        let mut users = BTreeMap::<_, BTreeSet<&Key>>::new();
        for (id, instance) in state.desired.all() {
            if let Some((built, registry)) = instance.built().zip(instance.registry.as_ref())
                && id.parent().is_none()
                && !instance.routes_by_gate()
                && let Some(key) = instance.origin.source.registration()
            {
                users.entry((&registry.cluster, &built.service.name)).or_default().insert(key);
            }
        }
        for ((_, name), keys) in users {
            for &key in &keys {
                if let Some(other) = keys.iter().find(|other| other.namespace != key.namespace)
                    && let Some(registration) = state.context.cache.registrations.get(key)
                    && self.warned.insert((key.clone(), name.clone()))
                {
                    let note = format!(
                        "The service {name} is also registered by {other}, whose pods share its traffic"
                    );
                    effects.warn(&**registration, "ServiceNameShared", note);
                }
            }
        }
    }
}
