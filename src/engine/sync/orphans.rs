//! Services that are marked as ours, in a registry where no desired instance accounts for them.
//!
//! The cache may lag, so a service is never removed just because its pod is missing from the cache.
//! The API server is asked first.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    registry::{Entry, RegistryState},
    states::States,
};
use crate::{
    engine::{
        context::Context,
        desired::{DesiredInstances, Plan, is_still_wanted},
        io::{Effects, LiveObjects, Purpose, Request},
    },
    model::{
        instance::ServiceId,
        origin::{Origin, Source},
        problem::Problem,
        registry_key::RegistryKey,
        time::Timestamp,
    },
};

const LIVE_GETS_IN_FLIGHT: usize = 8;

#[derive(Default)]
pub struct Orphans {
    waiting: BTreeSet<(RegistryKey, ServiceId)>,
    in_flight: usize,
}

impl Orphans {
    /// Each resync raises its unclaimed services again, so a failed read needs no retry of its own.
    pub fn note_unclaimed(&mut self, key: &RegistryKey, state: &RegistryState) {
        let unclaimed = state.entries().filter(|(_, entry)| entry.is_unclaimed());
        self.waiting.extend(unclaimed.map(|(id, _)| (key.clone(), id.clone())));
    }

    /// Removes or asks about each service that waits. Stops at one that must be looked after where it
    /// was found, because it cannot be built for the registry that its source leads to.
    pub fn settle(
        &mut self,
        context: &Context,
        states: &mut States,
        desired: &DesiredInstances,
        effects: &mut Effects,
    ) -> Option<(RegistryKey, ServiceId)> {
        let now = context.now;
        while self.in_flight < LIVE_GETS_IN_FLIGHT {
            let (key, id) = self.waiting.pop_first()?;
            let Some(origin) = unclaimed_origin(states, &key, &id) else { continue };
            if desired.is_withdrawn(&origin) || is_old_copy(states, desired, &key, &id) {
                remove(states, &key, &id, &origin, now);
            } else if is_only_copy(states, desired, &id) {
                if let Some(old) = desired.get(&id).and_then(|it| it.registry.as_ref()) {
                    states.edit(old, |state| state.disclaim(&id, now));
                }
                return Some((key, id));
            } else {
                match fate(context, &origin, Purpose::Orphan(key.clone(), id.clone())) {
                    Fate::Ask(request) => {
                        self.in_flight += 1;
                        effects.request(*request);
                    }
                    Fate::Remove => remove(states, &key, &id, &origin, now),
                    Fate::Leave => {}
                }
            }
        }
        None
    }

    pub fn on_live_objects(
        &mut self,
        context: &Context,
        states: &mut States,
        key: &RegistryKey,
        id: &ServiceId,
        live: Result<Box<LiveObjects>, Problem>,
    ) {
        self.in_flight = self.in_flight.saturating_sub(1);
        let Some(origin) = unclaimed_origin(states, key, id) else { return };
        match live {
            Ok(live) if is_still_wanted(context, id, &origin, &live) => {}
            Ok(_) => remove(states, key, id, &origin, context.now),
            Err(problem) => {
                tracing::warn!(%id, "cannot tell whether this is an orphan, so it stays: {problem}");
            }
        }
    }
}

enum Fate {
    Ask(Box<Request>),
    Remove,
    Leave,
}

fn fate(context: &Context, origin: &Arc<Origin>, purpose: Purpose) -> Fate {
    let Source::Service(service) = &origin.source else {
        return Fate::Ask(
            Request::LiveGet { purpose, origin: origin.clone(), dry_run: None }.into(),
        );
    };
    let sync = &context.settings.sync_catalog;
    match &sync.to_consul {
        Some(sync) if sync.covers(&service.namespace) => {
            let (service, with_ingresses) = (service.clone(), sync.ingress.is_some());
            Fate::Ask(Request::LiveGetService { purpose, service, with_ingresses }.into())
        }
        _ if sync.leaves_instances() => Fate::Leave,
        _ => Fate::Remove,
    }
}

fn unclaimed_origin(states: &States, key: &RegistryKey, id: &ServiceId) -> Option<Arc<Origin>> {
    let entry = states.get(key)?.entry(id)?;
    entry.is_unclaimed().then(|| entry.origin.clone())
}

/// Whether the instance cannot be built, and its own registry does not have it.
fn is_only_copy(states: &States, desired: &DesiredInstances, id: &ServiceId) -> bool {
    desired.get(id).is_some_and(|instance| {
        matches!(instance.plan, Plan::Broken(..) | Plan::AwaitingIp)
            && states.entry_of(id, instance).is_none_or(|(_, entry)| !entry.is_listed())
    })
}

/// Whether this is a copy left behind by a change of address, mode or cluster. Two addresses may lead
/// to one agent, whose only copy this would be, so the agents are asked who they are.
fn is_old_copy(
    states: &States,
    desired: &DesiredInstances,
    key: &RegistryKey,
    id: &ServiceId,
) -> bool {
    let Some(home_key) = desired.get(id).and_then(|it| it.registry.as_ref()) else { return false };
    let Some((here, home)) = states.get(key).zip(states.get(home_key)) else { return false };
    let is_another = if (key.kind, &key.node) != (home_key.kind, &home_key.node) {
        // A synthetic node is never an agent's, nor one of another name.
        true
    } else if here.identity().is_known() && home.identity().is_known() {
        here.identity().differs_from(home.identity())
    } else {
        key.is_surely_apart_from(home_key)
    };
    is_another && desired.parts(id).all(|(id, _)| home.entry(id).is_some_and(Entry::can_take_over))
}

fn remove(
    states: &mut States,
    key: &RegistryKey,
    id: &ServiceId,
    origin: &Arc<Origin>,
    now: Timestamp,
) {
    tracing::info!(address = %key, %id, "removing an orphan");
    states.edit(key, |state| state.remove(id, origin, now));
}
