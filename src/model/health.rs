//! Check statuses, and Consul's thresholds for the checks that we run ourselves.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::api::InitialStatus;

/// Ordered so that the greatest is the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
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
    pub output: String,
}

impl Status {
    pub fn saying(self, output: impl Into<String>) -> CheckResult {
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

/// Applies thresholds to a script's results. Consul ignores them on a TTL check.
#[derive(Debug, Default)]
pub struct ThresholdState {
    standing: Option<CheckResult>,
    successes: u16,
    failures: u16,
}

impl ThresholdState {
    /// With no standing verdict, the first result bypasses the thresholds, as in Consul. A new
    /// leader passes the one in Consul, lest a takeover turn one failure into an outage.
    pub fn resuming(standing: Option<CheckResult>) -> Self {
        Self { standing, ..Self::default() }
    }

    /// Takes a result, and gives the verdict that stands after it.
    pub fn fold(&mut self, thresholds: Thresholds, result: CheckResult) -> &CheckResult {
        if self.standing.is_none() {
            (self.successes, self.failures) = (thresholds.passing, thresholds.critical);
        }
        let status = if result.status == Status::Critical {
            (self.successes, self.failures) = (0, self.failures.saturating_add(1));
            if self.failures >= thresholds.critical {
                Some(Status::Critical)
            } else {
                thresholds.warning.filter(|&at| self.failures >= at).map(|_| Status::Warning)
            }
        } else {
            (self.successes, self.failures) = (self.successes.saturating_add(1), 0);
            (self.successes >= thresholds.passing).then_some(result.status)
        };
        match status {
            Some(status) => self.standing.insert(status.saying(result.output)),
            None => self.standing.get_or_insert(result),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::status;

    fn fold(mut state: ThresholdState, thresholds: Thresholds, results: &str) -> Vec<Status> {
        results.chars().map(|r| state.fold(thresholds, status(r).saying(r)).status).collect()
    }

    #[test]
    fn thresholds_act_as_consuls_do() {
        for (passing, warning, critical, results, expected) in [
            (0, None, 0, "PWCP", "PWCP"),
            (0, None, 3, "PCCCC", "PPPCC"),
            (0, None, 3, "PCCPCC", "PPPPPP"),
            (0, None, 3, "CP", "CP"),
            (3, None, 0, "PCPWP", "PCCCP"),
            (0, Some(2), 4, "PCCCC", "PPWWC"),
        ] {
            let thresholds = Thresholds { passing, warning, critical };
            let expected: Vec<_> = expected.chars().map(status).collect();
            assert_eq!(fold(ThresholdState::default(), thresholds, results), expected, "{results}");
        }
    }

    #[test]
    fn a_takeover_bypasses_no_threshold_and_output_stands_still_below_one() {
        let thresholds = Thresholds { critical: 2, ..Thresholds::default() };
        let mut state = ThresholdState::resuming(Some(Status::Passing.saying("fine")));
        let failure = Status::Critical.saying("broken");
        assert_eq!(*state.fold(thresholds, failure.clone()), Status::Passing.saying("fine"));
        assert_eq!(*state.fold(thresholds, failure.clone()), failure);
    }
}
