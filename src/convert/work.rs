//! Limits the work of converting one file. Ten lines of HCL can ask for more than any memory, and
//! so can runtime variables that refer to each other.

use std::cell::{Cell, OnceCell};

use super::source::{At, Result};

/// Roughly the bytes of all values made for one file.
pub const MAX_WORK: usize = 32 << 20;

/// Counts the work done for one file.
#[derive(Default)]
pub struct WorkLimit {
    spent: Cell<usize>,
    exceeded_at: OnceCell<At>,
}

impl WorkLimit {
    /// Once the limit is exceeded, every call fails. The error always points at the place that
    /// exceeded the limit, because the fields that are evaluated after it are not at fault.
    pub fn spend(&self, at: At, bytes: usize) -> Result<()> {
        self.spent.update(|spent| spent.saturating_add(bytes));
        if self.spent.get() > MAX_WORK {
            let at = self.exceeded_at.get_or_init(|| at);
            return Err(at.says("the job expands to too much; simplify it"));
        }
        Ok(())
    }
}
