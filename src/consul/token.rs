//! What Consul says of a token: where it belongs, and how long it lasts.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::{
    client::{ConsulClient, is_unknown_token},
    lanes::Connection,
};
use crate::model::problem::Problem;

const SELF: [&str; 3] = ["acl", "token", "self"];
const REPLICATION_LIMIT: Duration = Duration::from_secs(5);
/// The longest time between two chances to renew a token.
const BETWEEN_CHANCES: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Token {
    namespace: String,
    partition: String,
    create_time: Option<Timestamp>,
    expiration_time: Option<Timestamp>,
}

impl Token {
    /// Asks the servers' leader about the token of these calls.
    pub async fn of(client: &ConsulClient<'_>) -> Result<Self, Problem> {
        Ok(client.get(Connection::Any, &SELF).await?.content)
    }

    /// Only Consul Enterprise has namespaces and partitions.
    pub fn is_of_enterprise(&self) -> bool {
        !(self.namespace.is_empty() && self.partition.is_empty())
    }

    /// Calls with this token see only the services that are registered here.
    pub fn home(&self) -> String {
        let or_default = |name: &str| if name.is_empty() { "default" } else { name }.to_owned();
        format!(
            "namespace {} of partition {}",
            or_default(&self.namespace),
            or_default(&self.partition)
        )
    }

    /// How long from now it is to be replaced, which leaves time to register its services again.
    /// For a token that `is_new`, our clock is not compared with Consul's.
    pub fn renew_in(&self, is_new: bool, now: Timestamp) -> Option<Duration> {
        let (born, expires) = (self.create_time.unwrap_or(now), self.expiration_time?);
        let until = |start| expires.duration_since(start).try_into().unwrap_or(Duration::ZERO);
        let phase: Duration = until(born);
        let margin = (phase / 4 + BETWEEN_CHANCES).min(phase * 3 / 4);
        Some(if is_new { phase } else { until(now) }.saturating_sub(margin))
    }
}

/// A server that has yet to hear of a new token refuses it, and an agent remembers that refusal. So
/// the token is first asked about in a way that nothing caches.
pub async fn await_replication(client: &ConsulClient<'_>) {
    let deadline = Instant::now() + REPLICATION_LIMIT;
    let ask = || client.find::<Token>(Connection::Any, &SELF, &[("stale", Some(""))]);
    while ask().await.is_err_and(|problem| is_unknown_token(&problem)) && Instant::now() < deadline
    {
        sleep(Duration::from_millis(100)).await;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_token_is_renewed_with_time_to_spare_and_one_that_never_expires_is_not() {
        let now = "2030-01-01T00:00:30Z".parse().unwrap();
        for (expires, is_new, seconds) in [
            (Some("2030-01-01T00:01:00Z"), true, Some(15)),
            (Some("2030-01-01T02:00:00.5+01:00"), true, Some(2670)),
            (Some("2030-01-01T01:00:00Z"), false, Some(2640)),
            (Some("2030-01-01T00:00:10Z"), false, Some(0)),
            (None, true, None),
        ] {
            let token = json!({"CreateTime": "2030-01-01T00:00:00Z", "ExpirationTime": expires});
            let renew_in = from_value::<Token>(token).unwrap().renew_in(is_new, now);
            assert_eq!(renew_in.map(|time| time.as_secs()), seconds, "{expires:?}");
        }
    }
}
