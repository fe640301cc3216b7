//! The endpoint `/v1/txn`, which carries out all of a list of operations, or none.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    catalog::{CatalogCheck, CatalogService, NodeRow},
    rows::AgentService,
};
use crate::consul::client::request::{Get, Post};

/// What old versions allow in one transaction. Newer ones allow 128.
pub const MOST_OPERATIONS: usize = 64;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Outcome {
    pub results: Option<Vec<Found>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Found {
    pub service: AgentService,
}

/// Reads one instance. Unlike a list, this tells two cases apart. An instance that does not exist is
/// "not found", and one that the token may not read gives a reply with no results.
pub fn service(node: &str, id: &str) -> Get<Outcome> {
    let read = json!([{"Service": {"Verb": "get", "Node": node, "Service": {"ID": id}}}]);
    Get::with_body(&["txn"], read).with_parameter("consistent", String::new())
}

pub struct Operation(Value);

impl Operation {
    /// Fails unless the node last changed at `index`. With 0, it fails unless the node is missing, and
    /// creates it. A node that has only its name and this address is left as it is.
    pub fn expect_node(node: &str, address: &str, index: u64) -> Self {
        let node = json!({"Node": node, "Address": address, "ModifyIndex": index});
        Self(json!({"Node": {"Verb": "cas", "Node": node}}))
    }

    /// Consul 1.7.3 drops the service's kind, its proxy, its Connect settings and its tagged addresses.
    /// If it finds the service invalid, it skips this operation and reports no error.
    pub fn set_service(node: &str, service: &CatalogService<'_>) -> Self {
        Self(json!({"Service": {"Verb": "set", "Node": node, "Service": service}}))
    }

    /// With an `index`, it fails unless the check last changed then. The token's right is judged by
    /// the name of the service.
    pub fn set_check(check: &CatalogCheck<'_>, service: &str, index: Option<u64>) -> Self {
        let verb = if index.is_some() { "cas" } else { "set" };
        let mut operation = json!({"Check": {"Verb": verb, "Check": check}});
        let check = &mut operation["Check"]["Check"];
        check["ServiceName"] = service.into();
        check["ModifyIndex"] = index.unwrap_or(0).into();
        Self(operation)
    }
}

/// What the operations read or left behind, without what the token may not read.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Results {
    pub results: Option<Vec<Touched>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Touched {
    pub node: Option<NodeRow>,
    pub service: Option<StoredService>,
    pub check: Option<StoredCheck>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct StoredService {
    #[serde(rename = "ID")]
    pub id: String,
    pub meta: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct StoredCheck {
    #[serde(rename = "CheckID")]
    pub id: String,
    #[serde(default)]
    pub notes: String,
    #[serde(default)]
    pub service_name: String,
    pub modify_index: u64,
}

/// Reads checks, each given by its node and its ID. If any is missing, the reply is "not found".
pub fn checks<'a>(checks: impl Iterator<Item = (&'a str, String)>) -> Get<Results> {
    let read =
        |(node, id)| json!({"Check": {"Verb": "get", "Check": {"Node": node, "CheckID": id}}});
    Get::with_body(&["txn"], checks.map(read).collect()).of_leader()
}

pub fn apply(operations: impl IntoIterator<Item = Operation>) -> Post<Results> {
    Post::as_put(&["txn"], operations.into_iter().map(|operation| operation.0).collect())
}
