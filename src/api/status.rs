//! What the controller reports on the two resources.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{action::Action, schema::keyed_by};

/// What is in Consul for this registration, and what stands in the way.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceRegistrationStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,

    /// The service's name, before ${...} is filled in.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub service: String,

    /// Selected pods that are not terminating or finished.
    pub matched_pods: usize,

    /// Instances in Consul. One whose health cannot be read is in none of the next three counts.
    pub registered: usize,

    /// Instances whose checks all pass.
    pub passing: usize,

    /// Instances whose worst check is a warning.
    pub warning: usize,

    /// Instances with a critical check.
    pub critical: usize,

    /// Up to ten things that are wrong, the gravest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<PodProblem>,

    /// Ready is true when every matched pod that has an IP, and is not being restarted, is
    /// registered as specified. It does not say that they are healthy. Degraded is present
    /// while something else is wrong, such as a missing right or a selector that misses its pods.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct PodProblem {
    /// The pod's name. It is empty for a problem that is no one pod's.
    pub pod: String,

    /// The kind of problem, as one word.
    pub reason: String,

    /// The cause. For a failing check, the end of its output.
    pub message: String,
}

/// The policy's pods and restarts. It is also the record from which a new leader carries on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckRestartStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,

    /// Pods whose checks this policy watches.
    pub watched_pods: usize,

    /// Watched pods with a failing check, whether or not it counts yet.
    pub failing_pods: usize,

    /// All restarts by this policy.
    pub restarts: u64,

    /// The budget's latest window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<BudgetWindow>,

    /// Restarts that hold a place in maxConcurrent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub in_progress: Vec<RestartInProgress>,

    /// Present while restarts have yet to cure anything, or many pods have failed together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff: Option<BackoffState>,

    /// The pods that have used some of their inPlace.attempts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub in_place: Vec<InPlaceWindow>,

    /// The last ten restarts, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recent_restarts: Vec<PastRestart>,

    /// Ready is true when the policy watches all that it names. Throttled is true while a pod is
    /// due for a restart and waits. Degraded is present while the controller lacks a right that
    /// the policy needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetWindow {
    /// When the window opened.
    pub window_start: MicroTime,

    /// Restarts charged to the window.
    pub used: usize,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestartInProgress {
    /// The pod's name.
    pub pod: String,

    /// The pod's UID.
    pub uid: String,

    /// The check that failed.
    pub check: String,

    /// When the restart began.
    pub started_at: MicroTime,

    /// Set while the restart is in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_place: Option<ContainerRestart>,

    /// When the pod was gone or past its deletionTimestamp, or its container had restarted. The
    /// cooldown runs from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gone_at: Option<MicroTime>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastRestart {
    /// The pod's name.
    pub pod: String,

    /// The pod's UID.
    pub uid: String,

    /// The node that the pod ran on.
    pub node: String,

    /// The check that failed.
    pub check: String,

    /// How the pod was removed, unless container is set.
    pub action: Action,

    /// The container, if it was restarted in place and the pod was kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,

    /// When the restart began.
    pub started_at: MicroTime,

    /// The end of the check's last output.
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerRestart {
    /// The container's name.
    pub container: String,

    /// Its image in the pod's spec when the restart began.
    pub image: String,

    /// Its restartCount when the restart began.
    pub restart_count: i32,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InPlaceWindow {
    /// The pod's UID.
    pub uid: String,

    /// When the pod's first restart in place began. The window lasts for budget.interval.
    pub window_start: MicroTime,

    /// The attempts that it has used in the window.
    pub used: u16,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackoffState {
    /// When the trouble began.
    pub since: MicroTime,

    /// Whether most pods, and at least three, have failed together.
    #[serde(default)]
    pub shared: bool,

    /// The restarts since a restart last cured a pod. Each doubles the wait.
    #[serde(default)]
    pub uncured: u32,

    /// When the first of those began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_restart_at: Option<MicroTime>,

    /// When the latest restart began. The wait runs from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_restart_at: Option<MicroTime>,

    /// When a restart first cured a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cured_at: Option<MicroTime>,

    /// The pods from before the trouble that are not failing. It grows when one recovers by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unaffected: Option<usize>,

    /// When a pod last recovered by itself. The others then get time to do the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovered_at: Option<MicroTime>,
}
