//! What a token may do. Consul hides what a token may not read, so an empty list proves something
//! only for a token that is known to see.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{client::ConsulClient, lanes::Connection};
use crate::model::problem::{Problem, Reason};

/// A name that no rule mentions, so that only a rule for every service covers it.
pub const ANY_SERVICE: &str = "0-any-service-for-proconsul";

#[derive(Clone, Copy)]
pub enum Right<'a> {
    ReadService(&'a str),
    WriteService(&'a str),
    ReadNode(&'a str),
}

#[derive(Deserialize)]
struct Answer {
    #[serde(rename = "Allow")]
    allow: bool,
}

/// Asks as Consul's own web interface does. Without ACLs, everything is allowed.
pub async fn may(client: &ConsulClient<'_>, right: Right<'_>) -> Result<bool, Problem> {
    match client.get::<Value>(Connection::Any, &["acl", "token", "self"]).await {
        Err(problem) if problem.message.contains("ACL support disabled") => return Ok(true),
        Err(problem) if problem.reason != Reason::ConsulForbidden => return Err(problem),
        _ => {}
    }
    let (resource, name, access) = match right {
        Right::ReadService(name) => ("service", name, "read"),
        Right::WriteService(name) => ("service", name, "write"),
        Right::ReadNode(name) => ("node", name, "read"),
    };
    let question = json!([{"Resource": resource, "Segment": name, "Access": access}]);
    let [answer]: [Answer; 1] = client.post(&["internal", "acl", "authorize"], &question).await?;
    Ok(answer.allow)
}
