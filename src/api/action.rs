//! What a policy does with a pod that is due.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// In order of rank: when several policies are due for one pod, the greatest action wins.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
pub enum Action {
    Report,
    #[default]
    Delete,
    Evict,
}
