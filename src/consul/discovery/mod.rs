//! Follows the instances of many services, within the 200 connections that Consul allows a client.
//!
//! ```text
//! trigger of its own ──┐
//!                      ├─ nudge ─▶ Feed ─ reads the service ─▶ Subscription
//! triggers of a Crowd ─┘
//! ```
//!
//! A trigger is a blocking query, which takes a connection while Consul holds it. A cluster has a
//! number of seats, and each service with a seat has a trigger of its own. That is exact, and costs
//! the servers least. The other services form a crowd, which shares three triggers.

mod crowd;
mod feed;
mod reader;
mod watch;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use futures::{FutureExt, channel::mpsc, future::BoxFuture};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::{crowd::Crowd, feed::Feed};
pub use self::{
    feed::Subscription,
    reader::{Names, Reader},
    watch::NameWatch,
};
use super::{client::Lanes, servers::Servers};
use crate::{model::discovery::Subject, telemetry::Metrics};

/// This leaves half of Consul's limit to the registries, and to queries that a former term left.
const SEATS: usize = 96;

/// Takes the futures that must run for as long as anything is followed.
pub type Jobs = mpsc::UnboundedSender<BoxFuture<'static, ()>>;

/// The followed services of one cluster.
pub struct Discovery {
    local: Arc<Reader>,
    /// Other datacenters have a lane of their own, so that a slow one does not delay the local one.
    remote: Arc<Reader>,
    seats: Arc<Semaphore>,
    /// A crowd is slow to notice that a tag has moved, so these seats are kept for those who care.
    kept_for_tags: usize,
    followed: Mutex<Followed>,
    jobs: Jobs,
    _files: Option<OwnedSemaphorePermit>,
}

#[derive(Default)]
struct Followed {
    feeds: HashMap<(Subject, bool), Weak<Feed>>,
    crowds: HashMap<Option<String>, Weak<Crowd>>,
}

impl Discovery {
    pub(super) fn new(
        cluster: &str,
        servers: [Servers; 2],
        lanes: &Lanes,
        metrics: &Arc<Metrics>,
        jobs: Jobs,
    ) -> Self {
        let [local, remote] = servers.map(|it| Arc::new(Reader::new(cluster, it, metrics.clone())));
        let files = lanes.reserve(SEATS);
        let seats = files.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        Self {
            local,
            remote,
            seats: Semaphore::new(seats).into(),
            kept_for_tags: seats / 3,
            followed: Mutex::default(),
            jobs,
            _files: files,
        }
    }

    pub fn reader(&self, datacenter: Option<&str>) -> &Arc<Reader> {
        if datacenter.is_some() { &self.remote } else { &self.local }
    }

    /// Follows a service until its last subscription is dropped.
    pub fn follow(&self, subject: &Subject, is_by_tag: bool) -> Subscription {
        let mut followed = self.followed.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (subject.clone(), is_by_tag);
        if let Some(shared) = followed.feeds.get(&key).and_then(Weak::upgrade).and_then(Feed::join)
        {
            return shared;
        }
        let reader = self.reader(subject.datacenter.as_deref());
        let (feed, subscription) = Feed::new(subject.clone(), is_by_tag, reader.clone());
        followed.feeds.retain(|_, feed| feed.strong_count() > 0);
        followed.feeds.insert(key, Arc::downgrade(&feed));
        if let Some(seat) = self.seat(is_by_tag) {
            self.start(feed.clone().trigger().map(|()| drop(seat)));
            self.start(feed.run());
        } else {
            let crowd = self.crowd(&mut followed, subject.datacenter.as_deref());
            crowd.admit(&feed);
            self.start(feed.run().map(|()| drop(crowd)));
        }
        subscription
    }

    fn seat(&self, is_by_tag: bool) -> Option<OwnedSemaphorePermit> {
        let may_sit = is_by_tag || self.seats.available_permits() > self.kept_for_tags;
        may_sit.then(|| self.seats.clone().try_acquire_owned().ok())?
    }

    fn crowd(&self, followed: &mut Followed, datacenter: Option<&str>) -> Arc<Crowd> {
        let key = datacenter.map(String::from);
        followed.crowds.retain(|_, crowd| crowd.strong_count() > 0);
        followed.crowds.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let crowd = Arc::default();
            let reader = self.reader(datacenter).clone();
            self.start(crowd::run(Arc::downgrade(&crowd), reader, key.clone()));
            followed.crowds.insert(key, Arc::downgrade(&crowd));
            crowd
        })
    }

    /// Nobody takes the job once the term has ended, and then it need not run.
    fn start(&self, job: impl Future<Output = ()> + Send + 'static) {
        drop(self.jobs.unbounded_send(job.boxed()));
    }
}
