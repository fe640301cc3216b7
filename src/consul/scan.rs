//! Searches the whole catalog of a cluster for our instances.
//!
//! `purge` uses this to find agents that no configuration names any more, and to prove that nothing
//! is left.

use super::{
    catalog::remove_if_provably_empty,
    client::endpoints::{
        catalog,
        health::{self, ServiceEntry},
        rows::{AGENT_CHECK, CheckRow, CheckStatus},
    },
    rights::{self, Right},
    selector::TokenSelector,
};
use crate::model::{
    instance::{Service, ServiceId},
    origin::Origin,
    problem::Problem,
    settings::Settings,
};

pub struct CatalogScan(TokenSelector);

/// One of our instances.
pub struct CatalogEntry {
    pub id: ServiceId,
    pub origin: Origin,
    pub node: String,
    pub host: Host,
}

#[derive(PartialEq, Eq)]
pub enum Host {
    /// An agent at this IP or name, which would put back what others take from its node.
    Agent(String),
    /// An agent that has failed, or none at all.
    Nobody,
}

impl CatalogScan {
    pub(super) fn new(selector: TokenSelector) -> Self {
        Self(selector)
    }

    pub async fn entries(&self, settings: &Settings) -> Result<Vec<CatalogEntry>, Problem> {
        let client = self.0.as_controller().await?;
        let names = client.get(&catalog::services().of_leader()).await?.content;
        let mut entries = Vec::new();
        for name in names.keys() {
            let rows = client.get(&health::service(name).of_leader()).await?.content;
            for ServiceEntry { node, service, checks } in rows {
                let service = Service::from(service);
                let Some(origin) = settings.origin_if_ours(&service) else { continue };
                let is_alive =
                    |c: &CheckRow| c.id == AGENT_CHECK && c.status == CheckStatus::Passing;
                let has_agent = checks.iter().flatten().any(is_alive);
                let host = if has_agent { Host::Agent(node.address) } else { Host::Nobody };
                entries.push(CatalogEntry { id: service.id, origin, node: node.node, host });
            }
        }
        Ok(entries)
    }

    pub async fn remove(
        &self,
        CatalogEntry { id, node, .. }: &CatalogEntry,
    ) -> Result<(), Problem> {
        let client = self.0.as_controller().await?;
        client.put(&catalog::deregister_service(node, &id.to_string())).await?;
        Ok(())
    }

    pub async fn remove_node_if_empty(&self, node: &str) -> Result<(), Problem> {
        remove_if_provably_empty(&self.0.as_controller().await?, node).await
    }

    pub async fn may(&self, right: Right<'_>) -> Result<bool, Problem> {
        rights::may(&self.0.as_controller().await?, right).await
    }

    pub async fn has_token(&self) -> Result<bool, Problem> {
        Ok(self.0.as_controller().await?.token().is_some())
    }

    pub async fn log_out_all(&self) -> Result<(), Problem> {
        self.0.forget_tokens().await
    }
}
