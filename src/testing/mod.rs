//! What the tests of several modules share.

pub mod dev_agent;
pub mod fixtures;
