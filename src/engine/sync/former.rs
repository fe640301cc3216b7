//! Registries that an earlier configuration used. After a change of mode or address, nothing else
//! would ever take a dead pod out of them.
//!
//! The Lease lists the registries that hold our instances. If the configuration no longer names one of
//! those, it is still read like any other until it is empty. Its instances are orphans or old copies.

use std::time::Duration;

use super::{
    in_use::nothing_in_use,
    registry::{Reachability, RegistryState},
    states::States,
};
use crate::{
    engine::{
        context::Context,
        io::{Effect, Effects},
    },
    model::{
        problem::{Problem, Reason},
        registry_key::{RegistryKey, RegistryTemplate, RegistryTemplates},
        time::Timestamp,
    },
};

/// A node whose agent has not answered for this long is taken to have none.
const AGENT_PATIENCE: Duration = Duration::from_hours(1);
/// A move takes a resync or two.
const MOVE_PATIENCE: Duration = Duration::from_mins(2);

/// The list of registries on the Lease.
pub struct Record {
    term_began: Timestamp,
    /// What the Lease listed when this term began.
    inherited: RegistryTemplates,
    /// What it lists now.
    current: RegistryTemplates,
    /// Those that the configuration does not name.
    former: RegistryTemplates,
    /// Why instances may be left in those.
    problems: Vec<Problem>,
}

impl Record {
    pub fn new(context: &Context, inherited: RegistryTemplates) -> Self {
        let configured = context.settings.registries();
        let is_former = |old: &&RegistryTemplate| !configured.iter().any(|it| it.leads_as(old));
        // An address that depends on the node is reached through whatever the cluster has now.
        let at_present_address =
            |old: RegistryTemplate| match (&old.node, context.settings.clusters.get(&*old.cluster))
            {
                (Some(node), Some(cluster)) if old.depends_on_node() => {
                    cluster.address.on_node(node)
                }
                _ => old,
            };
        let inherited: RegistryTemplates = inherited.into_iter().map(at_present_address).collect();
        Self {
            term_began: context.now,
            former: inherited.iter().filter(is_former).cloned().collect(),
            current: inherited.clone(),
            inherited,
            problems: Vec::new(),
        }
    }

    pub fn former(&self) -> &RegistryTemplates {
        &self.former
    }

    pub fn current(&self) -> &RegistryTemplates {
        &self.current
    }

    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    pub fn lists(&self, template: &RegistryTemplate) -> bool {
        self.current.contains(template)
    }

    /// Lists the registries that hold instances, and gives up the former ones that hold none.
    pub fn review(&mut self, context: &Context, states: &mut States, effects: &mut Effects) {
        let mut former = self.former.clone();
        former
            .retain(|old| may_hold(context, states, old) && !self.is_renamed(context, states, old));
        let configured = context.settings.registries();
        let in_use = configured.iter().filter(|template| {
            let was_recorded = self.current.iter().any(|old| old.leads_as(template));
            // An address that has never answered, such as a mistyped one, holds nothing.
            states.of(template).any(|state| state.reachability().is_reached() && !state.is_empty())
                || (was_recorded && may_hold(context, states, template))
        });
        let current: RegistryTemplates = in_use.chain(&former).cloned().collect();
        if current != self.current {
            effects.push(Effect::Record(current.clone()));
            self.current = current;
        }

        let problems: Vec<_> =
            former.iter().filter_map(|old| self.obstacle(context, states, old)).collect();
        if problems.len() > self.problems.len() {
            for problem in &problems {
                tracing::warn!("{problem}");
            }
        }
        self.problems = problems;
        if former != self.former {
            for old in self.former.difference(&former) {
                tracing::info!(address = %old, "no instance is left at the former address alone");
                let emptied =
                    old.fixed().filter(|_| old.node.is_none() && !may_hold(context, states, old));
                if let Some(key) = emptied.map(RegistryKey::former) {
                    effects.push(Effect::Retain(key, nothing_in_use(context)));
                }
            }
            self.former = former;
            states.open_all(context, &self.former, &self.current);
        }
    }

    /// Whether the cluster's new address had our instances before we ever wrote to it. It then leads
    /// where the old one did, as when TLS is switched on.
    fn is_renamed(&self, context: &Context, states: &States, old: &RegistryTemplate) -> bool {
        let Some(cluster) = context.settings.clusters.get(&*old.cluster) else { return false };
        let address = &cluster.address;
        let new = &old.node.as_ref().map_or_else(|| address.clone(), |node| address.on_node(node));
        new.kind == old.kind
            // One agent may be one of many, and then says nothing of the rest.
            && (old.fixed().is_some() || new.fixed().is_none())
            && !self.inherited.iter().any(|inherited| inherited.leads_as(new))
            && states.of(new).any(RegistryState::began_with_instances)
    }

    fn obstacle(
        &self,
        context: &Context,
        states: &States,
        old: &RegistryTemplate,
    ) -> Option<Problem> {
        if let Some(problem) = left_by_the_sync(context, states, old) {
            return Some(problem);
        }
        let is_late = context.now >= self.term_began + MOVE_PATIENCE;
        let stuck =
            "copies there are no longer updated, and the new place has yet to take them over";
        let of_entries = |state: &RegistryState| {
            state.entries().find_map(|(_, entry)| {
                let is_stuck = is_late && entry.is_unclaimed();
                entry.problem().map(|problem| problem.message).or(is_stuck.then(|| stuck.into()))
            })
        };
        let why = if context.settings.clusters.contains_key(&*old.cluster) {
            states.of(old).find_map(|state| {
                let outage = state.reachability().problem().map(|problem| problem.message.clone());
                outage.or_else(|| of_entries(state))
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

fn left_by_the_sync(context: &Context, states: &States, old: &RegistryTemplate) -> Option<Problem> {
    let mut entries = states.of(old).flat_map(RegistryState::entries);
    let is_left = context.settings.sync_catalog.leaves_instances()
        && entries.any(|(_, entry)| entry.origin.source.registration().is_none());
    is_left.then(|| {
        Reason::FormerRegistry.because(format!(
            "the catalog sync is off, so dead pods stay passing at {old}. Let consul-k8s take them \
             back, or set syncCatalog.cleanupNodeOnRemoval"
        ))
    })
}

/// Whether instances of ours may be left in any registry that the template leads to.
fn may_hold(context: &Context, states: &States, template: &RegistryTemplate) -> bool {
    let may_hold = |state: &RegistryState| match state.reachability() {
        Reachability::Readable { .. } => state.is_starting() || !state.is_empty(),
        Reachability::Lost { since, problem } if problem.reason == Reason::ConsulUnreachable => {
            template.fixed().is_some() || context.now.since(*since) < AGENT_PATIENCE
        }
        Reachability::Lost { .. } | Reachability::NotYet => true,
    };
    !context.settings.clusters.contains_key(&*template.cluster) || states.of(template).any(may_hold)
}
