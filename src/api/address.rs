//! How an instance is advertised.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    selector::PodSelector,
    values::{Meta, Text},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum AddressMode {
    #[default]
    Pod,
    Host,
    NodePort,
    LoadBalancer,
}

impl AddressMode {
    /// Whether Kubernetes assigns the address to a Service.
    pub fn is_assigned(self) -> bool {
        matches!(self, Self::NodePort | Self::LoadBalancer)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum IpFamily {
    IPv4,
    IPv6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Weights {
    /// The weight of a passing instance.
    #[schemars(range(min = 1))]
    pub passing: u16,

    /// The weight of an instance with a warning.
    pub warning: u16,
}

impl Default for Weights {
    fn default() -> Self {
        Self { passing: 1, warning: 1 }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Canary {
    /// Selects the canaries among the registration's pods.
    pub selector: PodSelector,

    /// If set, replaces spec.tags for a canary. Each takes ${...}.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub tags: Option<Vec<Text<1024>>>,

    /// If set, replaces spec.meta for a canary. Each value takes ${...}.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<Meta>,
}

pub type TaggedAddresses = BTreeMap<String, Text<512>>;
