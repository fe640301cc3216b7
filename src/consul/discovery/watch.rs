//! One read that is made again and again. It paces itself, rides out short faults, and believes no
//! reply that is older than one it has seen.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::FutureExt;
use serde::de::DeserializeOwned;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};

use super::reader::{Names, Reader, current};
use crate::{
    consul::client::{Get, Reply, blocking::BlockingQuery, endpoints::catalog},
    model::problem::{Problem, Reason},
};

/// How long Consul holds a query. A change of rights wakes none, and shows only after this.
const WAIT: Duration = Duration::from_secs(30);
/// The least time between a reply and the next request.
const GAP: Duration = Duration::from_millis(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A fault that ends sooner than this, such as an election, is not reported.
const GRACE: Duration = Duration::from_secs(3);
/// Servers that have lost data are believed again after this long. By then the agents of a small
/// cluster have registered their services again.
const RECOVERY: Duration = Duration::from_mins(2);

pub(super) struct Watch<T> {
    reader: Arc<Reader>,
    datacenter: Option<String>,
    /// A call is made again after a login, so it can only borrow the query.
    query: Mutex<BlockingQuery<T>>,
    not_before: Instant,
    newest: u64,
    behind_since: Option<Instant>,
    failing_since: Option<Instant>,
    is_unbroken: bool,
}

impl<T: DeserializeOwned + Send> Watch<T> {
    pub fn new(reader: Arc<Reader>, get: Get<T>, datacenter: Option<&str>) -> Self {
        Self {
            reader,
            datacenter: datacenter.map(String::from),
            query: BlockingQuery::new(get.of_leader().in_datacenter(datacenter), WAIT).into(),
            not_before: Instant::now(),
            newest: 0,
            behind_since: None,
            failing_since: None,
            is_unbroken: false,
        }
    }

    /// Whether the last call gave a reply. It is false before the first.
    pub fn is_unbroken(&self) -> bool {
        self.is_unbroken
    }

    pub fn rest(&mut self, time: Duration) {
        self.not_before = self.not_before.max(Instant::now() + time);
    }

    /// Reads without waiting for a change.
    pub async fn now(&mut self) -> Result<Reply<T>, Problem> {
        self.query.get_mut().restart();
        self.next().await
    }

    /// Gives the content once it may have changed, or a fault once it has lasted.
    pub async fn next(&mut self) -> Result<Reply<T>, Problem> {
        loop {
            sleep_until(self.not_before).await;
            let outcome = self.attempt().await;
            self.is_unbroken = outcome.is_ok();
            if outcome.is_ok() {
                self.failing_since = None;
                self.rest(GAP);
                return outcome;
            }
            self.query.get_mut().restart();
            let lasted = self.failing_since.get_or_insert_with(Instant::now).elapsed();
            self.rest(
                lasted.clamp(FIRST_PAUSE, LONGEST_PAUSE).mul_f32(0.5 + fastrand::f32() / 2.0),
            );
            if lasted >= GRACE {
                return outcome;
            }
        }
    }

    async fn attempt(&mut self) -> Result<Reply<T>, Problem> {
        let asking = self.reader.ask(&self.query, |client, query| {
            async move { current(query.lock().await.next(&client).await?) }.boxed()
        });
        let reply = asking.await?;
        let index = reply.headers.index.unwrap_or_default();
        // The index of one service also falls when its last instance takes another name. The index of
        // all services then shows that the server is not behind.
        if index < self.newest
            && self.reader.names(self.datacenter.as_deref()).await?.index <= self.newest
            && self.behind_since.get_or_insert_with(Instant::now).elapsed() < RECOVERY
        {
            return Err(Reason::ConsulStale.because(
                "Consul answers with older data than before, so a server lags or has lost its data",
            ));
        }
        (self.newest, self.behind_since) = (index, None);
        Ok(reply)
    }
}

/// Follows the names of all services in a datacenter.
pub struct NameWatch(Watch<BTreeMap<String, Option<Vec<String>>>>);

impl NameWatch {
    /// The list is long and changes with every instance, so it is read at most this often.
    const GAP: Duration = Duration::from_millis(250);

    pub fn new(reader: Arc<Reader>, datacenter: Option<&str>) -> Self {
        Self(Watch::new(reader, catalog::services(), datacenter))
    }

    pub(super) fn is_unbroken(&self) -> bool {
        self.0.is_unbroken()
    }

    pub async fn next(&mut self) -> Result<Names, Problem> {
        let reply = self.0.next().await?;
        self.0.rest(Self::GAP);
        Ok(reply.into())
    }
}
