//! Uses Consul's catalog as a registry, for clusters with no agents.
//!
//! Instances sit on synthetic nodes, one for each Kubernetes node and owner. The catalog only
//! stores: nothing in it probes, expires or follows an alias.
//!
//! ```text
//! polls ─▶ followed, listing    what has changed in our checks, found from Consul's indexes
//! reads                         the whole services on each node, for a resync
//! writes ─▶ gather, batch       one write alone, or those that wait together in one transaction
//! ```

mod batch;
mod followed;
mod gather;
mod listing;
mod lone_writes;
mod named_node;
mod nodes;
mod pace;
mod polls;
mod reads;
mod state;
mod writes;

use futures::{FutureExt, future::BoxFuture};

use self::writes::InstanceWriter;
pub use self::{
    named_node::NamedNode,
    nodes::remove_if_provably_empty,
    state::{Catalog, node_prefix},
};
use crate::{
    model::{
        instance::ServiceId,
        origin::Origin,
        problem::Problem,
        registry::{CatalogView, InUse, ReadKind, Snapshot, Write, Written},
    },
    registry::Registry,
};

impl Registry for Catalog {
    fn read(&self, kind: ReadKind) -> BoxFuture<'_, Result<Snapshot, Problem>> {
        async move {
            let kind = &kind;
            let read = move |client| async move { self.snapshot(&client, kind).await };
            self.selector.attempt(None, read).await
        }
        .boxed()
    }

    fn read_catalog(&self, _: Option<ServiceId>) -> BoxFuture<'_, Result<CatalogView, Problem>> {
        let list = move |client| async move {
            Ok(CatalogView { inventory: self.inventory(&client).await?, ..CatalogView::default() })
        };
        self.selector.attempt(None, list).boxed()
    }

    fn write<'a>(
        &'a self,
        id: &'a ServiceId,
        origin: &'a Origin,
        write: Write,
    ) -> BoxFuture<'a, Result<Written, Problem>> {
        async move {
            let listed_on = self.memory().homes.get(id).map(ToString::to_string);
            let Some(node) = listed_on.or_else(|| Some(self.node_for(origin.node()?))) else {
                return Ok(Written::Missing);
            };
            let writer = InstanceWriter { catalog: self, node: &node, id, origin };
            match &write {
                Write::Register(service_write) => {
                    let outcome = writer.register(service_write).await;
                    // Even a write that failed may have applied.
                    self.memory().followed.expect(id, &service_write.instance.service.name);
                    outcome
                }
                Write::Deregister | Write::Unpublish => {
                    self.lone_writes.removal(Box::pin(writer.deregister())).await
                }
                Write::UpdateCheck { name, result } => writer.update_check(name, result).await,
                Write::RemoveCheck { id } => {
                    self.lone_writes.other(Box::pin(writer.remove_check(id))).await
                }
            }
        }
        .boxed()
    }

    fn retain_tokens<'a>(&'a self, in_use: &'a InUse) -> BoxFuture<'a, Result<(), Problem>> {
        self.selector.retain_tokens(in_use).boxed()
    }

    fn remove_empty_nodes<'a>(&'a self, in_use: &'a InUse) -> BoxFuture<'a, Result<(), Problem>> {
        self.prune(in_use).boxed()
    }
}
