//! Where instances are registered. Nothing outside this module knows how.

pub mod consul;
mod memory;

use std::sync::Arc;

use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};

use self::{consul::Clusters, memory::Memory};
use crate::model::{
    address::{Address, Backend},
    instance::{Origin, ServiceId},
    ledger::{CatalogView, Depth, InUse, Snapshot, Write, Written},
    problem::Problem,
};

/// One place that holds instances. Each call has a deadline, and none is retried here.
pub trait Registry: Send + Sync {
    /// Calls to this do not overlap.
    fn read(&self, depth: Depth) -> BoxFuture<'_, Result<Snapshot, Problem>>;

    /// What the catalog holds of it. Calls to this do not overlap each other, but do overlap reads.
    fn read_catalog(&self) -> BoxFuture<'_, Result<CatalogView, Problem>>;

    /// Calls to this do not overlap for one `id`.
    fn write<'a>(
        &'a self,
        id: &'a ServiceId,
        origin: &'a Origin,
        write: Write,
    ) -> BoxFuture<'a, Result<Written, Problem>>;

    /// Looks after the whole cluster's tokens for these accounts, and gives up the rest.
    fn retain_tokens<'a>(&'a self, _: &'a InUse) -> BoxFuture<'a, Result<(), Problem>> {
        ready(Ok(())).boxed()
    }

    /// Removes the nodes that it has made and no longer needs.
    fn remove_empty_nodes<'a>(&'a self, _: &'a InUse) -> BoxFuture<'a, Result<(), Problem>> {
        ready(Ok(())).boxed()
    }
}

/// The registry at an address, which is not yet called. Nothing, for an unknown cluster.
pub fn open(clusters: &Clusters, owner: &str, address: &Address) -> Option<Arc<dyn Registry>> {
    Some(match address.backend {
        Backend::Agent => Arc::new(clusters.agent(address)?),
        Backend::Catalog => Arc::new(clusters.catalog(address, owner)?),
        Backend::Gate => Arc::new(Memory::default()),
    })
}
