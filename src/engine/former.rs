//! Registries that an earlier configuration used. After a change of mode or address, nothing else
//! would ever take a dead pod out of them.
//!
//! The Lease lists the registries that hold our instances. One that it lists, and the configuration
//! does not, is read like any other until it is empty. Its instances are orphans or old copies.

use std::time::Duration;

use super::{Effect, Engine};
use crate::model::{
    ledger::{Reachability, RegistryState},
    problem::{Problem, Reason},
    registry_key::{RegistryKey, RegistryTemplate, RegistryTemplates},
    settings::Settings,
    time::Timestamp,
};

/// A node whose agent has not answered for this long is taken to have none.
const AGENT_PATIENCE: Duration = Duration::from_hours(1);
/// A move takes a resync or two.
const MOVE_PATIENCE: Duration = Duration::from_mins(2);

pub(super) struct Record {
    since: Timestamp,
    /// What the Lease listed when this term began.
    inherited: RegistryTemplates,
    /// What it lists now.
    current: RegistryTemplates,
    /// Those that the configuration does not name.
    pub former: RegistryTemplates,
    /// Why instances may be left in those.
    pub problems: Vec<Problem>,
}

impl Record {
    pub fn new(inherited: RegistryTemplates, settings: &Settings, since: Timestamp) -> Self {
        let is_former = |old: &&RegistryTemplate| {
            !settings.clusters.values().any(|cluster| cluster.address.leads_as(old))
        };
        let former: RegistryTemplates = inherited.iter().filter(is_former).cloned().collect();
        Self { since, current: inherited.clone(), inherited, former, problems: Vec::new() }
    }

    fn inherited(&self, registry: &RegistryTemplate) -> bool {
        self.inherited.iter().any(|old| old.leads_as(registry))
    }
}

impl Engine {
    pub(super) fn review_record(&mut self) {
        let mut former = self.record.former.clone();
        former.retain(|old| self.may_hold(old) && !self.has_new_address(old));
        let configured = self.settings.clusters.values().map(|cluster| &cluster.address);
        let in_use = configured.filter(|registry| {
            let was_recorded = self.record.current.iter().any(|old| old.leads_as(registry));
            // An address that has never answered, such as a mistyped one, holds nothing.
            let is_used = |(_, site): (_, &RegistryState)| {
                matches!(site.reachability(), Reachability::Readable { .. })
                    && site.entries().next().is_some()
            };
            self.sites_of(registry).any(is_used) || (was_recorded && self.may_hold(registry))
        });
        let current: RegistryTemplates = in_use.chain(&former).cloned().collect();
        if current != self.record.current {
            self.effects.push(Effect::Record(current.clone()));
            self.record.current = current;
        }

        let problems: Vec<_> = former.iter().filter_map(|old| self.obstacle(old)).collect();
        if problems.len() > self.record.problems.len() {
            for problem in &problems {
                tracing::warn!("{problem}");
            }
        }
        self.record.problems = problems;
        if former != self.record.former {
            for old in self.record.former.difference(&former) {
                tracing::info!(address = %old, "no instance is left at the former address alone");
                if let Some(address) =
                    old.fixed().filter(|_| !self.may_hold(old)).map(RegistryKey::former)
                {
                    self.effects.push(Effect::Retain(address, self.nothing_in_use()));
                }
            }
            self.record.former = former;
            self.open_sites();
        }
    }

    pub(super) fn is_recorded(&self, address: &RegistryKey) -> bool {
        self.served.get(address).is_none_or(|registry| self.record.current.contains(&**registry))
    }

    fn sites_of(
        &self,
        registry: &RegistryTemplate,
    ) -> impl Iterator<Item = (&RegistryKey, &RegistryState)> {
        let served = self.served.iter().filter(move |(_, of)| ***of == *registry);
        served.filter_map(|(address, _)| self.sites.get_key_value(address))
    }

    fn may_hold(&self, registry: &RegistryTemplate) -> bool {
        let may_hold = |(_, site): (_, &RegistryState)| match site.reachability() {
            Reachability::Readable { .. } => site.is_starting() || site.entries().next().is_some(),
            Reachability::Lost { since, problem }
                if problem.reason == Reason::ConsulUnreachable =>
            {
                registry.fixed().is_some() || self.now.since(*since) < AGENT_PATIENCE
            }
            Reachability::Lost { .. } | Reachability::NotYet => true,
        };
        !self.settings.clusters.contains_key(&*registry.cluster)
            || self.sites_of(registry).any(may_hold)
    }

    /// Whether the cluster's new address had our instances before we ever wrote to it. It then leads
    /// where the old one did, as when TLS is switched on.
    fn has_new_address(&self, old: &RegistryTemplate) -> bool {
        let Some(new) = self.settings.clusters.get(&*old.cluster).map(|it| &it.address) else {
            return false;
        };
        new.backend == old.backend
            // One agent may be one of many, and then says nothing of the rest.
            && (old.fixed().is_some() || new.fixed().is_none())
            && !self.record.inherited(new)
            && self.sites_of(new).any(|(_, site)| site.began_with_instances())
    }

    fn obstacle(&self, old: &RegistryTemplate) -> Option<Problem> {
        let why = if self.settings.clusters.contains_key(&*old.cluster) {
            self.sites_of(old).find_map(|(_, site)| match site.reachability() {
                Reachability::Lost { problem, .. } => Some(problem.message.clone()),
                _ => site.entries().find_map(|(_, entry)| {
                    let is_stuck = entry.is_unclaimed() && self.now >= self.record.since + MOVE_PATIENCE;
                    let stuck = || "copies there are no longer updated, and the new place has yet to take them over".into();
                    entry.problem().map(|problem| problem.message).or(is_stuck.then(stuck))
                }),
            })?
        } else {
            format!("the cluster {} is no longer configured", old.cluster)
        };
        Some(Reason::FormerRegistry.because(format!(
            "dead pods may stay passing at the former address {old}: {why}. \
             Add it to clusters, with its mode and token, until it is empty"
        )))
    }
}
