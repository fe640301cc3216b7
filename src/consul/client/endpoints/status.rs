//! The endpoints under `/v1/status`, which describe the servers and need no token.

use std::collections::BTreeSet;

use crate::consul::client::request::Get;

/// Gives the address of the servers' leader.
pub fn leader() -> Get<String> {
    Get::new(&["status", "leader"])
}

/// Gives the addresses of the servers.
pub fn peers() -> Get<BTreeSet<String>> {
    Get::new(&["status", "peers"])
}
