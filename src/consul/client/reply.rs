//! What a request that succeeded gives back.

use std::{net::SocketAddr, time::Duration};

use http::HeaderMap;

pub struct Reply<T> {
    pub content: T,
    pub headers: ReplyHeaders,
    /// Our end of the connection that the reply came over.
    pub connection: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PutOutcome {
    Done,
    /// Consul has no such node, service or check.
    Missing,
}

/// What Consul's headers say about a reply. The first three come only with a read that the servers
/// answer. An agent does not send them with its own lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReplyHeaders {
    /// The version of the content. A blocking query waits for a higher one.
    pub index: Option<u64>,
    /// Whether the server that answered knows of a leader.
    pub known_leader: Option<bool>,
    /// How long ago that server last heard from the leader. It is zero on the leader itself.
    pub last_contact: Option<Duration>,
    /// Consul has left out rows that the token may not read. Old versions never say so, and no
    /// version says so to a request without a token.
    pub is_filtered: bool,
}

impl ReplyHeaders {
    /// A value that cannot be parsed counts as absent.
    pub(super) fn parse(headers: &HeaderMap) -> Self {
        let text = |name: &str| headers.get(name)?.to_str().ok();
        let number = |name| text(name)?.parse::<u64>().ok();
        Self {
            index: number("X-Consul-Index"),
            known_leader: text("X-Consul-KnownLeader").and_then(|text| text.parse().ok()),
            last_contact: number("X-Consul-LastContact").map(Duration::from_millis),
            is_filtered: headers.contains_key("X-Consul-Results-Filtered-By-ACLs"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(headers: &[(&str, &str)]) -> ReplyHeaders {
        let typed = headers.iter().map(|(name, v)| (name.parse().unwrap(), v.parse().unwrap()));
        ReplyHeaders::parse(&typed.collect())
    }

    #[test]
    fn each_header_is_read_and_a_malformed_one_is_absent() {
        let of_a_lone_follower = parse(&[
            ("X-Consul-Index", "42"),
            ("X-Consul-Knownleader", "false"),
            ("X-Consul-Lastcontact", "1500"),
            ("X-Consul-Results-Filtered-By-Acls", "true"),
        ]);
        let expected = ReplyHeaders {
            index: Some(42),
            known_leader: Some(false),
            last_contact: Some(Duration::from_millis(1500)),
            is_filtered: true,
        };
        assert_eq!(of_a_lone_follower, expected);
        let malformed = parse(&[("X-Consul-Index", "-1"), ("X-Consul-KnownLeader", "maybe")]);
        assert_eq!(malformed, ReplyHeaders::default());
    }
}
