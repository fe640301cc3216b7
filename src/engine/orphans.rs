//! Services with our mark that no member accounts for.
//!
//! The caches may lag, so absence from them removes nothing. Only a live read does.

use std::{collections::BTreeSet, sync::Arc};

use super::{Engine, LiveObjects, Purpose, Request, members::Plan};
use crate::model::{
    instance::{Origin, ServiceId},
    ledger::{Entry, RegistryState},
    problem::Problem,
    registry_key::RegistryKey,
    resource::Registration,
};

const LOOKS_IN_FLIGHT: usize = 8;

#[derive(Default)]
pub(super) struct Inquiries {
    waiting: BTreeSet<(RegistryKey, ServiceId)>,
    in_flight: usize,
}

impl Engine {
    /// Each resync raises its unclaimed services again, so a failed look needs no retry of its own.
    pub(super) fn note_unclaimed(&mut self, address: &RegistryKey) {
        let Some(site) = self.sites.get(address) else { return };
        self.orphans.waiting.extend(site.unclaimed().map(|(id, _)| (address.clone(), id.clone())));
    }

    pub(super) fn ask_about_orphans(&mut self) {
        while self.orphans.in_flight < LOOKS_IN_FLIGHT
            && let Some((address, id)) = self.orphans.waiting.pop_first()
        {
            let Some(origin) = self.unclaimed_origin(&address, &id) else { continue };
            if self.is_restarting(&origin.pod_uid) || self.lives_on_another_agent(&address, &id) {
                self.sweep(&address, &id, &origin);
            } else if self.is_homeless(&id)
                && let Some(member) = self.members.get_mut(&id)
            {
                // It cannot be built where its spec wants it, so it is looked after where it was found.
                if let Some(site) =
                    member.address.replace(address).and_then(|old| self.sites.get_mut(&old))
                {
                    site.disclaim(&id, self.now);
                }
                self.sync_pod(&origin.pod);
            } else {
                self.orphans.in_flight += 1;
                let purpose = Purpose::Orphan(address, id);
                self.effects.request(Request::LiveGet { purpose, origin, dry_run: None });
            }
        }
    }

    pub(super) fn on_orphan_look(
        &mut self,
        address: &RegistryKey,
        id: &ServiceId,
        live: Result<Box<LiveObjects>, Problem>,
    ) {
        self.orphans.in_flight = self.orphans.in_flight.saturating_sub(1);
        let Some(origin) = self.unclaimed_origin(address, id) else { return };
        match live {
            Ok(live) => {
                let pod = live.pod.filter(|pod| pod.uid == origin.pod_uid);
                let has_a_place = |r: &Registration| {
                    id.parent().is_none()
                        || r.spec.as_ref().map_or(true, |spec| spec.sidecar().is_some())
                };
                if !pod
                    .zip(live.registration)
                    .is_some_and(|(pod, r)| r.matches(&pod) && has_a_place(&r))
                {
                    self.sweep(address, id, &origin);
                }
            }
            Err(problem) => {
                tracing::warn!(%id, "cannot tell whether this is an orphan, so it stays: {problem}");
            }
        }
    }

    fn is_homeless(&self, id: &ServiceId) -> bool {
        self.members.get(id).is_some_and(|member| {
            matches!(member.plan, Plan::Broken(_) | Plan::AwaitingIp)
                && self.entry_of(id, member).is_none_or(|(_, entry)| !entry.is_listed())
        })
    }

    fn unclaimed_origin(&self, address: &RegistryKey, id: &ServiceId) -> Option<Arc<Origin>> {
        let entry = self.sites.get(address)?.entry(id)?;
        entry.is_unclaimed().then(|| entry.origin.clone())
    }

    /// Whether this is a copy left behind by a change of address, mode or cluster. Two addresses may lead
    /// to one agent, whose only copy this would be, so the agents are asked who they are.
    fn lives_on_another_agent(&self, address: &RegistryKey, id: &ServiceId) -> bool {
        let Some(member) = self.members.get(id) else { return false };
        let Some((home, (site, _))) = member.address.as_ref().zip(self.entry_of(id, member)) else {
            return false;
        };
        let Some(here) = self.sites.get(address).map(RegistryState::identity) else { return false };
        let is_another = match () {
            // A synthetic node is never an agent's.
            () if address.backend != home.backend => true,
            () if here.is_known() && site.identity().is_known() => {
                here.differs_from(site.identity())
            }
            () => address.cluster != home.cluster && address.url != home.url,
        };
        is_another && self.parts(id).all(|(id, _)| site.entry(id).is_some_and(Entry::can_take_over))
    }

    fn sweep(&mut self, address: &RegistryKey, id: &ServiceId, origin: &Arc<Origin>) {
        tracing::info!(%address, %id, "removing an orphan");
        let now = self.now;
        self.site(address).remove(id, origin, now);
    }
}
