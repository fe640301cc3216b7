//! A registration's health checks.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    gate::OnUpdate,
    schema::{field_rule, later_rule, rule},
    values::{GoDuration, NestedText, Port, Text, at_least_a_second, given_durations},
};

/// A CEL condition on an object that has a list of checks.
pub const NO_CHECK_HAS_TAGS: &str = "!has(self.checks) || self.checks.all(c, !has(c.tags))";

/// One health check, with exactly one of script, http, tcp and grpc.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "[has(self.script), has(self.http), has(self.tcp), has(self.grpc)].exists_one(set, set)",
    "set exactly one of script, http, tcp and grpc",
))]
#[schemars(transform = field_rule(
    ".ttl",
    "!has(self.ttl) || has(self.script) || has(self.tags)",
    "is only for script checks and checks with tags; remove it",
))]
#[schemars(transform = field_rule(
    ".initialStatus",
    "!has(self.initialStatus) || !has(self.tags)",
    "means nothing in a check with tags, which sets none before its first result; remove it",
))]
#[schemars(transform = field_rule(
    ".ttl",
    &format!("!has(self.ttl) || {}", given_durations(
        &["self.ttl", "self.interval", "self.timeout"],
        "duration(self.ttl) > duration(self.interval) + duration(self.timeout)",
    )),
    "must be more than interval plus timeout, or it runs out between two results",
))]
#[schemars(transform = field_rule(
    ".failuresBeforeWarning",
    "!has(self.failuresBeforeWarning) || self.failuresBeforeWarning <= self.failuresBeforeCritical",
    "may not exceed failuresBeforeCritical",
))]
#[schemars(transform = field_rule(
    ".target",
    "self.target == 'Pod' || !has(self.tags) && (has(self.http) && !has(self.http.port) || \
     has(self.tcp) && !has(self.tcp.port) || has(self.grpc) && !has(self.grpc.port))",
    "Advertised is for an http, tcp or grpc check with no port and no tags of its own",
))]
pub struct Check {
    /// The check's name in Consul: letters, digits, hyphens, underscores and dots.
    #[schemars(length(max = 63))]
    #[schemars(transform = rule(
        "self.matches('^[A-Za-z0-9_.-]+$')",
        "may hold only letters, digits, -, _ and .",
    ))]
    #[schemars(transform = rule(
        "self != 'pod-ready' && !self.startsWith('sidecar-')",
        "pod-ready and sidecar-* are reserved; choose another name",
    ))]
    pub name: String,

    /// The time between two runs, at least 1s.
    #[serde(default = "default_interval")]
    #[schemars(transform = at_least_a_second)]
    pub interval: GoDuration,

    /// How long one run may take before it is critical, at least 1s.
    #[serde(default = "default_timeout")]
    #[schemars(transform = at_least_a_second)]
    pub timeout: GoDuration,

    /// Runs a command in a container of the pod. Exit 0 is passing, 1 is warning, all else critical.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<Script>,

    /// Has Consul send an HTTP request to the pod. 2xx is passing, 429 is warning, all else critical.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<Http>,

    /// Has Consul open a TCP connection to the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tcp: Option<Tcp>,

    /// Has Consul ask the pod through the standard gRPC health protocol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grpc: Option<Grpc>,

    /// Pod probes the pod's own IP and container port. Advertised probes the advertised address and
    /// port, if the controller's advertisedChecks.allow lists them. Its failure restarts a pod only
    /// if the pod also fails at its own address, and the readiness gate does not wait for it.
    #[serde(default)]
    pub target: CheckTarget,

    /// Makes the check set tags on the instance, and not its health. The controller runs it. It is no
    /// check in Consul, and no readiness gate or CheckRestart waits for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<CheckTags>,

    /// For scripts and checks with tags: how long the last result is trusted. Defaults to
    /// interval + timeout + 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<GoDuration>,

    /// The status until the first result. By default it is Critical on a new instance, and the
    /// instance's current status on one that is already registered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initial_status: Option<InitialStatus>,

    /// Successes in a row before the check turns passing. A warning counts as a success.
    #[serde(default)]
    pub success_before_passing: u16,

    /// Failures in a row before the check turns warning. Defaults to failuresBeforeCritical.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures_before_warning: Option<u16>,

    /// Failures in a row before the check turns critical.
    #[serde(default)]
    pub failures_before_critical: u16,

    /// What the readiness gate accepts of this check: RequireHealthy, IgnoreWarnings or Ignore.
    #[serde(default)]
    pub on_update: OnUpdate,

    /// Free text that Consul shows with the check.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub notes: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum CheckTarget {
    #[default]
    Pod,
    Advertised,
}

