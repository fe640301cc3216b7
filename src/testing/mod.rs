//! What the tests of several modules share.

pub mod api_server;
pub mod dev_agent;
pub mod fixtures;
mod script;
