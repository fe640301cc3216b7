//! Reads a node from the API server's JSON, and keeps only the fields that proconsul uses.

use k8s_openapi::{api::core::v1 as k8s, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;

use super::stored::{Condition, metadata};
use crate::model::pod::Node;

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = k8s::Node)]
#[serde(default)]
pub struct ApiNode {
    #[serde(deserialize_with = "metadata")]
    metadata: ObjectMeta,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    addresses: Vec<k8s::NodeAddress>,
    conditions: Vec<Condition>,
}

impl From<ApiNode> for Node {
    fn from(ApiNode { metadata, status }: ApiNode) -> Self {
        let of_kind = |kind| {
            let addresses = status.addresses.iter().filter(move |address| address.type_ == kind);
            addresses.filter_map(|address| address.address.parse().ok())
        };
        Self {
            name: metadata.name.unwrap_or_default(),
            ips: of_kind("InternalIP").chain(of_kind("ExternalIP")).collect(),
            internal_ip: of_kind("InternalIP").next(),
            external_ip: of_kind("ExternalIP").next(),
            labels: metadata.labels.unwrap_or_default(),
            ready: status.conditions.iter().any(|c| c.kind == "Ready" && c.status == "True"),
        }
    }
}
