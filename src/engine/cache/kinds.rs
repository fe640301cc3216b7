//! What a table must know of each kind of object.

use std::collections::BTreeSet;

use super::table::Cached;
use crate::model::{
    key::Key,
    network::{EndpointSlice, Ingress, KubeService},
    pod::{Node, Pod},
    resource::{Meta, Policy, Registration},
};

impl Cached for Pod {
    fn key(&self) -> Key {
        self.key.clone()
    }

    fn names(&self) -> Vec<Key> {
        Vec::from_iter((!self.node.is_empty()).then(|| Key::new("", &self.node)))
    }

    /// The pods of one template have names that sort together.
    fn share(&mut self, neighbour: &Self) {
        share(&mut self.labels, &neighbour.labels);
        share(&mut self.annotations, &neighbour.annotations);
        share(&mut self.key.namespace, &neighbour.key.namespace);
        share(&mut self.service_account, &neighbour.service_account);
        for (own, theirs) in self.containers.iter_mut().zip(&neighbour.containers) {
            share(&mut own.name, &theirs.name);
            share(&mut own.image, &theirs.image);
            share(&mut own.env, &theirs.env);
            share(&mut own.ports, &theirs.ports);
        }
    }
}

/// Gives up a value for the other, if they are equal. Its clones must share their memory.
fn share<T: Clone + PartialEq>(own: &mut T, other: &T) {
    if own == other {
        own.clone_from(other);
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
        self.meta.has_terms_of(&other.meta)
            && self.has_finalizer() == other.has_finalizer()
            && (&self.selector, &self.binding) == (&other.selector, &other.binding)
    }

    fn names(&self) -> Vec<Key> {
        self.service_ref().iter().map(|service| self.meta.key.sibling(&service.name)).collect()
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

    fn names(&self) -> Vec<Key> {
        self.spec.iter().map(|spec| self.meta.key.sibling(&spec.service_registration)).collect()
    }
}

impl Cached for KubeService {
    fn key(&self) -> Key {
        self.key.clone()
    }
}

impl Cached for EndpointSlice {
    fn key(&self) -> Key {
        self.key.clone()
    }

    fn names(&self) -> Vec<Key> {
        vec![self.key.sibling(&self.service)]
    }
}

impl Cached for Ingress {
    fn key(&self) -> Key {
        self.key.clone()
    }

    fn names(&self) -> Vec<Key> {
        let services: BTreeSet<_> = self.routes.iter().map(|route| &route.service).collect();
        services.into_iter().map(|service| self.key.sibling(service)).collect()
    }
}
