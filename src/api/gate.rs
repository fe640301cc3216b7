//! The readiness gate, by which a rollout waits for Consul.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::GoDuration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReadinessGate {
    /// UntilHealthy opens the gate once. Always also closes it while a check fails.
    pub mode: GateMode,

    /// How long the checks must be acceptable before the gate opens.
    pub min_healthy_time: GoDuration,
}

impl Default for ReadinessGate {
    fn default() -> Self {
        Self { mode: GateMode::UntilHealthy, min_healthy_time: GoDuration::seconds(0) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum GateMode {
    UntilHealthy,
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum OnUpdate {
    #[default]
    RequireHealthy,
    IgnoreWarnings,
    Ignore,
}
