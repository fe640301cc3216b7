//! Uses one Consul agent as a registry. The agent runs the network checks, and passes its services
//! on to the catalog.

mod changes;
mod fingerprint;
mod identity;
mod published;
mod reads;
mod requests;
mod state;
mod writes;

use futures::{FutureExt, future::BoxFuture};

pub use self::state::Agent;
use crate::{
    model::{
        instance::ServiceId,
        origin::Origin,
        problem::Problem,
        registry::{CatalogView, InUse, ReadKind, Snapshot, Write, Written},
    },
    registry::Registry,
};

impl Registry for Agent {
    fn read(&self, kind: ReadKind) -> BoxFuture<'_, Result<Snapshot, Problem>> {
        async move {
            let kind = &kind;
            let read = move |client| async move { self.snapshot(&client, kind).await };
            self.selector.attempt(None, read).await
        }
        .boxed()
    }

    fn read_catalog(&self, only: Option<ServiceId>) -> BoxFuture<'_, Result<CatalogView, Problem>> {
        async move { self.published(only.as_ref()).await }.boxed()
    }

    fn write<'a>(
        &'a self,
        id: &'a ServiceId,
        origin: &'a Origin,
        write: Write,
    ) -> BoxFuture<'a, Result<Written, Problem>> {
        async move {
            match write {
                Write::Deregister => return self.deregister(id, origin).await,
                Write::Unpublish => return self.unpublish(id).await,
                _ => {}
            }
            let write = &write;
            let change = |client| async move { self.change(&client, id, write).await };
            self.selector.attempt(Some(origin), change).await
        }
        .boxed()
    }

    fn retain_tokens<'a>(&'a self, in_use: &'a InUse) -> BoxFuture<'a, Result<(), Problem>> {
        self.selector.retain_tokens(in_use).boxed()
    }
}
