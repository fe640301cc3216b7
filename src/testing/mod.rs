//! What the tests of several modules share.

pub mod api_server;
pub mod dev_agent;
pub mod fixtures;
mod imports;
mod io;
mod login_agent;
pub mod network;
pub mod proxied_agent;
mod script;
pub mod scripted_consul;
