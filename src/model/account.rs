//! What a command asks the leader, and the engine's account of how things stand.
//!
//! A command and a leader may be of different releases, so a field that is added needs a default.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{health::Status, key::Key, problem::Problem};

/// Where the leader takes questions, on its localhost.
pub const QUESTION_PATH: &str = "/v1/explain";

/// The leader tells only of the objects whose UIDs are named. The caller learns a UID by reading the
/// object with its own rights, so the way to the leader opens no other namespace to it.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Question {
    pub uids: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Account {
    pub version: String,
    pub registries: Vec<RegistryAccount>,
    /// What is wrong with the installation as a whole.
    pub problems: Vec<Cause>,
    pub instances: Vec<InstanceAccount>,
    /// Consul may still have instances of a deleted registration or Service, whose UID nobody can name.
    pub has_nameless_leftovers: bool,
    pub pods: Vec<PodAccount>,
}

/// A [`Problem`], whose reason may be one that this release does not know.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Cause {
    pub reason: String,
    pub message: String,
}

impl Cause {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}

impl From<Problem> for Cause {
    fn from(Problem { reason, message }: Problem) -> Self {
        Self { reason: reason.to_string(), message }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RegistryAccount {
    pub cluster: String,
    pub address: String,
    pub instances: usize,
    pub answers: bool,
    pub problem: Option<Cause>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstanceAccount {
    pub namespace: String,
    /// Unset for an instance of the catalog sync, which has `synced_service` instead.
    pub registration: Option<String>,
    pub synced_service: Option<String>,
    pub pod: Option<String>,
    pub id: String,
    pub service: Option<String>,
    pub address: Option<String>,
    /// As the registry has them.
    pub tags: Vec<String>,
    /// Unset if it has none yet, or if only the pod's gate shows its health.
    pub registry: Option<String>,
    pub in_consul: bool,
    pub health: Health,
    /// The gravest first.
    pub problems: Vec<Cause>,
    pub checks: Vec<CheckAccount>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Passing,
    Warning,
    Critical,
    /// It should be gone, and the registry may still have it.
    Leaving,
    Unregistered,
    #[default]
    #[serde(other)]
    Unknown,
}

impl From<Status> for Health {
    fn from(status: Status) -> Self {
        match status {
            Status::Passing => Self::Passing,
            Status::Warning => Self::Warning,
            Status::Critical => Self::Critical,
        }
    }
}

impl std::fmt::Display for Health {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckAccount {
    pub name: String,
    /// What kind of check it is, and who runs it.
    pub description: String,
    /// Unset while it has no result.
    pub status: Option<Status>,
    /// Only that of a warning or a failure, which a registration's status shows as well.
    pub output: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAccount {
    pub pod: Key,
    /// All that its readiness gate waits for, of which the pod's condition shows the gravest.
    pub gate_waits: Vec<String>,
    /// Whether the controller could open a readiness gate of this pod, if that is known.
    pub may_set_gate: Option<bool>,
    pub restarts: Vec<RestartAccount>,
}

/// How one pod stands under one policy.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestartAccount {
    pub policy: String,
    pub phase: RestartPhase,
    pub message: String,
    pub due_at: Option<String>,
    /// What holds the restart back, or would if the pod were due now.
    pub guard: Option<Cause>,
}

/// Ordered so that the greatest is the nearest to a restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RestartPhase {
    Healthy,
    /// The policy can restart nothing.
    Off,
    Grace,
    Counting,
    Reported,
    Held,
    Restarting,
    #[default]
    #[serde(other)]
    Unknown,
}

impl std::fmt::Display for RestartPhase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
