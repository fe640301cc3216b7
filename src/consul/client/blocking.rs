//! Follows a read as its content changes, without polling.
//!
//! Each reply from the servers carries an index. If the next request passes that index back, Consul
//! holds the request until the content has a higher index, or until a given wait has run out.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::{
    error::Error, http::ConsulClient, lanes::Connection, pools::REQUEST_TIMEOUT, reply::Reply,
    request::Get,
};

/// Consul takes a wait of zero to mean its default of five minutes.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
/// Consul cuts a longer wait down to this, unless its servers are configured otherwise.
const LONGEST_WAIT: Duration = Duration::from_mins(10);
/// Consul lengthens each wait by a random time, up to the wait divided by this number.
const JITTER_DIVISOR: u32 = 16;

/// One read of the catalog or of health, and the index of its last reply.
///
/// A request that Consul holds keeps a connection, and takes no room in the client's lane. So the
/// caller must limit how many queries it has.
pub struct BlockingQuery<T> {
    get: Get<T>,
    wait: Duration,
    /// Without an index, Consul answers at once.
    index: Option<u64>,
}

impl<T: DeserializeOwned> BlockingQuery<T> {
    pub fn new(get: Get<T>, wait: Duration) -> Self {
        Self { get, wait: wait.clamp(SHORTEST_WAIT, LONGEST_WAIT), index: None }
    }

    /// Gives the content once it may have changed, or once the wait has run out. The first call
    /// does not wait. Neither does the call after an error, so that a recovery shows at once.
    ///
    /// The content may be the same as before. Nothing here pauses between requests, so a loop
    /// must back off after errors and limit its own rate. Dropping the future loses no change.
    pub async fn next(&mut self, client: &ConsulClient<'_>) -> Result<Reply<T>, Error> {
        let outcome = client.get(&self.request()).await;
        let sent = self.index.take();
        let reply = outcome?;
        let Some(received) = reply.headers.index else {
            return Err(client.not_an_agent(&"its reply has no X-Consul-Index header"));
        };
        self.index = next_index(sent, received);
        Ok(reply)
    }

    /// Makes the next call answer at once.
    pub fn restart(&mut self) {
        self.index = None;
    }

    fn request(&self) -> Get<T> {
        let Some(index) = self.index else { return self.get.clone() };
        let mut get = (self.get.clone())
            .over(Connection::Held)
            .with_parameter("index", index.to_string())
            .with_parameter("wait", format!("{}ms", self.wait.as_millis()));
        get.0.timeout = Some(self.wait + self.wait / JITTER_DIVISOR + REQUEST_TIMEOUT);
        get
    }
}

/// Chooses the index for the next request, by the rules that Consul sets for its clients.
fn next_index(sent: Option<u64>, received: u64) -> Option<u64> {
    // Consul never holds a request with index 0, so passing that back would make a busy loop.
    let received = received.max(1);
    // The index can fall, as when the servers are restored from a snapshot. The query then starts
    // afresh, because waiting on the old index would miss changes.
    sent.is_none_or(|sent| received >= sent).then_some(received)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_is_never_zero_and_starts_afresh_when_it_falls() {
        for (sent, received, expected) in [
            (None, 7, Some(7)),
            (Some(7), 7, Some(7)),
            (Some(7), 9, Some(9)),
            (Some(7), 6, None),
            (Some(7), 0, None),
            (None, 0, Some(1)),
            (Some(1), 0, Some(1)),
        ] {
            assert_eq!(next_index(sent, received), expected, "{sent:?} {received}");
        }
    }

    #[test]
    fn the_deadline_allows_for_the_wait_and_its_jitter() {
        for (seconds, wait, deadline) in
            [(0, "1ms", 12), (160, "160000ms", 182), (9999, "600000ms", 649)]
        {
            let mut query = BlockingQuery::new(Get::<()>::new(&[]), Duration::from_secs(seconds));
            query.index = Some(7);
            let request = query.request().0;
            assert_eq!(request.query, [("index", "7".into()), ("wait", wait.into())]);
            assert_eq!(request.timeout.unwrap().as_secs(), deadline);
        }
    }
}
