//! The status of a check, and the thresholds that a status must pass.

use std::fmt;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use crate::api::InitialStatus;

/// Ordered so that the greatest is the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passing,
    Warning,
    #[serde(other)]
    Critical,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl From<InitialStatus> for Status {
    fn from(initial: InitialStatus) -> Self {
        match initial {
            InitialStatus::Passing => Self::Passing,
            InitialStatus::Warning => Self::Warning,
            InitialStatus::Critical => Self::Critical,
        }
    }
}

/// A check's status, with the words that explain it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckResult {
    pub status: Status,
    pub output: ArcStr,
}

impl Status {
    pub fn saying(self, output: impl Into<ArcStr>) -> CheckResult {
        CheckResult { status: self, output: output.into() }
    }
}

/// How many like results in a row it takes to reach each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Thresholds {
    pub passing: u16,
    pub warning: Option<u16>,
    pub critical: u16,
}
