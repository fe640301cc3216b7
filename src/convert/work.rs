//! Limits the work of converting one file. Ten lines of HCL can ask for more than any memory.

/// Roughly the bytes of all values made for one file.
pub const MAX_WORK: usize = 32 << 20;
