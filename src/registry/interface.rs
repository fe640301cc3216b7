//! The calls that every registry answers.

use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};

use crate::model::{
    instance::ServiceId,
    origin::Origin,
    problem::Problem,
    registry::{CatalogView, InUse, ReadKind, Snapshot, Write, Written},
};

/// One place that holds instances. Each call has a deadline, and none is retried here.
pub trait Registry: Send + Sync {
    /// Calls to this do not overlap.
    fn read(&self, kind: ReadKind) -> BoxFuture<'_, Result<Snapshot, Problem>>;

    /// What the catalog holds of it. If `only` names an instance, the others may be left out. Calls to
    /// this do not overlap each other, but do overlap reads.
    fn read_catalog(&self, only: Option<ServiceId>) -> BoxFuture<'_, Result<CatalogView, Problem>>;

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
