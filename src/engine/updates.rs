//! Works out what each change in the cluster touches, and no more.

use std::collections::BTreeSet;

use super::{Engine, Subject};
use crate::{
    api::PAUSE_ANNOTATION,
    model::{
        index::{Replaced, Update},
        pause,
        pod::{Node, Pod},
        resource::{Policy, Registration},
    },
};

impl Engine {
    /// Treats all that a standby has gathered as new.
    pub(super) fn take_over(&mut self) {
        self.open_sites();
        let policies = self.cache.policies.all().map(|policy| (policy.meta.key.clone(), None));
        self.on_policies(policies.collect());
        let registrations = self.cache.registrations.all().map(|r| (r.meta.key.clone(), None));
        self.on_registrations(registrations.collect());
        self.presume_from_gates();
    }

    pub(super) fn on_update(&mut self, update: Update) {
        match update {
            Update::Pod(change) => {
                let changed = self.cache.pods.apply(change);
                self.on_pods(changed);
            }
            Update::Node(change) => {
                let changed = self.cache.nodes.apply(change);
                self.on_nodes(&changed);
            }
            Update::Registration(change) => {
                let changed = self.cache.registrations.apply(*change);
                self.on_registrations(changed);
            }
            Update::Policy(change) => {
                let changed = self.cache.policies.apply(change);
                self.on_policies(changed);
            }
        }
    }

    fn on_pods(&mut self, changed: Vec<Replaced<Pod>>) {
        for (key, old) in changed {
            self.sync_pod(&key);
            if old.as_ref().is_some_and(|old| self.restarts.contains_key(&old.uid)) {
                self.review_by(self.now);
            }
            if let Some(pod) = self.cache.pods.get(&key).cloned() {
                let before = old.as_ref().and_then(|old| old.annotations.get(PAUSE_ANNOTATION));
                self.report_bad_pause(
                    (&*pod).into(),
                    before,
                    pod.annotations.get(PAUSE_ANNOTATION),
                );
            }
        }
    }

    fn on_nodes(&mut self, changed: &[Replaced<Node>]) {
        if changed.is_empty() {
            return;
        }
        self.open_sites();
        let names: BTreeSet<_> = changed.iter().map(|(key, _)| &key.name).collect();
        let pods = self.cache.pods.all().filter(|pod| names.contains(&pod.node));
        for key in pods.map(|pod| pod.key.clone()).collect::<Vec<_>>() {
            self.sync_pod(&key);
        }
    }

    pub(super) fn on_registrations(&mut self, changed: Vec<Replaced<Registration>>) {
        // Status is left out, since most changes are our own writes to it.
        let gist = |r: &Registration| {
            (r.meta.uid.clone(), r.meta.generation, r.meta.deleting, r.has_finalizer())
        };
        for (key, old) in changed {
            let new = self.cache.registrations.get(&key);
            if new.map(|new| gist(new)) != old.as_deref().map(gist) {
                self.sync_group(&key);
                self.round_soon();
            }
        }
    }

    pub(super) fn on_policies(&mut self, changed: Vec<Replaced<Policy>>) {
        let gist = |p: &Policy| (p.meta.uid.clone(), p.meta.generation, p.meta.deleting);
        for (key, old) in changed {
            let new = self.cache.policies.get(&key).cloned();
            if new.as_deref().map(gist) != old.as_deref().map(gist) {
                for spec in [&old, &new].into_iter().flatten().flat_map(|policy| &policy.spec) {
                    self.sync_coverage(&key.sibling(&spec.service_registration));
                }
            }
            if let Some(new) = &new {
                let before = old.as_ref().and_then(|old| old.pause.as_deref());
                self.report_bad_pause((&**new).into(), before, new.pause.as_deref());
            }
            self.follow_record(&key);
            self.review_by(self.now);
        }
    }

    fn report_bad_pause(&mut self, bearer: Subject, before: Option<&str>, value: Option<&str>) {
        if value != before
            && pause::is_unreadable(value)
            && let Some(hold) = pause::hold(value, &bearer.key.name, self.now)
        {
            self.effects.warn(bearer, "InvalidPause", hold.message);
        }
    }
}
