//! Takes in what a registry should hold: instances, their checks' results, and their tags.

use std::{sync::Arc, time::Duration};

use arcstr::ArcStr;

use super::{
    entry::{Actual, Desired, Entry, OwnResult},
    state::RegistryState,
    tags::Standing,
};
use crate::{
    engine::desired::Salvage,
    model::{
        health::CheckResult,
        instance::{Instance, ServiceId},
        origin::Origin,
        time::Timestamp,
    },
};

impl RegistryState {
    pub fn register(&mut self, origin: &Arc<Origin>, instance: Arc<Instance>, now: Timestamp) {
        let id = instance.service.id.clone();
        self.claim(&id, origin, now, |entry| {
            if !matches!(&entry.desired, Desired::Registered(wanted, _) if *wanted == instance) {
                let fingerprint = (&instance.service).into();
                entry.desired = Desired::Registered(instance, fingerprint);
                entry.service_retry = None;
            }
        });
        self.entries.follow_alias(&id, now);
    }

    /// Leaves an instance as it is, or as it was last desired.
    pub fn keep(
        &mut self,
        id: &ServiceId,
        origin: &Arc<Origin>,
        salvage: Arc<Salvage>,
        now: Timestamp,
    ) {
        self.claim(id, origin, now, |entry| {
            if !matches!(entry.desired, Desired::Registered(..)) {
                entry.desired = Desired::Kept(salvage);
            }
        });
    }

    /// Its sidecar goes too, and first.
    pub fn remove(&mut self, id: &ServiceId, origin: &Arc<Origin>, now: Timestamp) {
        if self.entry(&id.sidecar()).is_some() {
            self.remove(&id.sidecar(), origin, now);
        }
        self.claim(id, origin, now, |entry| {
            if !entry.is_unwanted() {
                (entry.desired, entry.service_retry) = (Desired::Gone { since: now }, None);
            }
            entry.results.clear();
            entry.tags.forget_standings();
        });
    }

    /// Stops looking after an instance that now belongs in another registry.
    pub fn disclaim(&mut self, id: &ServiceId, now: Timestamp) {
        self.entries.edit(id, now, |entry| {
            entry.desired = Desired::Unclaimed;
            entry.results.clear();
            entry.tags.forget_standings();
            self.resync_at = now;
        });
    }

    /// Gives a check's result, which starts its TTL again unless it only repeats a recent one. With no
    /// `ttl`, it is a fact that holds until further notice, such as that a container is not running.
    pub fn report(
        &mut self,
        id: &ServiceId,
        name: &ArcStr,
        result: CheckResult,
        ttl: Option<Duration>,
        now: Timestamp,
    ) {
        if ttl.is_some_and(|ttl| self.is_needless_repeat(id, name, &result, ttl, now)) {
            return;
        }
        let expires = ttl.map(|ttl| now + ttl);
        self.entries.set_result(id, name, OwnResult { result, expires, unsent: true }, now);
    }

    /// Gives a fact that is sent only while the registry shows another status. Most pods are
    /// registered with the right one, and so cost no second call.
    pub fn mirror(&mut self, id: &ServiceId, name: &ArcStr, result: CheckResult, now: Timestamp) {
        self.entries.mirror(id, name, result, now);
    }

    /// Forgets the result of a check that we no longer run.
    pub fn retract(&mut self, id: &ServiceId, name: &str, now: Timestamp) {
        self.entries.edit(id, now, |entry| drop(entry.results.remove(name)));
    }

    /// Says which of a check's tags apply, or with nothing, that we no longer run the check.
    pub fn choose_tags(
        &mut self,
        id: &ServiceId,
        name: &str,
        standing: Option<Standing>,
        now: Timestamp,
    ) {
        self.entries.edit(id, now, |entry| entry.tags.set_standing(name, standing));
    }

    /// Takes an instance for registered with this result, in a registry that does not outlive a
    /// leader. A takeover then shows no dip, and bypasses no threshold.
    pub fn presume(&mut self, id: &ServiceId, result: &CheckResult, now: Timestamp) {
        self.entries.presume(id, result, now);
    }

    fn claim(
        &mut self,
        id: &ServiceId,
        origin: &Arc<Origin>,
        now: Timestamp,
        edit: impl FnOnce(&mut Entry),
    ) {
        let actual = if self.has_inventory { Actual::Nothing } else { Actual::Unknown };
        if self.entries.claim(id, origin, actual) {
            // Someone has this ID, or had it at the last resync. Look before writing over it.
            (self.has_inventory, self.resync_at) = (false, now);
        }
        self.entries.edit(id, now, edit);
    }
}
