//! The JSON that lists a service or a check in a reply.
//!
//! Consul's versions differ in which fields they omit and which they set to null. A list also holds
//! what others have registered, so the types here are wide enough for any value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The ID of the check that the servers keep for each real agent.
pub const AGENT_CHECK: &str = "serfHealth";
/// The ID of the check that puts a node in maintenance mode.
pub const NODE_MAINTENANCE: &str = "_node_maintenance";
/// The start of the ID of a check that puts a service in maintenance mode.
pub const SERVICE_MAINTENANCE: &str = "_service_maintenance:";
/// The kind of a service that is a sidecar proxy.
pub const CONNECT_PROXY: &str = "connect-proxy";

/// A service as both an agent and the catalog list it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AgentService {
    #[serde(rename = "ID")]
    pub id: String,
    pub service: String,
    #[serde(default)]
    pub address: String,
    #[serde(default)]
    pub port: i64,
    pub ports: Option<Vec<AgentPort>>,
    pub tags: Option<Vec<String>>,
    pub meta: Option<BTreeMap<String, String>>,
    pub tagged_addresses: Option<BTreeMap<String, AgentAddress>>,
    pub weights: Option<AgentWeights>,
    #[serde(default)]
    pub enable_tag_override: bool,
    pub kind: Option<String>,
    pub proxy: Option<AgentProxy>,
    pub connect: Option<AgentConnect>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AgentPort {
    pub name: String,
    pub port: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AgentAddress {
    pub address: String,
    pub port: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AgentWeights {
    pub passing: i64,
    pub warning: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AgentConnect {
    pub native: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AgentProxy {
    pub destination_service_name: String,
    #[serde(rename = "DestinationServiceID")]
    pub destination_service_id: String,
    pub local_service_address: String,
    pub local_service_port: i64,
    /// This stays text, because it may be nested more deeply than the parser allows.
    pub config: Option<Box<RawValue>>,
    pub upstreams: Option<Vec<AgentUpstream>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AgentUpstream {
    pub destination_name: String,
    pub datacenter: String,
    pub local_bind_address: String,
    pub local_bind_port: i64,
}

/// A check as both an agent and the catalog list it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct CheckRow {
    #[serde(default)]
    pub node: String,
    #[serde(rename = "CheckID")]
    pub id: String,
    #[serde(rename = "ServiceID", default)]
    pub service_id: String,
    pub status: CheckStatus,
    #[serde(default)]
    pub output: String,
    #[serde(rename = "Type", default)]
    pub kind: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Passing,
    Warning,
    /// Any status that is unknown here is read as critical.
    #[serde(other)]
    Critical,
}
