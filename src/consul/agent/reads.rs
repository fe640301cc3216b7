//! Reads what an agent holds. A poll lists its checks, and a resync lists its services too.
//!
//! An agent cannot be asked for only what has changed. But most of its list stays the same to the
//! byte, and that part is not decoded.

use super::{changes::Changes, fingerprint, state::Agent};
use crate::{
    consul::{
        client::{Connection, ConsulClient, Reply, endpoints::agent},
        tokens::Logins,
        translate,
    },
    model::{
        instance::Service,
        origin::Origin,
        problem::Problem,
        registry::{Inventory, ReadKind, Snapshot},
    },
};

impl Agent {
    pub(super) async fn snapshot(
        &self,
        client: &ConsulClient<'_>,
        kind: &ReadKind,
    ) -> Result<Snapshot, Problem> {
        let tokens =
            (fingerprint::of("", client.token()), self.selector.logins().map_or(0, Logins::losses));
        let inventory = if *kind == ReadKind::Everything || tokens != self.memory().tokens {
            Some(self.inventory(client).await?)
        } else {
            None
        };
        let Reply { content: list, connection, .. } =
            client.get_undecoded(&agent::checks().over(Connection::Poll)).await?;
        let mut memory = self.memory();
        let reconnected = connection.is_none() || memory.connection != connection;
        let asked = match kind {
            ReadKind::Changes(asked) if inventory.is_none() && !reconnected => Some(&asked[..]),
            _ => None,
        };
        let Changes { extent, rows, listed } =
            Changes::find(client, &list, memory.checks.as_ref(), asked)?;
        drop(list);
        self.selector.note_answer();
        (memory.connection, memory.tokens) = (connection, tokens);
        memory.checks = listed.or(memory.checks.take());
        let of_itself = memory.identity.agent().ok().flatten().map(|agent| &agent.node_name);
        let node = of_itself.or(rows.first().map(|check| &check.node));
        if let Some(node) = node.filter(|node| Some(*node) != memory.node.as_ref()).cloned() {
            memory.node = Some(node);
        }
        Ok(Snapshot { extent, inventory, reconnected, ..translate::snapshot(rows) })
    }

    async fn inventory(&self, client: &ConsulClient<'_>) -> Result<Inventory, Problem> {
        let known = self.memory().identity.clone();
        let identity = known.refresh(client).await?;
        self.memory().identity = identity.clone();
        let name = identity.agent()?.map(|agent| format!("{}/{}", agent.node_name, agent.node_id));
        self.selector.confirm_sight(client).await?;
        let list = agent::services::<Service>().over(Connection::Poll);
        let mut services = client.get(&list).await?.content.0;
        let workload_tokens = self.selector.workload_logins().map(Logins::workload_tokens);
        for service in &mut services {
            let is_current = match (&workload_tokens, Origin::from_meta(&service.meta)) {
                (Some(tokens), Some(origin)) => tokens
                    .get(origin.namespace())
                    .into_iter()
                    .flatten()
                    .any(|token| fingerprint::is_of(service, Some(token))),
                _ => fingerprint::is_of(service, client.token()),
            };
            fingerprint::resolve(service, is_current);
        }
        Ok(Inventory { identity: name.into_iter().collect(), services })
    }
}
