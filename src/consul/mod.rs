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
mod catalog;
mod client;
mod lanes;
mod listing;
mod login;
mod rights;
mod scan;
mod selector;
mod tls;
mod token;
mod token_cache;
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
pub use rights::{ANY_SERVICE, Right};
pub use scan::{CatalogScan, Host};
pub use tls::TlsFiles;

use self::{
    access::Access,
    agent::Agent,
    catalog::Catalog,
    client::ConsulClient,
    lanes::{Lane, Lanes},
    login::Logins,
    selector::TokenSelector,
};
use crate::{
    kubernetes::TokenSecret,
    model::{
        problem::Problem,
        registry_key::{RegistryKey, RegistryKind},
    },
    registry::Registry,
};

pub struct ConsulClusters {
    datacenters: BTreeMap<String, Arc<ConsulCluster>>,
    lanes: Lanes,
}

/// What all the addresses of one cluster share.
struct ConsulCluster {
    access: Access,
    logins: Option<Logins>,
    /// The address that answered last.
    contact: Mutex<Option<RegistryKey>>,
    /// The last few agents that reached the servers, the latest first.
    in_touch: Mutex<Vec<RegistryKey>>,
}

impl ConsulClusters {
    /// With no keyring, there is no logging in. `files` bounds the connections to all clusters.
    pub fn new(
        clusters: impl IntoIterator<Item = (String, (Credentials, AuthMethods))>,
        token_secret: Option<TokenSecret>,
        files: usize,
    ) -> Self {
        let token_secret = token_secret.map(Arc::new);
        let datacenter = |(name, (credentials, methods)): (String, (_, AuthMethods))| {
            let logs_in = methods.controller.is_some() || methods.workload.is_some();
            let token_secret = token_secret.clone().filter(|_| logs_in);
            let logins = token_secret.map(|token_secret| Logins::new(&name, methods, token_secret));
            let access = Access::new(credentials);
            let (contact, in_touch) = (Mutex::default(), Mutex::default());
            (name, Arc::new(ConsulCluster { access, logins, contact, in_touch }))
        };
        Self {
            datacenters: clusters.into_iter().map(datacenter).collect(),
            lanes: Lanes::new(files),
        }
    }

    /// An agent or a catalog, which is not yet called. Nothing, for an unknown cluster.
    pub fn registry(&self, owner: &str, key: &RegistryKey) -> Option<Arc<dyn Registry>> {
        let selector = self.selector(key)?;
        Some(match key.backend {
            RegistryKind::Catalog => Arc::new(Catalog::new(selector, owner)),
            RegistryKind::Agent => Arc::new(Agent::new(selector)),
            RegistryKind::Gate => return None,
        })
    }

    pub fn scan(&self, address: &RegistryKey) -> Option<CatalogScan> {
        self.selector(address).map(CatalogScan)
    }

    fn selector(&self, address: &RegistryKey) -> Option<TokenSelector> {
        let datacenter = self.datacenters.get(&*address.cluster)?.clone();
        Some(TokenSelector::new(address.clone(), self.lanes.open(), datacenter))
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

impl ConsulCluster {
    /// Calls with the static token, if there is one.
    fn client<'a>(
        &self,
        address: &'a RegistryKey,
        lane: &'a Lane,
    ) -> Result<ConsulClient<'a>, Problem> {
        Ok(ConsulClient::new(address, lane, self.access.session()?))
    }

    async fn close(&self, lane: &Lane) -> Result<(), Problem> {
        let contact = self.contact.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match (&self.logins, &contact) {
            (Some(logins), Some(address)) => logins.close(&self.client(address, lane)?).await,
            _ => Ok(()),
        }
    }
}
