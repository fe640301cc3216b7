//! Asks Consul what a token may do.
//!
//! Consul hides what a token may not read. So an empty list proves something only if the token is
//! known to have the right to read.

use super::client::{
    ConsulClient, ErrorKind,
    endpoints::acl::{self, AccessLevel, Permission, Resource},
};
use crate::model::problem::Problem;

/// A name that no rule mentions, so that only a rule for every service covers it.
pub const ANY_SERVICE: &str = "0-any-service-for-proconsul";

#[derive(Clone, Copy)]
pub enum Right<'a> {
    ReadService(&'a str),
    WriteService(&'a str),
    ReadNode(&'a str),
}

/// Whether the client's token has a right. In a cluster without ACLs, everything is allowed.
pub async fn may(client: &ConsulClient<'_>, right: Right<'_>) -> Result<bool, Problem> {
    match client.get(&acl::own_token().ignoring_content()).await {
        Err(error) if error.is_acl_disabled() => return Ok(true),
        Err(error) if error.kind != ErrorKind::Forbidden => return Err(error.into()),
        _ => {}
    }
    let (resource, name, access) = match right {
        Right::ReadService(name) => (Resource::Service, name, AccessLevel::Read),
        Right::WriteService(name) => (Resource::Service, name, AccessLevel::Write),
        Right::ReadNode(name) => (Resource::Node, name, AccessLevel::Read),
    };
    let [answer] = client.post(&acl::authorize(&Permission { resource, name, access })).await?;
    Ok(answer.allow)
}
