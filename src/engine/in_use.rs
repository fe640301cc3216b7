//! Tells each cluster which service accounts and nodes have instances in it, so that it can give
//! up what it holds for the rest.

use std::{collections::BTreeSet, time::Duration};

use super::{Effect, Engine};
use crate::model::{ledger::Reachability, registry::InUse};

/// A cluster renews its tokens when it is told, so that must be often enough for the shortest lives.
const LONGEST_GAP: Duration = Duration::from_secs(30);

impl Engine {
    pub(super) fn nothing_in_use(&self) -> InUse {
        let idle_nodes = self.cache.nodes.all().map(|node| node.name.clone()).collect();
        InUse { idle_nodes, ..InUse::default() }
    }

    pub(super) fn review_in_use(&mut self) {
        for cluster in self.settings.clusters.keys() {
            let sites = || self.sites.iter().filter(|(address, _)| *address.cluster == **cluster);
            // An agent that has yet to be heard from may hold any account's instances.
            if sites().any(|(_, site)| matches!(site.reachability(), Reachability::NotYet)) {
                continue;
            }
            let Some((address, _)) = sites().find(|(address, site)| {
                !address.is_former && matches!(site.reachability(), Reachability::Readable { .. })
            }) else {
                continue;
            };
            let (mut accounts, mut nodes) = (BTreeSet::new(), BTreeSet::new());
            for (_, entry) in sites().flat_map(|(_, site)| site.entries()) {
                if !entry.has_left() {
                    accounts.insert((&entry.origin.pod.namespace, &entry.origin.service_account));
                    nodes.extend(&entry.origin.node);
                }
            }
            let in_use = InUse {
                accounts: accounts
                    .into_iter()
                    .map(|(ns, name)| (ns.clone(), name.clone()))
                    .collect(),
                idle_nodes: (self.cache.nodes.all())
                    .filter(|node| address.backend.lists_slowly() && !nodes.contains(&node.name))
                    .map(|node| node.name.clone())
                    .collect(),
                nodes: nodes.into_iter().cloned().collect(),
            };
            let is_due = self.in_use.get(&address.cluster).is_none_or(|(told, at)| {
                *told != in_use
                    || self.now.since(*at) >= self.settings.resync_interval.min(LONGEST_GAP)
            });
            if is_due {
                self.effects.push(Effect::Retain(address.clone(), in_use.clone()));
                self.in_use.insert(address.cluster.clone(), (in_use, self.now));
            }
        }
    }
}
