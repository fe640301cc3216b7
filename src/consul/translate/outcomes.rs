//! Turns the client's errors, and the outcomes of its writes, into the model's.

use crate::{
    consul::client::{Error, ErrorKind, PutOutcome, UNKNOWN_TOKEN},
    model::{
        problem::{Problem, Reason},
        registry::Written,
    },
};

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let reason = match error.kind {
            ErrorKind::CredentialsInvalid => Reason::ConsulCredentialsInvalid,
            ErrorKind::TlsFailed => Reason::ConsulTlsFailed,
            ErrorKind::Forbidden => Reason::ConsulForbidden,
            ErrorKind::Unreachable => Reason::ConsulUnreachable,
            ErrorKind::RateLimited => Reason::ConsulRateLimited,
            ErrorKind::Unsupported => Reason::ConsulUnsupported,
            ErrorKind::Rejected => Reason::ConsulRejected,
            ErrorKind::Other => Reason::ConsulError,
        };
        reason.because(error.message)
    }
}

/// Answers as [`Error::is_unknown_token`] does, for an error that has become a problem.
pub fn is_unknown_token(problem: &Problem) -> bool {
    problem.reason == Reason::ConsulForbidden && problem.message.contains(UNKNOWN_TOKEN)
}

impl From<PutOutcome> for Written {
    fn from(outcome: PutOutcome) -> Self {
        match outcome {
            PutOutcome::Done => Self::Done,
            PutOutcome::Missing => Self::Missing,
        }
    }
}
