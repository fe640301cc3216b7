//! A whole cluster, as its catalog shows it. `purge` finds by this the agents that nobody can name
//! any more, and proves by it that nothing is left.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    listing::{AGENT_CHECK, AgentService, CheckRow},
    rights::{self, Right},
    selector::TokenSelector,
};
use crate::model::{
    health::Status,
    instance::{Service, ServiceId},
    origin::Origin,
    problem::Problem,
    settings::Settings,
};

pub struct CatalogScan(pub(super) TokenSelector);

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

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Row {
    node: Node,
    service: AgentService,
    checks: Option<Vec<CheckRow>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Node {
    node: String,
    address: String,
}

impl CatalogScan {
    pub async fn entries(&self, settings: &Settings) -> Result<Vec<CatalogEntry>, Problem> {
        let client = self.0.as_controller().await?;
        let names: BTreeMap<String, Value> = client.query(&["catalog", "services"], None).await?;
        let mut entries = Vec::new();
        for name in names.keys() {
            let rows: Vec<Row> = client.query(&["health", "service", name], None).await?;
            for Row { node, service, checks } in rows {
                let service = Service::from(service);
                let Some(origin) = settings.origin_if_ours(&service) else { continue };
                let is_alive = |c: &CheckRow| c.id == AGENT_CHECK && c.status == Status::Passing;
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
        client
            .put(&["catalog", "deregister"], &json!({"Node": node, "ServiceID": id}))
            .await
            .map(drop)
    }

    pub async fn may(&self, right: Right<'_>) -> Result<bool, Problem> {
        rights::may(&self.0.as_controller().await?, right).await
    }

    pub async fn has_token(&self) -> Result<bool, Problem> {
        Ok(self.0.as_controller().await?.token.is_some())
    }

    pub async fn log_out_all(&self) -> Result<(), Problem> {
        self.0.forget_tokens().await
    }
}
