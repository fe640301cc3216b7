//! Says why an expression has no value. HCL's `try` and `can` recover from only one of the reasons.

use crate::convert::source::Finding;

pub enum Failure {
    /// Nomad would fail too, so `try` and `can` may go on.
    Invalid(Finding),
    /// Nomad might have a value, so going on could give another result than it does.
    Unknowable(Finding),
}

impl From<Finding> for Failure {
    fn from(finding: Finding) -> Self {
        Self::Invalid(finding)
    }
}

impl From<Failure> for Finding {
    fn from(failure: Failure) -> Self {
        let (Failure::Invalid(finding) | Failure::Unknowable(finding)) = failure;
        finding
    }
}
