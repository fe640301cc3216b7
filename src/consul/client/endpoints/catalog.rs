//! The endpoints under `/v1/catalog`, which read and change what the servers hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{
    definitions::ServiceDefinition,
    rows::{AgentService, CheckStatus},
    values::Values,
};
use crate::consul::client::request::{Get, Put};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct NodeRow {
    /// An agent's node always has an ID. A node that [`register`] made has none.
    #[serde(rename = "ID", default)]
    pub id: String,
    pub node: String,
    #[serde(default)]
    pub address: String,
    pub meta: Option<BTreeMap<String, String>>,
    pub tagged_addresses: Option<BTreeMap<String, String>>,
    pub locality: Option<IgnoredAny>,
    #[serde(default)]
    pub modify_index: u64,
}

pub fn nodes() -> Get<Vec<NodeRow>> {
    Get::new(&["catalog", "nodes"])
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "S: From<AgentService>")]
pub struct NodeServices<S> {
    pub node: Option<NodeRow>,
    pub services: Option<Values<AgentService, S>>,
}

/// Gives a node and its services, and turns each service into an `S` as it is read. The reply is
/// empty if the node is missing, and also if the token may not read the node.
pub fn node<S: From<AgentService>>(name: &str) -> Get<Option<NodeServices<S>>> {
    Get::new(&["catalog", "node", name])
}

/// Gives the name of each service, with the tags of its instances.
pub fn services() -> Get<BTreeMap<String, Option<Vec<String>>>> {
    Get::new(&["catalog", "services"])
}

/// Reads the index of one service, which rises with any change to its instances, their checks or their
/// nodes' checks. It asks for a tag that no instance has, which is the least work for the server.
pub fn service_index(name: &str) -> Get<IgnoredAny> {
    Get::new(&["catalog", "service", name]).with_parameter("tag", "proconsul-index-only".into())
}

/// A node, and what to add to it or replace on it.
#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Registration<'a> {
    pub node: &'a str,
    pub address: &'a str,
    /// Leaves the node itself as it is, if it exists.
    pub skip_node_update: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_meta: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<CatalogService<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CatalogCheck<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<Vec<CatalogCheck<'a>>>,
}

#[derive(Serialize)]
pub struct CatalogService<'a> {
    #[serde(rename = "Service")]
    pub name: &'a str,
    #[serde(flatten)]
    pub definition: ServiceDefinition<'a>,
}

/// A check and its result. The catalog stores the result, and never runs the check.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct CatalogCheck<'a> {
    pub node: &'a str,
    #[serde(rename = "ServiceID")]
    pub service_id: String,
    #[serde(rename = "CheckID")]
    pub id: String,
    pub name: &'a str,
    #[serde(rename = "Type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<&'a str>,
    pub notes: &'a str,
    pub status: CheckStatus,
    pub output: &'a str,
}

pub fn register(registration: &Registration<'_>) -> Put {
    Put::new(&["catalog", "register"], registration)
}

#[derive(Default, Serialize)]
struct Deregistration<'a> {
    #[serde(rename = "Node")]
    node: &'a str,
    #[serde(rename = "ServiceID", skip_serializing_if = "Option::is_none")]
    service_id: Option<&'a str>,
    #[serde(rename = "CheckID", skip_serializing_if = "Option::is_none")]
    check_id: Option<&'a str>,
}

/// Removes a node with all of its services and checks.
pub fn deregister_node(node: &str) -> Put {
    deregister(&Deregistration { node, ..Deregistration::default() })
}

/// Removes a service and its checks. If `id` is empty, Consul removes the whole node.
pub fn deregister_service(node: &str, id: &str) -> Put {
    deregister(&Deregistration { node, service_id: Some(id), check_id: None })
}

/// Removes a check. If `id` is empty, Consul removes the whole node.
pub fn deregister_check(node: &str, id: &str) -> Put {
    deregister(&Deregistration { node, service_id: None, check_id: Some(id) })
}

fn deregister(deregistration: &Deregistration<'_>) -> Put {
    Put::new(&["catalog", "deregister"], deregistration)
}