fn default_interval() -> GoDuration {
    GoDuration::seconds(10)
}

fn default_timeout() -> GoDuration {
    GoDuration::seconds(5)
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(transform = rule(
    "has(self.passing) && size(self.passing) > 0 || has(self.failing) && size(self.failing) > 0",
    "names no tag; list one in passing or in failing, or remove tags to make this a health check",
))]
pub struct CheckTags {
    /// Tags that the instance has while the check is passing. Each takes ${...}.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub passing: Vec<NestedText<1024>>,

    /// Tags that the instance has while the check is warning or critical. Each takes ${...}.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub failing: Vec<NestedText<1024>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum InitialStatus {
    Passing,
    Warning,
    Critical,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Script {
    /// The program and its arguments. No shell reads them. Each takes ${...}, but not annotations.
    #[schemars(length(min = 1, max = 64))]
    #[schemars(transform = rule(
        "size(self) == 0 || (self[0] != '' && !self[0].startsWith('-'))",
        "must start with a program's name or path, which is not empty and does not start with -",
    ))]
    #[schemars(transform = rule(
        "self.all(argument, !argument.contains('${pod.annotations.'))",
        "may not use ${pod.annotations.KEY}, since a shell might read that free text; use a label",
    ))]
    pub command: Vec<NestedText<8192>>,

    /// The container to run in, which may be a native sidecar. Defaults to spec.container.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub container: Option<String>,

    /// Auto runs the command under a helper sh, if the image has one, which ends it and its
    /// children on a timeout. Direct runs it as it is, so nothing can end it.
    #[serde(default)]
    pub exec: ExecMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ExecMode {
    #[default]
    Auto,
    Direct,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = later_rule(
    ".path",
    "!self.path.matches('^[^?$]*%[0-9A-Fa-f]?([^0-9A-Fa-f$]|$)')",
    "has a % that starts no escape; write %25 for a literal %",
))]
pub struct Http {
    /// The path and query to request. Takes ${...}.
    #[serde(default = "default_path")]
    #[schemars(transform = rule(
        "self.startsWith('/') || self.startsWith('${')",
        "must start with /",
    ))]
    pub path: Text<2048>,

    /// The container port to probe, by number or by name. Defaults to spec.port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<Port>,

    /// HTTP or HTTPS.
    #[serde(default)]
    pub scheme: Scheme,

    /// The request's method.
    #[serde(default = "default_method")]
    #[schemars(length(max = 16))]
    #[schemars(transform = rule(
        "self.matches('^[A-Z]+$')",
        "must be an HTTP method in capitals, such as GET or POST",
    ))]
    pub method: String,

    /// Maps a header's name to a list of values. Each value takes ${...}.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32))]
    #[schemars(transform = rule(
        "self.all(name, name.matches('^[A-Za-z0-9!#$%&*+.^_|~-]+$'))",
        "each key must be a header's name, such as X-Probe, with no space or colon",
    ))]
    pub headers: BTreeMap<String, Vec<NestedText<4096>>>,

    /// The request's body. Takes ${...}.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Text<8192>>,

    /// Accepts any certificate.
    #[serde(default)]
    pub tls_skip_verify: bool,

    /// The name to send in the handshake and to expect in the certificate. Takes ${...}.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_server_name: Option<Text<256>>,
}

fn default_path() -> Text<2048> {
    Text("/".into())
}

fn default_method() -> String {
    "GET".into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Scheme {
    #[default]
    Http,
    Https,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Tcp {
    /// The container port to probe, by number or by name. Defaults to spec.port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<Port>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grpc {
    /// The container port to probe, by number or by name. Defaults to spec.port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<Port>,

    /// The gRPC service to ask about. Takes ${...}. Defaults to the whole server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Text<256>>,

    /// Connects with TLS.
    #[serde(default)]
    pub tls: bool,

    /// Accepts any certificate.
    #[serde(default)]
    pub tls_skip_verify: bool,

    /// The name to send in the handshake and to expect in the certificate. Takes ${...}.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_server_name: Option<Text<256>>,
}
