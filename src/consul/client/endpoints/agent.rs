//! The endpoints under `/v1/agent`, which read and change what one agent holds.

use serde::{Deserialize, Serialize};

use super::{
    definitions::{CheckDefinition, Empty, ServiceDefinition},
    rows::{AgentService, CheckRow, CheckStatus},
    values::Values,
};
use crate::consul::client::request::{Get, Put};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AgentSelf {
    pub config: AgentConfig,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AgentConfig {
    pub node_name: String,
    /// Agents of two clusters may well share a name.
    #[serde(rename = "NodeID", default)]
    pub node_id: String,
}

/// Describes the agent itself. The token needs `agent:read`.
pub fn describe() -> Get<AgentSelf> {
    Get::new(&["agent", "self"])
}

/// Lists the agent's services, and turns each into an `S` as it is read.
pub fn services<S: From<AgentService>>() -> Get<Values<AgentService, S>> {
    Get::new(&["agent", "services"])
}

pub fn service(id: &str) -> Get<AgentService> {
    Get::new(&["agent", "service", id])
}

pub fn checks() -> Get<Values<CheckRow>> {
    Get::new(&["agent", "checks"])
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceRegistration<'a> {
    pub name: &'a str,
    #[serde(flatten)]
    pub definition: ServiceDefinition<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckDefinition<'a>>,
}

/// Adds or replaces a service. The agent keeps the service's checks that are left out. The
/// parameter `replace-existing-checks` would drop them, but it would also end maintenance mode.
pub fn register_service(registration: &ServiceRegistration<'_>) -> Put {
    Put::new(&["agent", "service", "register"], registration)
}

pub fn deregister_service(id: &str) -> Put {
    Put::new(&["agent", "service", "deregister", id], &Empty {})
}

/// A TTL check to add to a service that the agent already has.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct CheckRegistration<'a> {
    #[serde(rename = "ID")]
    pub id: &'a str,
    pub name: &'a str,
    #[serde(rename = "ServiceID")]
    pub service_id: &'a str,
    /// A duration in Go's notation.
    #[serde(rename = "TTL")]
    pub ttl: &'a str,
    pub status: CheckStatus,
}

pub fn register_check(registration: &CheckRegistration<'_>) -> Put {
    Put::new(&["agent", "check", "register"], registration)
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct CheckUpdate<'a> {
    status: CheckStatus,
    output: &'a str,
}

/// Gives a TTL check a new result, which also starts its TTL again.
pub fn update_check(id: &str, status: CheckStatus, output: &str) -> Put {
    Put::new(&["agent", "check", "update", id], &CheckUpdate { status, output })
}

pub fn deregister_check(id: &str) -> Put {
    Put::new(&["agent", "check", "deregister", id], &Empty {})
}
