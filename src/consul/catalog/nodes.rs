//! Tells our synthetic nodes from the nodes of real agents, and removes ours once they are empty.

use std::collections::BTreeSet;

use super::{
    batch::{ADDRESS, bare_version},
    state::Catalog,
};
use crate::{
    consul::{
        client::{
            ConsulClient, Error, Filter,
            endpoints::catalog::{self, NodeServices, Registration},
        },
        rights::{ANY_SERVICE, Right, may},
    },
    model::{
        instance::{Service, ServiceId},
        problem::{Problem, Reason},
        registry::InUse,
    },
};

/// What the catalog has under a node's name.
pub enum Found {
    Nothing,
    Agent,
    Synthetic {
        on_it: Vec<Service>,
        is_filtered: bool,
        /// See [`bare_version`].
        version: Option<u64>,
    },
}

/// Looks at a node, with one of its services or with all.
pub async fn look(
    client: &ConsulClient<'_>,
    node: &str,
    only: Option<&ServiceId>,
) -> Result<Found, Error> {
    let mut get = catalog::node::<Service>(node).of_leader();
    if let Some(id) = only {
        get = get.filtered(Filter::service_id(&id.to_string()));
    }
    let reply = client.get(&get).await?;
    Ok(match reply.content {
        None | Some(NodeServices { node: None, .. }) => Found::Nothing,
        Some(NodeServices { node: Some(node), .. }) if !node.id.is_empty() => Found::Agent,
        Some(NodeServices { node: Some(node), services }) => {
            let on_it = services.map(|services| services.0).unwrap_or_default();
            Found::Synthetic {
                on_it,
                is_filtered: reply.headers.is_filtered,
                version: bare_version(&node),
            }
        }
    })
}

/// The part of a registration that names its node. It creates the node, and never changes one.
///
/// The name is often longer than a DNS label may be, and Consul fails a whole SRV answer in which
/// it has to spell it. It does so for a node with meta, and for one at its service's own address.
pub fn envelope(node: &str) -> Registration<'_> {
    Registration { node, address: ADDRESS, skip_node_update: true, ..Registration::default() }
}

pub fn taken(node: &str) -> Problem {
    Reason::NodeTaken.because(format!(
        "a Consul agent has the node name {node}; rename that agent, or change --owner-id"
    ))
}

impl Catalog {
    /// As [`look`], and notes the node's version for later transactions.
    pub(super) async fn look(
        &self,
        client: &ConsulClient<'_>,
        node: &str,
        only: Option<&ServiceId>,
    ) -> Result<Found, Error> {
        let found = look(client, node, only).await?;
        let versions = &mut self.memory().versions;
        match found {
            Found::Nothing => versions.remove(node),
            Found::Agent => versions.insert(node.into(), None),
            Found::Synthetic { version, .. } => versions.insert(node.into(), version),
        };
        Ok(found)
    }

    /// Removing a node takes its services along, so it must be provably ours and provably empty.
    ///
    /// It is ours if we have written to it, or if it is named after one of this cluster's nodes. A
    /// prefix proves nothing, since another owner's ID may begin with ours. It is empty only to a
    /// token that reads every service, since installations of one owner share their nodes.
    pub(super) async fn prune(&self, in_use: &InUse) -> Result<(), Problem> {
        let named = |nodes: &BTreeSet<String>| -> BTreeSet<_> {
            nodes.iter().map(|node| self.node_for(node)).collect()
        };
        let (needed, idle) = (named(&in_use.nodes), named(&in_use.idle_nodes));
        let candidates: BTreeSet<_> = {
            let memory = self.memory();
            let written = memory.maybe_empty.difference(&needed);
            written.chain(memory.found_empty.intersection(&idle)).cloned().collect()
        };
        if candidates.is_empty() {
            return Ok(());
        }
        let client = self.selector.as_controller().await?;
        let sees_all = may(&client, Right::ReadService(ANY_SERVICE)).await?;
        let mut outcome = Ok(());
        for node in candidates {
            let _alone = self.nodes.write().await;
            // A node that cannot be read or removed keeps no other from going.
            if sees_all && let Err(error) = remove_if_empty(&client, &node).await {
                outcome = outcome.and(Err(error.into()));
                continue;
            }
            let mut memory = self.memory();
            memory.maybe_empty.remove(&node);
            memory.found_empty.remove(&node);
            memory.versions.remove(&node);
        }
        outcome
    }
}

/// A node is empty only to a token that reads every service.
pub async fn remove_if_provably_empty(
    client: &ConsulClient<'_>,
    node: &str,
) -> Result<(), Problem> {
    if may(client, Right::ReadService(ANY_SERVICE)).await? {
        remove_if_empty(client, node).await?;
    }
    Ok(())
}

async fn remove_if_empty(client: &ConsulClient<'_>, node: &str) -> Result<(), Error> {
    if let Found::Synthetic { on_it, is_filtered: false, .. } = look(client, node, None).await?
        && on_it.is_empty()
    {
        client.put(&catalog::deregister_node(node)).await?;
        tracing::info!(node, "removed an empty node");
    }
    Ok(())
}
