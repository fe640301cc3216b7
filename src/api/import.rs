//! `ConsulService`: a Kubernetes Service whose endpoints are the instances of a service in Consul.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    names::DEFAULT_CLUSTER,
    schema::{keyed_by, rule},
};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "proconsul.dev",
    version = "v1alpha1",
    kind = "ConsulService",
    shortname = "consulsvc",
    category = "proconsul",
    namespaced,
    status = "ConsulServiceStatus",
    doc = "Keeps a Service of the same name in step with the healthy instances of a service in Consul.",
    validation = Rule::new(
        "self.metadata.name.matches('^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$')"
    ).message("metadata.name also names the Service, so it must be at most 63 lower-case letters, digits and -, and begin with a letter; put Consul's name in spec.name"),
    printcolumn(name = "Service", type_ = "string", json_path = ".status.service"),
    printcolumn(name = "Port", type_ = "integer", json_path = ".spec.port"),
    printcolumn(name = "Instances", type_ = "integer", json_path = ".status.instances"),
    printcolumn(name = "Endpoints", type_ = "integer", json_path = ".status.ready"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "Which instances to import, and the Service that leads to them.")]
pub struct ConsulServiceSpec {
    /// The service's name in Consul. Defaults to metadata.name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255))]
    #[schemars(transform = rule(
        "self.matches('^[A-Za-z0-9_][A-Za-z0-9_.:-]*$')",
        "must be the name of a service in Consul: letters, digits and _, with any -, . and : after the first",
    ))]
    pub name: Option<String>,

    /// Only instances that have all of these tags are imported. As in Consul's DNS, case is ignored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 255)))]
    pub tags: Vec<String>,

    /// The Service's port. Each endpoint keeps the port of its instance, and gets this one if the
    /// instance has none.
    #[schemars(range(min = 1, max = 65535))]
    pub port: u16,

    /// The protocol of the port: TCP, UDP or SCTP.
    #[serde(default)]
    pub protocol: Protocol,

    /// Gives the Service no cluster IP, so that its name resolves to the instances' own addresses.
    /// A change replaces the Service.
    #[serde(default)]
    pub headless: bool,

    /// Sends no traffic to instances with a warning. Critical instances never get any.
    #[serde(default)]
    pub only_passing: bool,

    /// The Consul cluster to ask, by its name in the controller's configuration.
    #[serde(default = "default_cluster")]
    #[schemars(length(min = 1, max = 63))]
    pub cluster: String,

    /// The datacenter to ask. Defaults to the cluster's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    #[schemars(transform = rule(
        "self.matches('^[a-z0-9_-]+$')",
        "must be the name of a datacenter: lower-case letters, digits, - and _",
    ))]
    pub datacenter: Option<String>,
}

fn default_cluster() -> String {
    DEFAULT_CLUSTER.into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

/// What the Service leads to, and what stands in the way.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ConsulServiceStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,

    /// The service's name in Consul.
    pub service: String,

    /// Instances in Consul that have the tags, whatever their health.
    pub instances: usize,

    /// Endpoints that get traffic.
    pub ready: usize,

    /// Up to ten instances that cannot be endpoints.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<InstanceProblem>,

    /// Ready is true while the endpoints follow Consul. It does not say that any is healthy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct InstanceProblem {
    /// The instance's node and ID in Consul, as node/ID.
    pub instance: String,

    /// The kind of problem, as one word.
    pub reason: String,

    /// The cause.
    pub message: String,
}
