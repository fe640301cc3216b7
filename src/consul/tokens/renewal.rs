//! Works out when a token that expires is to be replaced.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use crate::consul::client::endpoints::acl::Token;

/// The longest time between two chances to renew a token.
const BETWEEN_CHANCES: Duration = Duration::from_secs(30);

/// Says how long from now to replace a token, leaving time to register its services again. For a
/// token that `is_new`, our clock is not compared with Consul's.
pub fn renew_in(token: &Token, is_new: bool, now: Timestamp) -> Option<Duration> {
    let (born, expires) = (token.create_time.unwrap_or(now), token.expiration_time?);
    let until = |start| expires.duration_since(start).try_into().unwrap_or(Duration::ZERO);
    let lifetime: Duration = until(born);
    let margin = (lifetime / 4 + BETWEEN_CHANCES).min(lifetime * 3 / 4);
    Some(if is_new { lifetime } else { until(now) }.saturating_sub(margin))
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
            let time = renew_in(&from_value(token).unwrap(), is_new, now);
            assert_eq!(time.map(|time| time.as_secs()), seconds, "{expires:?}");
        }
    }
}
