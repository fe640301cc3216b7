//! Consul, through its agents or through its catalog.
//!
//! ```text
//! Clusters ─▶ Datacenter (one for each cluster) ─┬─▶ Access: the static token and TLS
//!                 ▲                              └─▶ Logins ─▶ Vault: tokens from auth methods
//! Agent ───┬─▶ Caller: which token a call takes ─▶ Calls: HTTP with one token
//! Catalog ─┘
//! ```

mod access;
mod agent;
mod caller;
mod catalog;
mod client;
mod lanes;
mod listing;
mod login;
mod overview;
mod rights;
mod tls;
mod token;
mod vault;
mod wire;

#[cfg(test)]
mod integration;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

pub use access::{Credentials, TokenSource};
pub use catalog::node_prefix;
use futures::future::join_all;
pub use login::AuthMethods;
pub use overview::{Host, Overview};
pub use rights::{ANY_SERVICE, Right};
pub use tls::TlsFiles;

use self::{
    access::Access,
    agent::Agent,
    caller::Caller,
    catalog::Catalog,
    client::Calls,
    lanes::{Lane, Lanes},
    login::Logins,
};
use crate::{
    cluster::Keyring,
    model::{address::Address, problem::Problem},
};

pub struct Clusters {
    datacenters: BTreeMap<String, Arc<Datacenter>>,
    lanes: Lanes,
}

/// What all the addresses of one cluster share.
struct Datacenter {
    access: Access,
    logins: Option<Logins>,
    /// The address that answered last.
    contact: Mutex<Option<Address>>,
    /// The last few agents that reached the servers, the latest first.
    in_touch: Mutex<Vec<Address>>,
}

impl Clusters {
    /// With no keyring, there is no logging in. `files` bounds the connections to all clusters.
    pub fn new(
        clusters: impl IntoIterator<Item = (String, (Credentials, AuthMethods))>,
        keyring: Option<Keyring>,
        files: usize,
    ) -> Self {
        let keyring = keyring.map(Arc::new);
        let datacenter = |(name, (credentials, methods)): (String, (_, AuthMethods))| {
            let logs_in = methods.controller.is_some() || methods.workload.is_some();
            let keyring = keyring.clone().filter(|_| logs_in);
            let logins = keyring.map(|keyring| Logins::new(&name, methods, keyring));
            let access = Access::new(credentials);
            let (contact, in_touch) = (Mutex::default(), Mutex::default());
            (name, Arc::new(Datacenter { access, logins, contact, in_touch }))
        };
        Self {
            datacenters: clusters.into_iter().map(datacenter).collect(),
            lanes: Lanes::new(files),
        }
    }

    pub(super) fn agent(&self, address: &Address) -> Option<Agent> {
        self.caller(address).map(Agent::new)
    }

    pub(super) fn catalog(&self, address: &Address, owner: &str) -> Option<Catalog> {
        self.caller(address).map(|caller| Catalog::new(caller, owner))
    }

    pub fn overview(&self, address: &Address) -> Option<Overview> {
        self.caller(address).map(Overview)
    }

    fn caller(&self, address: &Address) -> Option<Caller> {
        let datacenter = self.datacenters.get(&*address.cluster)?.clone();
        Some(Caller::new(address.clone(), self.lanes.open(), datacenter))
    }

    /// This process is about to lead, and another may have since it last did.
    pub async fn begin_term(&self) {
        let logins = self.datacenters.values().filter_map(|datacenter| datacenter.logins.as_ref());
        join_all(logins.map(Logins::begin_term)).await;
    }

    /// This process is about to end.
    pub async fn close(&self) {
        let closings = self.datacenters.iter().map(async |(cluster, datacenter)| {
            if let Err(problem) = datacenter.close(&self.lanes.open()).await {
                tracing::warn!(cluster, "cannot log out: {problem}");
            }
        });
        join_all(closings).await;
    }
}

impl Datacenter {
    /// Calls with the static token, if there is one.
    fn calls<'a>(&self, address: &'a Address, lane: &'a Lane) -> Result<Calls<'a>, Problem> {
        Ok(Calls::new(address, lane, self.access.session()?))
    }

    async fn close(&self, lane: &Lane) -> Result<(), Problem> {
        let contact = self.contact.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match (&self.logins, &contact) {
            (Some(logins), Some(address)) => logins.close(&self.calls(address, lane)?).await,
            _ => Ok(()),
        }
    }
}
