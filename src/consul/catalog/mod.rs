//! Consul's catalog as a registry, for clusters with no agents.
//!
//! Instances sit on synthetic nodes, one for each Kubernetes node and owner. The catalog only
//! stores: nothing in it probes, expires or follows an alias.

mod nodes;
mod pace;
mod reads;
mod writes;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::{FutureExt, future::BoxFuture};
use tokio::sync::RwLock;

use super::selector::TokenSelector;
use crate::{
    model::{
        instance::ServiceId,
        origin::Origin,
        problem::Problem,
        registry::{CatalogView, InUse, ReadKind, Snapshot, Write, Written},
    },
    registry::Registry,
};

pub struct Catalog {
    selector: TokenSelector,
    owner: String,
    /// How the name of each of our nodes begins. It is stored in Consul.
    prefix: String,
    memory: Mutex<Memory>,
    /// Shared by registrations, and held alone to remove a node, which takes its services along.
    nodes: RwLock<()>,
}

#[derive(Default)]
struct Memory {
    /// The node of each service in the last full list. Nothing else says where an orphan is.
    homes: HashMap<ServiceId, Arc<str>>,
    /// Nodes of an owner whose ID begins like ours, as `prod-eu` does for `prod`.
    foreign: BTreeSet<String>,
    /// Nodes that we have written to, and that may have nothing left.
    maybe_empty: BTreeSet<String>,
    /// Nodes that looked empty in the last full list. Only their names say whose they are.
    found_empty: BTreeSet<String>,
}

impl Registry for Catalog {
    fn read(&self, depth: ReadKind) -> BoxFuture<'_, Result<Snapshot, Problem>> {
        self.selector
            .attempt(None, move |client| async move { self.snapshot(&client, depth).await })
            .boxed()
    }

    fn read_catalog(&self) -> BoxFuture<'_, Result<CatalogView, Problem>> {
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
            let place = writes::Place { catalog: self, node: &node, id, origin };
            match &write {
                Write::Register(service_write) => place.register(service_write).await,
                Write::Deregister | Write::Unpublish => place.deregister().await,
                Write::UpdateCheck { name, result } => place.update_check(name, result).await,
                Write::RemoveCheck { id } => place.remove_check(id).await,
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

pub fn node_prefix(owner: &str) -> String {
    format!("proconsul-{owner}-")
}

impl Catalog {
    pub(super) fn new(selector: TokenSelector, owner: &str) -> Self {
        Self {
            selector,
            owner: owner.into(),
            prefix: node_prefix(owner),
            memory: Mutex::default(),
            nodes: RwLock::default(),
        }
    }

    fn node_for(&self, kubernetes_node: &str) -> String {
        format!("{}{kubernetes_node}", self.prefix)
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
