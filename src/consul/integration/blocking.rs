//! Tests blocking queries, and the headers that come with their replies.

use std::{pin::pin, time::Duration};

use serde_json::json;
use tokio::time::{Instant, timeout};

use crate::{
    consul::client::{
        Access, ConsulClient, Credentials, ErrorKind, Lane, Lanes, Target,
        blocking::BlockingQuery,
        endpoints::{
            agent,
            health::{self, ServiceEntry},
            rows::CheckStatus,
        },
    },
    testing::dev_agent::DevAgent,
};

/// No test waits this long, so a reply that comes sooner did not come from the wait running out.
const LONG_WAIT: Duration = Duration::from_mins(5);
const PATIENCE: Duration = Duration::from_secs(30);
/// A request that has had no reply for this long counts as held.
const MOMENT: Duration = Duration::from_millis(300);

type Query = BlockingQuery<Vec<ServiceEntry>>;

struct Server {
    consul: DevAgent,
    lane: Lane,
}

impl Server {
    /// The catalog starts with one passing instance of `db`.
    async fn start() -> Self {
        let server = Self { consul: DevAgent::start().await, lane: Lanes::new(99).open() };
        server.set_status("passing").await;
        server
    }

    fn client(&self) -> ConsulClient<'_> {
        let config = Access::new(Credentials::default()).config().unwrap();
        ConsulClient::new(Target { url: &self.consul.url, fails_over: false }, &self.lane, config)
    }

    async fn set_status(&self, status: &str) {
        let instance = json!({
            "Node": "node-without-agent", "Address": "127.0.0.1", "Service": {"Service": "db"},
            "Check": {"CheckID": "up", "Name": "up", "ServiceID": "db", "Status": status},
        });
        self.consul.put("catalog/register", &instance).await;
    }

    /// Gives the index and the status of the query's next reply.
    async fn next(&self, query: &mut Query) -> (u64, CheckStatus) {
        let reply = timeout(PATIENCE, query.next(&self.client())).await.unwrap().unwrap();
        (reply.headers.index.unwrap(), reply.content[0].checks.as_ref().unwrap()[0].status)
    }
}

fn follow_db(wait: Duration) -> Query {
    BlockingQuery::new(health::service("db").allowing_stale(), wait)
}

#[tokio::test]
async fn a_query_is_held_until_the_content_changes() {
    let (server, mut query) = (Server::start().await, follow_db(LONG_WAIT));
    let (first_index, status) = server.next(&mut query).await;
    assert_eq!(status, CheckStatus::Passing);

    let mut held = pin!(server.next(&mut query));
    assert!(timeout(MOMENT, &mut held).await.is_err());
    server.set_status("critical").await;

    let (index, status) = held.await;
    assert_eq!(status, CheckStatus::Critical);
    assert!(index > first_index);
}

#[tokio::test]
async fn a_dropped_request_loses_no_change() {
    let (server, mut query) = (Server::start().await, follow_db(LONG_WAIT));
    server.next(&mut query).await;
    for _ in 0..2 {
        assert!(timeout(MOMENT, server.next(&mut query)).await.is_err());
    }
    server.set_status("warning").await;
    assert_eq!(server.next(&mut query).await.1, CheckStatus::Warning);
}

#[tokio::test]
async fn a_wait_may_outlast_the_timeout_of_other_requests() {
    let wait = Duration::from_secs(13);
    let (server, mut query) = (Server::start().await, follow_db(wait));
    let first = server.next(&mut query).await;

    let start = Instant::now();
    assert_eq!(server.next(&mut query).await, first);
    assert!(start.elapsed() >= wait);
}

#[tokio::test]
async fn a_query_starts_afresh_when_the_index_falls() {
    // A server with a shorter history stands in for one that was restored from a snapshot.
    let (old, restored) = tokio::join!(Server::start(), Server::start());
    for status in ["critical", "warning"].repeat(25) {
        old.set_status(status).await;
    }
    let wait = Duration::from_secs(2);
    let mut query = follow_db(wait);
    let (high, _) = old.next(&mut query).await;
    let (low, status) = restored.next(&mut query).await;
    assert!(low < high && status == CheckStatus::Passing);

    let start = Instant::now();
    assert_eq!(restored.next(&mut query).await.0, low);
    assert!(start.elapsed() < wait, "the request had no index, so it is not held");
    assert!(timeout(MOMENT, restored.next(&mut query)).await.is_err());
}

#[tokio::test]
async fn the_request_after_an_error_is_not_held() {
    let (server, mut dead) = tokio::join!(Server::start(), Server::start());
    dead.consul.kill();
    let mut query = follow_db(LONG_WAIT);
    let first = server.next(&mut query).await;

    let error = query.next(&dead.client()).await.err().unwrap();
    assert_eq!(error.kind, ErrorKind::Unreachable);
    assert_eq!(server.next(&mut query).await, first);
}

#[tokio::test]
async fn only_the_servers_replies_have_an_index_and_word_of_the_leader() {
    let server = Server::start().await;
    let client = server.client();
    let headers = client.get(&health::service("db")).await.unwrap().headers;
    assert!(headers.index > Some(0) && !headers.is_filtered);
    assert_eq!((headers.known_leader, headers.last_contact), (Some(true), Some(Duration::ZERO)));

    let mut of_the_agent = BlockingQuery::new(agent::checks(), LONG_WAIT);
    let error = of_the_agent.next(&client).await.err().unwrap();
    assert!(error.message.ends_with("has no X-Consul-Index header"), "{error}");
}
