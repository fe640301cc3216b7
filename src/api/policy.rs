//! `CheckRestart`: replaces the pods of a registration that stay unhealthy.

use std::time::Duration;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    action::Action,
    schema::rule,
    status::CheckRestartStatus,
    values::{GoDuration, Share, at_least_a_second},
};

#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "proconsul.dev",
    version = "v1alpha1",
    kind = "CheckRestart",
    shortname = "chkrst",
    category = "proconsul",
    namespaced,
    status = "CheckRestartStatus",
    doc = "Replaces a pod whose checks, those of one ServiceRegistration, stay unhealthy.",
    printcolumn(name = "Registration", type_ = "string", json_path = ".spec.serviceRegistration"),
    printcolumn(name = "Limit", type_ = "integer", json_path = ".spec.limit"),
    printcolumn(name = "Watched", type_ = "integer", json_path = ".status.watchedPods"),
    printcolumn(name = "Failing", type_ = "integer", json_path = ".status.failingPods"),
    printcolumn(name = "Restarts", type_ = "integer", json_path = ".status.restarts"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(
        name = "Throttled",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Throttled")].reason"#
    ),
    printcolumn(
        name = "Problem",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Degraded")].reason"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "When a pod is restarted, and what holds restarts back.")]
#[allow(clippy::struct_excessive_bools, reason = "each is a field of the resource")]
pub struct CheckRestartSpec {
    /// The name of the ServiceRegistration in this namespace whose checks are watched.
    #[schemars(length(max = 253))]
    #[schemars(transform = rule(
        "self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')",
        "must be the name of a ServiceRegistration in this namespace",
    ))]
    pub service_registration: String,

    /// The names of the checks to watch. Defaults to all in the registration's spec.checks.
    /// pod-ready, sidecar-listening and a sidecar's own checks count only when they are named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 63)))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub checks: Vec<String>,

    /// Unhealthy intervals before a restart. 0 switches restarts off for these checks.
    pub limit: u16,

    /// The time after a container starts in which failures do not count.
    #[serde(default = "default_grace")]
    pub grace: GoDuration,

    /// Ends a check's grace as soon as it really passes.
    #[serde(default)]
    pub grace_ends_on_pass: bool,

    /// Treats a warning as passing.
    #[serde(default)]
    pub ignore_warnings: bool,

    /// Delete removes the pod. Evict does so only as PodDisruptionBudgets allow. Report only emits
    /// an Event.
    #[serde(default)]
    pub action: Action,

    /// Restarts only the failing check's container before action applies.
    #[serde(default)]
    pub in_place: InPlace,

    /// Slows restarts down while they cure nothing.
    #[serde(default)]
    pub backoff: Backoff,

    /// Before a restart for an HTTP, TCP or gRPC check that got no answer, asks the pod again through
    /// port-forward. A pod that answers there is kept.
    #[serde(default = "yes")]
    pub second_opinion: bool,

    /// The wait between the pod's leaving Consul and its restart.
    #[serde(default = "no_delay")]
    pub shutdown_delay: GoDuration,

    /// Pods restarting at once: a number, or a percentage of matched pods, rounded up. The result
    /// is kept between 1 and 100.
    #[serde(default = "default_max_concurrent")]
    pub max_concurrent: Share,

    /// How long a restart keeps its place in maxConcurrent after its pod is gone. Defaults to the
    /// larger of grace and 15s.
    #[serde(skip_serializing_if = "Option::is_none")]
    cooldown: Option<GoDuration>,

    /// While more pods than this are failing, the cause is taken to be shared and none is
    /// restarted. A number, or a percentage of matched pods.
    #[serde(default = "default_max_unhealthy")]
    pub max_unhealthy: Share,

    /// Caps the restarts in a fixed window of time.
    #[serde(default)]
    pub budget: Budget,

    /// Also deletes pods that no controller would recreate.
    #[serde(default)]
    pub allow_unmanaged: bool,
}

impl CheckRestartSpec {
    /// A policy with its two required fields, and the defaults for the rest.
    pub fn new(service_registration: String, limit: u16) -> Self {
        Self {
            service_registration,
            checks: Vec::new(),
            limit,
            grace: default_grace(),
            grace_ends_on_pass: false,
            ignore_warnings: false,
            in_place: InPlace::default(),
            backoff: Backoff::default(),
            second_opinion: true,
            action: Action::default(),
            shutdown_delay: no_delay(),
            max_concurrent: default_max_concurrent(),
            cooldown: None,
            max_unhealthy: default_max_unhealthy(),
            budget: Budget::default(),
            allow_unmanaged: false,
        }
    }

    /// Whether it can do more than report.
    pub fn may_restart(&self) -> bool {
        self.limit > 0 && (self.action != Action::Report || self.in_place.attempts > 0)
    }

    /// The budget for one pod. It always leaves room for the action after the restarts in place.
    pub fn restarts_for_each_pod(&self) -> u16 {
        let (budget, in_place) = (self.budget.attempts, self.in_place.attempts);
        if budget == 0 || in_place == 0 { budget } else { budget.max(in_place.saturating_add(1)) }
    }

    pub fn cooldown(&self) -> Duration {
        self.cooldown.map_or(self.grace.0.max(Duration::from_secs(15)), |cooldown| cooldown.0)
    }
}

fn default_grace() -> GoDuration {
    GoDuration::seconds(1)
}

fn yes() -> bool {
    true
}

fn no_delay() -> GoDuration {
    GoDuration::seconds(0)
}

fn default_max_concurrent() -> Share {
    Share::Percent(25)
}

fn default_max_unhealthy() -> Share {
    Share::Percent(100)
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Budget {
    /// Restarts in one window, for each matched pod.
    pub attempts: u16,

    /// The window's length, at least 1s. It opens with its first restart.
    #[schemars(transform = at_least_a_second)]
    pub interval: GoDuration,
}

impl Default for Budget {
    fn default() -> Self {
        Self { attempts: 3, interval: GoDuration::seconds(600) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct InPlace {
    /// How many times in one budget.interval a pod's container is restarted in place. The pod keeps
    /// its IP and its volumes. After that, action applies. Needs the chart's rbac.inPlace.
    pub attempts: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Backoff {
    /// The wait after the first restart that cures nothing, at least 1s. It doubles with each further one.
    #[schemars(transform = at_least_a_second)]
    pub initial: GoDuration,

    /// The longest wait. 0s switches off the back-off, and the trial of one pod when most fail together.
    pub max: GoDuration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { initial: GoDuration::seconds(30), max: GoDuration::seconds(3600) }
    }
}
