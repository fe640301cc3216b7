//! The endpoint `/v1/txn`, of which only reads are used.

use serde::Deserialize;
use serde_json::json;

use super::rows::AgentService;
use crate::consul::client::request::Get;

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
