//! What the runner of a check is asked to do, and what it answers.

use std::time::Duration;

use arcstr::ArcStr;

use super::{health::CheckResult, instance::Check, key::Key, problem::Problem};

/// Names one runner. A check gets a new one whenever its form or its container changes, so that a
/// late result of the old one is recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunnerId(pub u64);

#[derive(Clone, Debug)]
pub struct CheckTask {
    pub pod: Key,
    pub pod_uid: ArcStr,
    pub node: ArcStr,
    pub check: Check,
    /// The wait before the first run.
    pub delay: Duration,
}

/// An error is a failure to run the check, which says nothing about the pod's health.
pub type Outcome = Result<CheckResult, Problem>;
