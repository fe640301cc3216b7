//! What a probe shares with an agent's own checks, so that nobody can tell the two apart.

/// As much output as Consul keeps.
pub const OUTPUT: usize = 4096;
/// The part of it that may go to naming what was probed.
pub const SUBJECT: usize = 512;
/// Consul's own, since servers tell health checks by it, to let them in or to keep them out of logs.
pub const USER_AGENT: &str = "Consul Health Check";
