//! Consul's thresholds, for the checks that we run ourselves.

use crate::model::health::{CheckResult, Status, Thresholds};

/// Applies thresholds to a script's results. Consul ignores them on a TTL check.
#[derive(Debug, Default)]
pub struct ThresholdState {
    standing: Option<CheckResult>,
    successes: u16,
    failures: u16,
}

impl ThresholdState {
    /// With no standing result, the first result bypasses the thresholds, as in Consul. A new
    /// leader passes the one in Consul, lest a takeover turn one failure into an outage.
    pub fn resuming(standing: Option<CheckResult>) -> Self {
        Self { standing, ..Self::default() }
    }

    pub fn status(&self) -> Option<Status> {
        self.standing.as_ref().map(|standing| standing.status)
    }

    /// Takes a result, and gives the one that stands after it.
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
        results
            .chars()
            .map(|r| state.fold(thresholds, status(r).saying(r.to_string())).status)
            .collect()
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
