//! What a restart does to a pod.

use std::fmt;

use arcstr::ArcStr;

use crate::api::Action;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    InPlace(InPlace),
    /// The policy's own action.
    Action(Action),
}

/// Restarts one container, and keeps the pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InPlace {
    pub container: ArcStr,
    /// The container's `image` in the pod's spec when the restart was decided. A restart changes that
    /// text, so if the pod has another, this restart has been asked for already.
    pub image: ArcStr,
    /// If the pod shows more restarts than this, the container that failed has gone already.
    pub restart_count: i32,
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InPlace(_) => f.write_str("InPlace"),
            Self::Action(action) => write!(f, "{action:?}"),
        }
    }
}
