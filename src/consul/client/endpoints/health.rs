//! The endpoints under `/v1/health`, which list the checks that the catalog holds.

use serde::{Deserialize, de::IgnoredAny};

use super::rows::{AgentService, CheckRow, CheckStatus};
use crate::consul::client::request::Get;

/// A check as the catalog lists it, with the name of its service.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct CatalogCheckRow {
    pub node: String,
    #[serde(rename = "CheckID")]
    pub id: String,
    /// Empty for a check of the node itself.
    #[serde(rename = "ServiceID", default)]
    pub service_id: String,
    #[serde(default)]
    pub service_name: String,
    pub status: CheckStatus,
    #[serde(default)]
    pub output: String,
    #[serde(default)]
    pub modify_index: u64,
}

/// Lists every check of every node, whatever its status. A filter makes the reply shorter, but the
/// server still goes through them all.
pub fn all_checks() -> Get<Vec<CatalogCheckRow>> {
    Get::new(&["health", "state", "any"])
}

/// Which check a row is, and when it last changed.
#[derive(Hash, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct CheckVersion {
    pub node: String,
    #[serde(rename = "CheckID")]
    pub id: String,
    /// Empty for a check of the node itself.
    #[serde(default)]
    pub service_name: String,
    pub modify_index: u64,
}

/// Makes the same request as [`all_checks`], and keeps only what shows a change.
pub fn all_check_versions() -> Get<Vec<CheckVersion>> {
    Get::new(&["health", "state", "any"])
}

/// Lists the checks of one node and of its services.
pub fn node_checks(node: &str) -> Get<Option<Vec<CheckRow>>> {
    Get::new(&["health", "node", node])
}

/// Makes the same request as [`node_checks`], and keeps only the number of rows. The reply's index
/// is that of all checks in the datacenter, even if there is no such node.
pub fn node_check_count(node: &str) -> Get<Option<Vec<IgnoredAny>>> {
    Get::new(&["health", "node", node])
}

/// A check's notes. [`CheckRow`] leaves them out, so that long lists take less memory.
#[derive(Deserialize)]
pub struct CheckNotes {
    #[serde(rename = "CheckID")]
    pub id: String,
    #[serde(rename = "Notes", default)]
    pub notes: String,
}

/// Makes the same request as [`node_checks`], and keeps only the notes.
pub fn node_check_notes(node: &str) -> Get<Option<Vec<CheckNotes>>> {
    Get::new(&["health", "node", node])
}

/// One instance of a service, with its node and the checks of both.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceEntry {
    pub node: EntryNode,
    pub service: AgentService,
    pub checks: Option<Vec<CheckRow>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct EntryNode {
    pub node: String,
    pub address: String,
}

/// Lists the instances of a service, whatever their health.
pub fn service(name: &str) -> Get<Vec<ServiceEntry>> {
    Get::new(&["health", "service", name])
}

/// One instance of a service, with only its checks and those of its node.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct InstanceChecks {
    pub node: EntryNode,
    pub service: InstanceId,
    pub checks: Option<Vec<CatalogCheckRow>>,
}

#[derive(Deserialize)]
pub struct InstanceId {
    #[serde(rename = "ID")]
    pub id: String,
}

/// Makes the same request as [`service`]. The reply's index is that of this service.
pub fn service_checks(name: &str) -> Get<Vec<InstanceChecks>> {
    Get::new(&["health", "service", name])
}
