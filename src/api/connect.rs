//! Consul's service mesh.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    check::{Check, NO_CHECK_HAS_TAGS},
    schema::{any_object, field_rule, keyed_by, rule},
    values::{Meta, Port, Text},
};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "self.native != has(self.sidecarService)",
    "set either native: true or sidecarService",
))]
pub struct Connect {
    /// The application speaks the mesh's protocol itself.
    #[serde(default)]
    pub native: bool,

    /// Registers a proxy that runs as a container of the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sidecar_service: Option<Sidecar>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(transform = field_rule(
    ".checks",
    NO_CHECK_HAS_TAGS,
    "a sidecar's check cannot have tags; move that check to spec.checks",
))]
#[schemars(transform = field_rule(
    ".checks",
    "!has(self.checks) || self.checks.all(c, c.target == 'Pod')",
    "a sidecar's check cannot have target: Advertised; remove target",
))]
pub struct Sidecar {
    /// The container port of the proxy's public listener, by number or by name.
    pub port: Port,

    /// The container that the proxy lives in. Defaults to spec.container.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub container: Option<String>,

    /// The sidecar's tags. Each takes ${...}. Defaults to the service's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub tags: Option<Vec<Text<1024>>>,

    /// The sidecar's metadata. Each value takes ${...}. Defaults to the service's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<Meta>,

    /// Leaves out the check sidecar-listening.
    #[serde(default, rename = "disableDefaultTCPCheck")]
    pub disable_default_tcp_check: bool,

    /// Checks in place of sidecar-listening. Their port and container default to the sidecar's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), transform = keyed_by("name"))]
    pub checks: Vec<Check>,

    /// What the proxy is told to do.
    #[serde(default)]
    pub proxy: Proxy,
}

impl Sidecar {
    pub fn has_default_check(&self) -> bool {
        !self.disable_default_tcp_check && self.checks.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    /// Where the proxy reaches the application. Defaults to 127.0.0.1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub local_service_address: Option<String>,

    /// The application's port, by number or by name. Defaults to spec.port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_service_port: Option<Port>,

    /// Free-form settings, which Consul passes on to the proxy.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub config: Map<String, Value>,

    /// Services that the application reaches through the proxy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub upstreams: Vec<Upstream>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Upstream {
    /// The name of the service to reach. Takes ${...}.
    #[schemars(length(min = 1))]
    pub destination_name: Text<256>,

    /// The port on which the proxy offers it to the application.
    #[schemars(range(min = 1))]
    pub local_bind_port: u16,

    /// The address on which it does so. Defaults to the loopback address.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub local_bind_address: Option<String>,

    /// The service's datacenter. Defaults to the agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub datacenter: Option<String>,
}
