//! Reads our nodes back from the catalog. A resync makes one request for each node.

use std::collections::{BTreeSet, HashMap};

use arcstr::ArcStr;

use super::{
    nodes::Found,
    pace::Pace,
    polls::POLL_TRIES,
    state::{Catalog, node_prefix},
};
use crate::{
    consul::client::{
        ConsulClient, Filter,
        endpoints::{
            catalog::{self, NodeRow},
            status,
        },
    },
    model::{
        instance::{OWNER_META, Service},
        problem::Problem,
        registry::{Inventory, ReadKind, Snapshot},
    },
};

/// Tries under a rate limit, which take about ten seconds for each read.
const RESYNC_TRIES: u32 = 12;

impl Catalog {
    pub(super) async fn snapshot(
        &self,
        client: &ConsulClient<'_>,
        kind: &ReadKind,
    ) -> Result<Snapshot, Problem> {
        let snapshot = match kind {
            ReadKind::Changes(asked) => self.poll(client, asked).await?,
            ReadKind::Checks => self.scan(client, POLL_TRIES).await?,
            ReadKind::Everything => {
                let inventory = Some(self.inventory(client).await?);
                // A refusal now must not throw that whole list away.
                Snapshot { inventory, ..self.scan(client, RESYNC_TRIES).await? }
            }
        };
        self.selector.note_answer();
        Ok(snapshot)
    }

    pub(super) async fn inventory(&self, client: &ConsulClient<'_>) -> Result<Inventory, Problem> {
        self.selector.confirm_sight(client).await?;
        let (mut pace, peers) = (Pace::default(), status::peers().of_leader());
        let servers = pace.read(RESYNC_TRIES, || client.get(&peers)).await?.content;
        let our_nodes = catalog::nodes().of_leader().filtered(Filter::node_prefix(&self.prefix));
        let listed = pace.read(RESYNC_TRIES, || client.get(&our_nodes)).await?.content;
        let expected = self.memory().homes.len();
        let (mut services, mut homes) =
            (Vec::with_capacity(expected), HashMap::with_capacity(expected));
        let (mut foreign, mut empty) = (BTreeSet::new(), BTreeSet::new());
        for NodeRow { node, .. } in listed {
            let found = pace.read(RESYNC_TRIES, || self.look(client, &node, None)).await?;
            let Found::Synthetic { mut on_it, .. } = found else { continue };
            if on_it.is_empty() {
                empty.insert(node);
            } else if self.is_anothers(&node, &on_it) {
                foreign.insert(node);
            } else {
                let home = ArcStr::from(node);
                let memory = self.memory();
                for service in &mut on_it {
                    service.id = memory.followed.known_id(&service.id).clone();
                }
                homes.extend(on_it.iter().map(|service| (service.id.clone(), home.clone())));
                services.extend(on_it);
            }
        }
        let mut memory = self.memory();
        for service in &services {
            memory.followed.expect(&service.id, &service.name);
        }
        memory.followed.end_resync();
        // Other rows now count, though no check has changed.
        let has_moved = |(id, home)| memory.homes.get(id).is_some_and(|old| old != home);
        if memory.foreign != foreign || homes.iter().any(has_moved) {
            memory.has_other_homes = true;
        }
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
