//! The watched objects, as the watches last showed them. A standby keeps its cache current too.
//!
//! A registration is stored bound to the Service that it names. So a change in that Service reaches
//! the other components as an edit of the registration.

mod kinds;
mod table;

use std::{collections::BTreeSet, sync::Arc};

#[cfg(test)]
pub use self::table::Cached;
pub use self::table::{Change, Replaced, Scope, Table};
use crate::{
    api::CheckRestartSpec,
    model::{
        binding::Lookup,
        key::Key,
        network::{EndpointSlice, Ingress, KubeService},
        pod::{Node, Pod},
        problem::Reason,
        resource::{Policy, Registration},
    },
};

#[derive(Debug, Default)]
pub struct Cache {
    pub pods: Table<Pod>,
    pub nodes: Table<Node>,
    pub registrations: Table<Registration>,
    pub policies: Table<Policy>,
    /// These three are watched only where something needs them.
    pub services: Table<KubeService>,
    pub slices: Table<EndpointSlice>,
    pub ingresses: Table<Ingress>,
}

/// News from one watch.
#[derive(Clone, Debug)]
pub enum Update {
    Pod(Change<Pod>),
    Node(Change<Node>),
    Registration(Box<Change<Registration>>),
    Policy(Box<Change<Policy>>),
    Service(Box<Change<KubeService>>),
    Slice(Change<EndpointSlice>),
    Ingress(Change<Ingress>),
}

impl Cache {
    /// Takes in an update on a standby, which has no use for what changed.
    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Pod(change) => drop(self.pods.apply(change)),
            Update::Node(change) => drop(self.nodes.apply(change)),
            Update::Registration(change) => drop(self.apply_registration(*change)),
            Update::Policy(change) => drop(self.policies.apply(*change)),
            Update::Service(change) => drop(self.apply_service(*change)),
            Update::Slice(change) => drop(self.slices.apply(change)),
            Update::Ingress(change) => drop(self.ingresses.apply(change)),
        }
    }

    pub fn apply_registration(
        &mut self,
        change: Change<Registration>,
    ) -> Vec<Replaced<Registration>> {
        let change = change.edit(|registration| self.bind(registration));
        self.registrations.apply(change)
    }

    /// Takes in the reply to a write.
    pub fn apply_saved(&mut self, mut reply: Option<Registration>) -> Vec<Replaced<Registration>> {
        if let Some(registration) = &mut reply {
            self.bind(registration);
        }
        self.registrations.apply_reply(reply)
    }

    /// Also gives the registrations that have changed with the Service that they name.
    pub fn apply_service(
        &mut self,
        change: Change<KubeService>,
    ) -> (Vec<Replaced<KubeService>>, Vec<Replaced<Registration>>) {
        let scope = change.scope();
        let services = self.services.apply(change);
        let mut affected = match &scope {
            Some(scope) => self.registrations.in_scope(scope),
            None => services.iter().flat_map(|(key, _)| self.registrations.naming(key)).collect(),
        };
        affected.retain(|registration| registration.service_ref().is_some());
        let affected: Vec<Arc<Registration>> = affected.into_iter().cloned().collect();
        let rebound = (affected.iter())
            .flat_map(|it| self.apply_registration(Change::Found(Registration::clone(it))))
            .collect();
        (services, rebound)
    }

    /// The Services that these slices belong to, or did until now.
    pub fn services_of(&self, replaced: &[Replaced<EndpointSlice>]) -> BTreeSet<Key> {
        let slices = replaced.iter().flat_map(|(key, old)| old.iter().chain(self.slices.get(key)));
        slices.map(|slice| slice.key.sibling(&slice.service)).collect()
    }

    /// Gives the Services that the Ingresses lead to, or did until now.
    pub fn apply_ingress(&mut self, change: Change<Ingress>) -> BTreeSet<Key> {
        let replaced = self.ingresses.apply(change);
        let both = replaced.iter().flat_map(|(key, old)| old.iter().chain(self.ingresses.get(key)));
        both.flat_map(|it| it.routes.iter().map(|route| it.key.sibling(&route.service))).collect()
    }

    fn bind(&self, registration: &mut Registration) {
        registration.bind(|key| match self.services.forbidden(&key.namespace) {
            Some(why) => {
                let why = format!("spec.serviceRef: {why}; the chart's rbac.services grants that");
                Lookup::Unknown(
                    Reason::ServicesForbidden.because(why),
                    self.services.get(key).map(Arc::as_ref),
                )
            }
            None if self.services.has_listed(&key.namespace) => {
                self.services.get(key).map_or(Lookup::Missing, |service| Lookup::Found(service))
            }
            None => Lookup::Unknown(
                Reason::Registering.because("waiting for the list of Services"),
                None,
            ),
        });
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(&Key::new("", name)).map(Arc::as_ref)
    }

    /// The policies that name this registration, with their specs.
    pub fn policies_of(
        &self,
        registration: &Key,
    ) -> impl Iterator<Item = (&Policy, &CheckRestartSpec)> {
        let policies = self.policies.naming(registration).into_iter();
        policies.filter_map(|policy| Some((&**policy, policy.spec.as_ref().ok()?)))
    }

    pub fn is_node_ready(&self, name: &str) -> bool {
        self.node(name).is_some_and(|node| node.ready)
    }

    /// The pod of this name, unless another has taken the name since.
    pub fn pod(&self, key: &Key, uid: &str) -> Option<&Arc<Pod>> {
        self.pods.get(key).filter(|pod| pod.uid == uid)
    }
}
