//! Reading our nodes back. A poll is one query, and a resync one more for each node.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    Catalog, node_prefix,
    nodes::{self, Found},
    pace::Pace,
};
use crate::{
    consul::{
        client::ConsulClient,
        listing::{self, AGENT_CHECK, CheckRow, NODE_MAINTENANCE, NodeRow},
    },
    model::{
        instance::{OWNER_META, Service, ServiceId},
        problem::Problem,
        registry::{Inventory, ReadKind, Snapshot},
    },
};

/// Tries under a rate limit. A poll has a second at most, and a resync about ten for each read.
const POLL_TRIES: u32 = 4;
const RESYNC_TRIES: u32 = 12;

impl Catalog {
    pub(super) async fn snapshot(
        &self,
        client: &ConsulClient<'_>,
        depth: ReadKind,
    ) -> Result<Snapshot, Problem> {
        let inventory = match depth {
            ReadKind::Everything => Some(self.inventory(client).await?),
            ReadKind::Checks => None,
        };
        let filter = self.filter();
        let poll = || client.query(&["health", "state", "any"], Some(&filter));
        // A poll that follows a whole list must not throw that away.
        let tries = if inventory.is_some() { RESYNC_TRIES } else { POLL_TRIES };
        let mut rows: Vec<CheckRow> = Pace::default().read(tries, poll).await?;
        self.selector.note_answer();
        {
            let memory = self.memory();
            rows.retain(|row| match memory.homes.get(&ServiceId::from(&*row.service_id)) {
                Some(home) => **home == row.node,
                None => !memory.foreign.contains(&row.node),
            });
        }

        let nodes_with = |check: &str| -> BTreeSet<_> {
            rows.iter().filter(|row| row.id == check).map(|row| row.node.clone()).collect()
        };
        let (agents, resting) = (nodes_with(AGENT_CHECK), nodes_with(NODE_MAINTENANCE));
        rows.retain(|row| !agents.contains(&row.node) && !row.service_id.is_empty());
        // One ledger covers every node, so a node's maintenance is told as its services'.
        let on_resting_nodes = rows.iter().filter(|row| resting.contains(&row.node));
        let mut resting = on_resting_nodes.map(|row| row.service_id.as_str().into()).collect();
        // Whatever type it was given, a check here has the status that it was last told.
        let rows = rows.into_iter().map(|row| CheckRow { kind: "ttl".into(), ..row });
        let mut snapshot = Snapshot { inventory, ..listing::snapshot(rows) };
        snapshot.services_in_maintenance.append(&mut resting);
        Ok(snapshot)
    }

    pub(super) async fn inventory(&self, client: &ConsulClient<'_>) -> Result<Inventory, Problem> {
        self.selector.confirm_sight(client).await?;
        let (mut pace, filter) = (Pace::default(), self.filter());
        let servers = pace.read(RESYNC_TRIES, || client.query(&["status", "peers"], None)).await?;
        let listed: Vec<NodeRow> =
            pace.read(RESYNC_TRIES, || client.query(&["catalog", "nodes"], Some(&filter))).await?;
        let (mut services, mut homes) = (Vec::new(), HashMap::new());
        let (mut foreign, mut empty) = (BTreeSet::new(), BTreeSet::new());
        for NodeRow { node, .. } in listed {
            let found = pace.read(RESYNC_TRIES, || nodes::look(client, &node, None)).await?;
            let Found::Synthetic { on_it, .. } = found else { continue };
            if on_it.is_empty() {
                empty.insert(node);
            } else if self.is_anothers(&node, &on_it) {
                foreign.insert(node);
            } else {
                let home = Arc::<str>::from(node);
                homes.extend(on_it.iter().map(|service| (service.id.clone(), home.clone())));
                services.extend(on_it);
            }
        }
        let mut memory = self.memory();
        (memory.homes, memory.foreign, memory.found_empty) = (homes, foreign, empty);
        Ok(Inventory { identity: servers, services })
    }

    /// Whether a node has none of our instances, and is named after the owner of one that it has.
    fn is_anothers(&self, node: &str, on_it: &[Service]) -> bool {
        let owners = || on_it.iter().filter_map(|service| service.meta.get(OWNER_META));
        owners().all(|owner| owner != self.owner)
            && owners().any(|owner| node.starts_with(&node_prefix(owner)))
    }

    /// Of an owner's characters, only the dot means something in a pattern.
    fn filter(&self) -> String {
        format!("Node matches `^{}`", self.prefix.replace('.', r"\."))
    }
}
