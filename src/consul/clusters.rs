//! Holds every configured Consul cluster, and makes a registry for any address of one.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::join_all;

use super::{
    agent::Agent,
    catalog::{Catalog, NamedNode},
    client::{Credentials, Lanes},
    cluster::ConsulCluster,
    discovery::{Discovery, Jobs},
    rights::{self, Right},
    scan::CatalogScan,
    selector::TokenSelector,
    servers::Servers,
    tokens::{AuthMethods, Logins},
};
use crate::{
    kubernetes::TokenSecret,
    model::{
        problem::Problem,
        registry_key::{RegistryKey, RegistryKind, RegistryTemplate},
    },
    registry::Registry,
    telemetry::Metrics,
};

pub struct ConsulClusters {
    clusters: BTreeMap<String, Arc<ConsulCluster>>,
    lanes: Lanes,
}

impl ConsulClusters {
    /// Without a `token_secret`, nothing logs in. `files` bounds the connections to all clusters.
    pub fn new(
        clusters: impl IntoIterator<Item = (String, (Credentials, AuthMethods))>,
        token_secret: Option<TokenSecret>,
        files: usize,
    ) -> Self {
        let token_secret = token_secret.map(Arc::new);
        let cluster = |(name, (credentials, methods)): (String, (_, AuthMethods))| {
            let logs_in = methods.controller.is_some() || methods.workload.is_some();
            let token_secret = token_secret.clone().filter(|_| logs_in);
            let logins = token_secret.map(|token_secret| Logins::new(&name, methods, token_secret));
            (name, Arc::new(ConsulCluster::new(credentials, logins)))
        };
        Self { clusters: clusters.into_iter().map(cluster).collect(), lanes: Lanes::new(files) }
    }

    /// Makes the registry for an agent or a catalog, and sends no request yet. Gives nothing if the
    /// key's cluster is unknown.
    pub fn registry(&self, owner: &str, key: &RegistryKey) -> Option<Arc<dyn Registry>> {
        Some(match key.kind {
            RegistryKind::Catalog => Arc::new(Catalog::new(self.selector(key)?, owner)),
            RegistryKind::Agent => Arc::new(Agent::new(self.selector(key)?)),
            RegistryKind::Node => {
                Arc::new(NamedNode::new(self.servers_of(key)?, key.node.as_ref()?))
            }
            RegistryKind::Gate => return None,
        })
    }

    /// Gives nothing if the address's cluster is unknown.
    pub fn servers(&self, address: &RegistryTemplate) -> Option<Servers> {
        let cluster = self.clusters.get(&*address.cluster)?.clone();
        Some(Servers::new(address, false, self.lanes.open(), cluster))
    }

    fn servers_of(&self, key: &RegistryKey) -> Option<Servers> {
        let cluster = self.clusters.get(&*key.cluster)?.clone();
        Some(Servers::new(&key.servers(), key.is_former, self.lanes.open(), cluster))
    }

    /// Whether the controller's token has a right in the cluster of this key.
    pub async fn may(&self, key: &RegistryKey, right: Right<'_>) -> Result<bool, Problem> {
        let Some(servers) = self.servers_of(key) else { return Ok(false) };
        rights::may(&servers.way()?.0.as_controller().await?, right).await
    }

    /// Gives nothing if the address's cluster is unknown.
    pub fn discovery(
        &self,
        address: &RegistryTemplate,
        metrics: &Arc<Metrics>,
        jobs: Jobs,
    ) -> Option<Discovery> {
        let servers = [self.servers(address)?, self.servers(address)?];
        Some(Discovery::new(&address.cluster, servers, &self.lanes, metrics, jobs))
    }

    pub fn scan(&self, key: &RegistryKey) -> Option<CatalogScan> {
        self.selector(key).map(CatalogScan::new)
    }

    fn selector(&self, key: &RegistryKey) -> Option<TokenSelector> {
        let cluster = self.clusters.get(&*key.cluster)?.clone();
        let lane = if key.kind == RegistryKind::Agent {
            self.lanes.open_for_agent()
        } else {
            self.lanes.open()
        };
        Some(TokenSelector::new(key.clone(), lane.into(), cluster))
    }

    /// Call this before leading, because another leader may have changed the stored tokens.
    pub async fn begin_term(&self) {
        let logins = self.clusters.values().filter_map(|cluster| cluster.logins());
        join_all(logins.map(Logins::begin_term)).await;
    }

    /// Call this before the process ends. It logs out the tokens that no later leader could use.
    pub async fn close(&self) {
        let closings = self.clusters.iter().map(async |(name, cluster)| {
            if let Err(problem) = cluster.close(&self.lanes.open()).await {
                tracing::warn!(cluster = name, "cannot log out: {problem}");
            }
        });
        join_all(closings).await;
    }
}
