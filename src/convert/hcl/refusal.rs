//! Says why a call of one of Nomad's functions has no result.

use crate::convert::work::MAX_WORK;

pub enum Refusal {
    /// The arguments are wrong, in this way.
    Invalid(String),
    Unsupported,
    TooLarge,
}

impl From<String> for Refusal {
    fn from(why: String) -> Self {
        Self::Invalid(why)
    }
}

/// Refuses to repeat something before the result fills the memory.
pub fn allow_copies(copies: usize, bytes: usize) -> Result<(), Refusal> {
    if copies.saturating_mul(bytes) > MAX_WORK { Err(Refusal::TooLarge) } else { Ok(()) }
}
