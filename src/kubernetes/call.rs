//! Gives a call to the API server a deadline, and turns its failure into an error that a user can read.

use std::time::Duration;

use crate::model::text::with_causes;

const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("the API server did not answer in time")]
    TimedOut,
}

impl CallError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    /// Whether the object has gone, or is no longer the one that the call's precondition names.
    pub fn is_outdated(&self) -> bool {
        matches!(self.code(), Some(404 | 409))
    }
}

impl From<kube::Error> for CallError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                Self::Refused { code: status.code, message: status.message }
            }
            error => Self::Unreachable(with_causes(&error)),
        }
    }
}

pub async fn with_deadline<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    Ok(tokio::time::timeout(DEADLINE, call).await.map_err(|_| CallError::TimedOut)??)
}
