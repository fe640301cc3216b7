//! What a table must know of each kind of object.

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
        self.meta.has_terms_of(&other.meta)
            && self.has_finalizer() == other.has_finalizer()
            && (&self.selector, &self.binding) == (&other.selector, &other.binding)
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

impl Cached for KubeService {
    fn key(&self) -> Key {
        self.key.clone()
    }
}

impl Cached for EndpointSlice {
    fn key(&self) -> Key {
        self.key.clone()
    }
}

impl Cached for Ingress {
    fn key(&self) -> Key {
        self.key.clone()
    }
}
