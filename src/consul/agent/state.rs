//! Holds what the reads and writes of one agent share.

use std::{
    net::SocketAddr,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{changes::Listed, identity::Identity};
use crate::consul::selector::TokenSelector;

pub struct Agent {
    pub(super) selector: TokenSelector,
    memory: Mutex<Memory>,
}

/// What the last reads found.
#[derive(Default)]
pub(super) struct Memory {
    pub identity: Identity,
    /// The agent's name in the catalog. Without `agent:read`, only its checks give the name.
    pub node: Option<String>,
    /// The last read of the catalog through this agent failed.
    pub is_cut_off: bool,
    /// Our end of the connection that the last poll took.
    pub connection: Option<SocketAddr>,
    /// The list of checks that the last poll gave.
    pub checks: Option<Listed>,
    /// The fingerprint of the controller's token, and the number of tokens lost. When either
    /// changes, the services are listed again to see which token registered each.
    pub tokens: (String, u64),
}

impl Agent {
    pub fn new(selector: TokenSelector) -> Self {
        Self { selector, memory: Mutex::default() }
    }

    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
