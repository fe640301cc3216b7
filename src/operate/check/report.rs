//! What `check` has found, as text for people and as JSON for programs.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::operate::{
    advice::Advised,
    layout::{count, hanging},
};

#[derive(Debug, Default, Serialize)]
pub struct Report {
    checks: Vec<Finding>,
    /// Only before an installation.
    #[serde(flatten)]
    pub(super) proposal: Option<Proposal>,
    #[serde(skip)]
    section: String,
}

/// How to install.
#[derive(Debug, Serialize)]
pub struct Proposal {
    /// The chart's values.
    pub values: Value,
    /// Commands and comments for a shell, which end with `helm install`.
    pub steps: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Finding {
    section: String,
    message: String,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "result", rename_all = "lowercase")]
enum Outcome {
    Passed,
    /// The caller lacks a right, so nothing is known.
    Skipped,
    Warning {
        fix: String,
    },
    Failed {
        fix: String,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    Warning,
    Failure,
}

impl Report {
    pub fn has_failed(&self) -> bool {
        self.checks.iter().any(|it| matches!(it.outcome, Outcome::Failed { .. }))
    }

    pub(super) fn begin(&mut self, section: impl Into<String>) {
        self.section = section.into();
    }

    pub(super) fn pass(&mut self, message: impl Into<String>) {
        self.add(message.into(), Outcome::Passed);
    }

    /// Passes, unless the section has something else to say.
    pub(super) fn pass_if_quiet(&mut self, message: impl Into<String>) {
        if self.checks.last().is_none_or(|it| it.section != self.section) {
            self.pass(message);
        }
    }

    pub(super) fn skip(&mut self, message: impl Into<String>) {
        self.add(message.into(), Outcome::Skipped);
    }

    pub(super) fn warn(&mut self, message: impl Into<String>, fix: impl Into<String>) {
        self.add(message.into(), Outcome::Warning { fix: fix.into() });
    }

    pub(super) fn fail(&mut self, message: impl Into<String>, fix: impl Into<String>) {
        self.add(message.into(), Outcome::Failed { fix: fix.into() });
    }

    /// Tells of a problem in the controller's own words. `look` is the fix for one that has no other.
    pub(super) fn relay(
        &mut self,
        severity: Severity,
        about: &str,
        problem: impl Into<Advised>,
        look: &str,
    ) {
        let Advised { cause, fix } = problem.into();
        let message = format!("{about}: {}: {}", cause.reason, cause.message);
        let fix = fix.unwrap_or_else(|| look.into());
        match severity {
            Severity::Warning => self.warn(message, fix),
            Severity::Failure => self.fail(message, fix),
        }
    }

    fn add(&mut self, message: String, outcome: Outcome) {
        self.checks.push(Finding { section: self.section.clone(), message, outcome });
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut failures, mut warnings, mut skipped) = (0, 0, 0);
        for section in self.checks.chunk_by(|a, b| a.section == b.section) {
            section.iter().take(1).try_for_each(|first| writeln!(f, "{}", first.section))?;
            for Finding { message, outcome, .. } in section {
                let (mark, fix, tally) = match outcome {
                    Outcome::Passed => ("  ok    ", None, &mut 0),
                    Outcome::Skipped => ("  skip  ", None, &mut skipped),
                    Outcome::Warning { fix } => ("  WARN  ", Some(fix), &mut warnings),
                    Outcome::Failed { fix } => ("  FAIL  ", Some(fix), &mut failures),
                };
                *tally += 1;
                hanging(f, mark, message)?;
                fix.iter().try_for_each(|fix| hanging(f, "        fix: ", fix))?;
            }
            writeln!(f)?;
        }
        if let Some(Proposal { steps, .. }) = &self.proposal {
            writeln!(f, "To install")?;
            steps.iter().try_for_each(|step| hanging(f, "  ", step))?;
            writeln!(f)?;
        }
        writeln!(
            f,
            "{}, {}, {skipped} skipped.",
            count(failures, "failure"),
            count(warnings, "warning")
        )
    }
}
