//! `ServiceRegistration`: one Consul service, with an instance for each selected pod.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::{
    address::{AddressMode, Canary, IpFamily, TaggedAddresses, Weights},
    check::{Check, NO_CHECK_HAS_TAGS},
    connect::{Connect, Sidecar},
    gate::ReadinessGate,
    names::DEFAULT_CLUSTER,
    schema::{field_rule, keyed_by, later_rule, rule},
    selector::PodSelector,
    service_ref::{ServiceRef, assigned_address_rules},
    status::ServiceRegistrationStatus,
    values::{Meta, Port, Text},
};

#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "proconsul.dev",
    version = "v1alpha1",
    kind = "ServiceRegistration",
    shortname = "svcreg",
    category = "proconsul",
    namespaced,
    status = "ServiceRegistrationStatus",
    doc = "Registers each selected pod in Consul as an instance of one service, with its checks.",
    validation = Rule::new(
        "has(self.spec.name) || size(self.metadata.name) <= 63"
    ).message("metadata.name is over 63 characters, so it cannot name the service; set spec.name"),
    printcolumn(name = "Service", type_ = "string", json_path = ".status.service"),
    printcolumn(name = "Pods", type_ = "integer", json_path = ".status.matchedPods"),
    printcolumn(name = "Registered", type_ = "integer", json_path = ".status.registered"),
    printcolumn(name = "Passing", type_ = "integer", json_path = ".status.passing"),
    printcolumn(name = "Warning", type_ = "integer", json_path = ".status.warning"),
    printcolumn(name = "Critical", type_ = "integer", json_path = ".status.critical"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Problem", type_ = "string", json_path = r#".status.conditions[?(@.type=="Degraded")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "The service and its checks.")]
#[schemars(transform = field_rule(
    ".selector",
    "has(self.selector) != has(self.serviceRef)",
    "set exactly one of selector and serviceRef",
))]
#[schemars(transform = field_rule(
    ".port",
    "has(self.port) || has(self.serviceRef) || !has(self.checks) || self.checks.all(c, has(c.script) || \
     has(c.http) && has(c.http.port) || has(c.tcp) && has(c.tcp.port) || \
     has(c.grpc) && has(c.grpc.port))",
    "a check has no port to probe; set spec.port, or a port in each http, tcp and grpc check",
))]
#[schemars(transform = field_rule(
    ".address",
    "!has(self.address) || self.addressMode != 'Host'",
    "cannot be set with addressMode: Host, which advertises the node's IP; remove one of them",
))]
#[schemars(transform = field_rule(
    ".connect.sidecarService.checks",
    "!has(self.checks) || !has(self.connect) || !has(self.connect.sidecarService) || \
     !has(self.connect.sidecarService.checks) || \
     self.connect.sidecarService.checks.all(s, self.checks.all(c, c.name != s.name))",
    "each name must differ from those in spec.checks",
))]
#[schemars(transform = later_rule(
    ".port",
    "has(self.port) || has(self.advertisedPort) || has(self.serviceRef) || !has(self.connect) || !self.connect.native",
    "must be set with connect.native, since the mesh dials the service itself",
))]
#[schemars(transform = field_rule(
    ".enableTagOverride",
    &format!("!self.enableTagOverride || {NO_CHECK_HAS_TAGS}"),
    "cannot be set while a check has tags, since it leaves the tags to others; remove one of them",
))]
#[schemars(transform = field_rule(
    ".checks",
    &format!("self.provider != 'Kubernetes' || {NO_CHECK_HAS_TAGS}"),
    "checks[].tags means nothing with provider: Kubernetes; remove that check, or use provider: Consul",
))]
#[schemars(transform = field_rule(
    ".checks",
    "self.provider != 'Kubernetes' || !has(self.checks) || self.checks.all(c, c.target == 'Pod')",
    "target: Advertised means nothing with provider: Kubernetes; remove it, or use provider: Consul",
))]
#[schemars(transform = consul_only, transform = assigned_address_rules)]
pub struct ServiceRegistrationSpec {
    /// Selects the pods of this namespace that are instances of the service. Set either this or
    /// serviceRef.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<PodSelector>,

    /// A Service of this namespace, which gives the selector and the port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_ref: Option<ServiceRef>,

