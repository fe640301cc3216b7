//! Holds what the reads and writes of one catalog share, and names our synthetic nodes.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Mutex, MutexGuard, PoisonError},
};

use arcstr::ArcStr;
use tokio::{sync::RwLock, time::Instant};

use super::{
    batch::{Job, NodeVersions},
    followed::Followed,
    gather::Gatherer,
    listing::Witness,
    lone_writes::LoneWrites,
};
use crate::{consul::selector::TokenSelector, model::instance::ServiceId};

pub struct Catalog {
    pub(super) selector: TokenSelector,
    pub(super) owner: String,
    /// How the name of each of our nodes begins. It is stored in Consul.
    pub(super) prefix: String,
    memory: Mutex<Memory>,
    /// Shared by registrations, and held alone to remove a node, which takes its services along.
    pub(super) nodes: RwLock<()>,
    pub(super) gatherer: Gatherer<Job>,
    pub(super) lone_writes: LoneWrites,
}

#[derive(Default)]
pub(super) struct Memory {
    /// The node of each service in the last full list. Nothing else says where an orphan is.
    pub homes: HashMap<ServiceId, ArcStr>,
    /// Nodes of an owner whose ID begins like ours, as `prod-eu` does for `prod`.
    pub foreign: BTreeSet<String>,
    /// Nodes that we have written to, and that may have nothing left.
    pub maybe_empty: BTreeSet<String>,
    /// Nodes that looked empty in the last full list. Only their names say whose they are.
    pub found_empty: BTreeSet<String>,
    /// The nodes that were there when they were last looked at.
    pub versions: NodeVersions,
    pub followed: Followed,
    /// Unset if the next poll must read every check.
    pub baseline: Option<Baseline>,
    /// A resync has found instances on other nodes than the polls took them to be on.
    pub has_other_homes: bool,
    /// When Consul's rate limit last refused the read of one service.
    pub refused_at: Option<Instant>,
}

/// What a poll compares with.
#[derive(Clone)]
pub(super) struct Baseline {
    /// The index of the datacenter's checks, up to which every change has been passed on.
    pub index: u64,
    pub witness: Option<Witness>,
    /// When every check was last read.
    pub scanned_at: Instant,
}

impl Memory {
    /// Whether an instance on this node is the one that its ID stands for here.
    pub fn is_at_home(&self, id: &ServiceId, node: &str) -> bool {
        self.homes.get(id).map_or_else(|| !self.foreign.contains(node), |home| **home == *node)
    }
}

pub fn node_prefix(owner: &str) -> String {
    format!("proconsul-{owner}-")
}

impl Catalog {
    pub fn new(selector: TokenSelector, owner: &str) -> Self {
        Self {
            selector,
            owner: owner.into(),
            prefix: node_prefix(owner),
            memory: Mutex::default(),
            nodes: RwLock::default(),
            gatherer: Gatherer::default(),
            lone_writes: LoneWrites::default(),
        }
    }

    pub(super) fn node_for(&self, kubernetes_node: &str) -> String {
        format!("{}{kubernetes_node}", self.prefix)
    }

    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
