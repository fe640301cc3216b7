//! Tells each Consul cluster which service accounts and nodes have instances in it. The cluster's
//! client can then give up the tokens and the synthetic nodes that it holds for the rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use arcstr::ArcStr;

use super::{registry::Reachability, states::States};
use crate::{
    engine::{
        context::Context,
        io::{Effect, Effects},
    },
    model::{registry::InUse, registry_key::RegistryKey, time::Timestamp},
};

/// A cluster renews its tokens when it is told, so that must be often enough for the shortest lives.
const LONGEST_GAP: Duration = Duration::from_secs(30);

/// What each cluster was last told, and when.
#[derive(Default)]
pub struct Usage(BTreeMap<ArcStr, (InUse, Timestamp)>);

impl Usage {
    /// Answers with the time by which this must run again, even if nothing changes.
    pub fn review(
        &mut self,
        context: &Context,
        states: &States,
        effects: &mut Effects,
    ) -> Timestamp {
        let (now, gap) = (context.now, context.settings.resync_interval.min(LONGEST_GAP));
        for cluster in context.settings.clusters.keys() {
            let Some((key, in_use)) = in_use(context, states, cluster) else { continue };
            let told = self.0.get(&key.cluster);
            if told.is_none_or(|(told, at)| *told != in_use || now.since(*at) >= gap) {
                effects.push(Effect::Retain(key.clone(), in_use.clone()));
                self.0.insert(key.cluster.clone(), (in_use, now));
            }
        }
        let ends = self.0.values().map(|(_, at)| *at + gap);
        ends.filter(|end| *end > now).fold(now + gap, Timestamp::min)
    }
}

pub fn nothing_in_use(context: &Context) -> InUse {
    let idle_nodes = context.cache.nodes.all().map(|node| node.name.clone()).collect();
    InUse { idle_nodes, ..InUse::default() }
}

/// What a cluster's instances depend on, with a registry through which the cluster can be told.
fn in_use<'a>(
    context: &Context,
    states: &'a States,
    cluster: &str,
) -> Option<(&'a RegistryKey, InUse)> {
    let states = || states.all().filter(|(key, _)| *key.cluster == *cluster);
    // An agent that has yet to be heard from may hold any account's instances.
    if states().any(|(_, state)| matches!(state.reachability(), Reachability::NotYet)) {
        return None;
    }
    let (key, _) = states()
        .filter(|(key, state)| {
            !key.is_former && key.node.is_none() && state.reachability().is_reached()
        })
        .min_by_key(|(key, _)| *key)?;
    let (mut accounts, mut nodes) = (BTreeSet::new(), BTreeSet::new());
    for (_, entry) in states().flat_map(|(_, state)| state.entries()) {
        if !entry.has_left() && entry.origin.source.registration().is_some() {
            accounts.insert((entry.origin.namespace(), entry.origin.service_account()));
            nodes.extend(entry.origin.node());
        }
    }
    let in_use = InUse {
        accounts: (accounts.into_iter())
            .map(|(namespace, name)| (namespace.into(), name.map(String::from)))
            .collect(),
        idle_nodes: (context.cache.nodes.all())
            .filter(|node| key.kind.lists_slowly() && !nodes.contains(&*node.name))
            .map(|node| node.name.clone())
            .collect(),
        nodes: nodes.into_iter().map(String::from).collect(),
    };
    Some((key, in_use))
}