    /// The service's name in Consul: up to 63 letters, digits, hyphens, underscores and dots. Takes
    /// ${...}. Defaults to metadata.name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = rule(
        "self.contains('${') || self.matches('^[A-Za-z0-9_]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9_])?$')",
        "must be at most 63 letters, digits and _, with any - and . inside",
    ))]
    pub name: Option<Text<256>>,

    /// The container port that the service listens on, by number or by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<Port>,

    /// Pod advertises the pod's IP and the container port. Host advertises the node's IP and that
    /// port's hostPort. The other two need serviceRef. NodePort advertises the node's IP and the
    /// Service's node port. LoadBalancer registers one instance for each of the balancer's addresses.
    #[serde(default)]
    pub address_mode: AddressMode,

    /// An IP or a domain name to advertise instead. Takes ${...}. Checks still probe the pod, unless
    /// their target is Advertised.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub address: Option<Text<512>>,

    /// A port to advertise instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub advertised_port: Option<u16>,

    /// Which of a dual-stack pod's IPs to advertise and probe: IPv4 or IPv6. Defaults to its first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip_family: Option<IpFamily>,

    /// The service's tags. Each takes ${...}.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub tags: Vec<Text<1024>>,

    /// The service's metadata. Each value takes ${...}.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<Meta>,

    /// Other addresses of the instance, such as wan, each as host or host:port. Each takes ${...}.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 16))]
    pub tagged_addresses: TaggedAddresses,

    /// The instance's weights in DNS SRV answers.
    #[serde(default)]
    pub weights: Weights,

    /// Leaves tags that are changed in Consul alone.
    #[serde(default)]
    pub enable_tag_override: bool,

    /// Other tags and metadata for some of the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary: Option<Canary>,

    /// The container that the service lives in. Defaults to the pod's default container.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub container: Option<String>,

    /// Adds the check pod-ready, which passes while the pod is Ready.
    #[serde(default = "yes")]
    pub mirror_readiness: bool,

    /// The service's health checks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), transform = keyed_by("name"))]
    pub checks: Vec<Check>,

    /// How the condition proconsul.dev/healthy is set on pods that list it in readinessGates.
    #[serde(default)]
    pub readiness_gate: ReadinessGate,

    /// Joins the service to Consul's service mesh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connect: Option<Connect>,

    /// Consul registers the pods in Consul. Kubernetes needs no Consul: the checks drive each pod's
    /// readiness gate, and so any Service that selects it.
    #[serde(default)]
    pub provider: Provider,

    /// The Consul cluster to register with, by its name in the controller's configuration.
    #[serde(default = "default_cluster")]
    #[schemars(length(min = 1, max = 63))]
    pub cluster: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Provider {
    #[default]
    Consul,
    Kubernetes,
}

/// Refuses, with `provider: Kubernetes`, each field that means something only in Consul.
fn consul_only(schema: &mut Schema) {
    for (field, is_unused) in [
        ("tags", "!has(self.tags) || size(self.tags) == 0"),
        ("meta", "!has(self.meta) || size(self.meta) == 0"),
        ("address", "!has(self.address)"),
        ("addressMode", "self.addressMode == 'Pod'"),
        ("advertisedPort", "!has(self.advertisedPort)"),
        ("taggedAddresses", "!has(self.taggedAddresses) || size(self.taggedAddresses) == 0"),
        ("weights", "self.weights.passing == 1 && self.weights.warning == 1"),
        ("enableTagOverride", "!self.enableTagOverride"),
        ("canary", "!has(self.canary)"),
        ("connect", "!has(self.connect)"),
        ("cluster", "self.cluster == 'default'"),
    ] {
        field_rule(
            &format!(".{field}"),
            &format!("self.provider != 'Kubernetes' || {is_unused}"),
            "means nothing with provider: Kubernetes; remove it, or use provider: Consul",
        )(schema);
    }
}

impl ServiceRegistrationSpec {
    /// A registration with a selector, and the defaults for the rest.
    pub fn new(selector: PodSelector) -> Self {
        Self {
            selector: Some(selector),
            service_ref: None,
            name: None,
            port: None,
            address_mode: AddressMode::default(),
            address: None,
            advertised_port: None,
            ip_family: None,
            tags: Vec::new(),
            meta: None,
            tagged_addresses: TaggedAddresses::new(),
            weights: Weights::default(),
            enable_tag_override: false,
            canary: None,
            container: None,
            mirror_readiness: yes(),
            checks: Vec::new(),
            readiness_gate: ReadinessGate::default(),
            connect: None,
            provider: Provider::default(),
            cluster: default_cluster(),
        }
    }

    pub fn sidecar(&self) -> Option<&Sidecar> {
        self.connect.as_ref()?.sidecar_service.as_ref()
    }
}

fn default_cluster() -> String {
    DEFAULT_CLUSTER.into()
}

fn yes() -> bool {
    true
}
