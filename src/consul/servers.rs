//! A way to the servers of one cluster, for work that belongs to no node.
//!
//! A fixed address is used as it is. If the address depends on the node, any agent will do, so one is
//! chosen among those that have lately reached the servers.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{sleep, timeout};

use super::{client::Lane, cluster::ConsulCluster, selector::TokenSelector};
use crate::model::{
    problem::{Problem, Reason},
    registry_key::{RegistryKey, RegistryTemplate},
};

/// How long the first agent may take to reach the servers.
const FIRST_ANSWER: Duration = Duration::from_secs(5);

pub struct Servers {
    fixed: Option<RegistryKey>,
    chosen: Mutex<Option<RegistryKey>>,
    lane: Arc<Lane>,
    cluster: Arc<ConsulCluster>,
}

impl Servers {
    pub(super) fn new(
        address: &RegistryTemplate,
        is_former: bool,
        lane: Lane,
        cluster: Arc<ConsulCluster>,
    ) -> Self {
        let fixed = address.fixed().map(|key| RegistryKey { is_former, ..key });
        Self { fixed, chosen: Mutex::default(), lane: lane.into(), cluster }
    }

    /// Runs `call` through the present way. An agent that fails it is not used for the next call.
    pub(super) async fn ask<T>(
        &self,
        call: impl AsyncFnOnce(&TokenSelector) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let (selector, way) = self.way()?;
        way.note(call(&selector).await)
    }

    /// The same in two steps, for a call whose future must be `Send`.
    pub(super) fn way(&self) -> Result<(TokenSelector, Way<'_>), Problem> {
        let key = self.key()?;
        let selector = TokenSelector::new(key.clone(), self.lane.clone(), self.cluster.clone());
        Ok((selector, Way { servers: self, key }))
    }

    /// In a new term, no agent has answered yet. That moment should not look like an outage.
    pub(super) async fn await_an_agent(&self) {
        let found = async {
            while self.key().is_err() {
                sleep(FIRST_ANSWER / 100).await;
            }
        };
        timeout(FIRST_ANSWER, found).await.ok();
    }

    fn key(&self) -> Result<RegistryKey, Problem> {
        let mut chosen = self.chosen();
        if chosen.is_none() {
            *chosen = self.fixed.clone().or_else(|| self.cluster.agent_in_touch());
        }
        let none = || Reason::ConsulUnreachable.because("no agent has reached the servers yet");
        chosen.clone().ok_or_else(none)
    }

    fn chosen(&self) -> MutexGuard<'_, Option<RegistryKey>> {
        self.chosen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The address that one call has taken.
pub struct Way<'a> {
    servers: &'a Servers,
    key: RegistryKey,
}

impl Way<'_> {
    /// Passes the call's outcome on, and chooses another agent if this one has failed.
    pub fn note<T>(self, outcome: Result<T, Problem>) -> Result<T, Problem> {
        let Self { servers, key } = self;
        let is_lost =
            |it: &Problem| matches!(it.reason, Reason::ConsulUnreachable | Reason::ConsulError);
        if servers.fixed.is_none()
            && outcome.as_ref().is_err_and(is_lost)
            && let Some(other) = servers.cluster.peer_of(&key)
        {
            servers.cluster.note_in_touch(&key, false);
            servers.chosen().replace(other);
        }
        outcome
    }
}
