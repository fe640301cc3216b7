//! Reads our nodes back from the catalog. A poll makes one request, and a resync also makes one for
//! each node.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    nodes::{self, Found},
    pace::Pace,
    state::{Catalog, node_prefix},
};
use crate::{
    consul::{
        client::{
            ConsulClient, Filter,
            endpoints::{
                catalog::{self, NodeRow},
                health,
                rows::{AGENT_CHECK, CheckRow, NODE_MAINTENANCE},
                status,
            },
        },
        translate,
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
        kind: ReadKind,
    ) -> Result<Snapshot, Problem> {
        let inventory = match kind {
            ReadKind::Everything => Some(self.inventory(client).await?),
            ReadKind::Checks => None,
        };
        let poll = health::all_checks().of_leader().filtered(Filter::node_prefix(&self.prefix));
        // A poll that follows a whole list must not throw that away.
        let tries = if inventory.is_some() { RESYNC_TRIES } else { POLL_TRIES };
        let mut rows = Pace::default().read(tries, || client.get(&poll)).await?.content;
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
        // One registry covers every node, so a node's maintenance is reported on its services.
        let on_resting_nodes = rows.iter().filter(|row| resting.contains(&row.node));
        let mut resting = on_resting_nodes.map(|row| row.service_id.as_str().into()).collect();
        // Whatever type it was given, a check here has the status that it was last told.
        let rows = rows.into_iter().map(|row| CheckRow { kind: "ttl".into(), ..row });
        let mut snapshot = Snapshot { inventory, ..translate::snapshot(rows) };
        snapshot.services_in_maintenance.append(&mut resting);
        Ok(snapshot)
    }

    pub(super) async fn inventory(&self, client: &ConsulClient<'_>) -> Result<Inventory, Problem> {
        self.selector.confirm_sight(client).await?;
        let (mut pace, peers) = (Pace::default(), status::peers().of_leader());
        let servers = pace.read(RESYNC_TRIES, || client.get(&peers)).await?.content;
        let our_nodes = catalog::nodes().of_leader().filtered(Filter::node_prefix(&self.prefix));
        let listed = pace.read(RESYNC_TRIES, || client.get(&our_nodes)).await?.content;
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
}
