//! The latest that is known of one service, which is read again whenever something nudges it.

use std::sync::Arc;

use tokio::sync::{Notify, watch};

use super::{reader::Reader, watch::Watch};
use crate::{
    consul::client::endpoints::health,
    model::{
        discovery::{Listing, Subject},
        problem::Problem,
    },
};

type Reading = Result<Arc<Listing>, Problem>;

pub(super) struct Feed {
    pub subject: Subject,
    reader: Arc<Reader>,
    reading: watch::Sender<Option<Reading>>,
    nudges: Notify,
}

#[derive(Clone)]
pub struct Subscription {
    feed: Arc<Feed>,
    reading: watch::Receiver<Option<Reading>>,
}

impl Subscription {
    /// Gives nothing until Consul has answered, or has failed for a while.
    pub fn latest(&self) -> Option<Reading> {
        self.reading.borrow().clone()
    }

    pub async fn changed(&mut self) {
        // The sender is part of the feed, which this subscription keeps.
        self.reading.changed().await.ok();
    }

    /// Has the service read again, for a change that wakes no query.
    pub fn refresh(&self) {
        self.feed.nudge();
    }
}

impl Feed {
    pub fn new(subject: Subject, reader: Arc<Reader>) -> (Arc<Self>, Subscription) {
        let (sender, reading) = watch::channel(None);
        let feed = Arc::new(Self { subject, reader, reading: sender, nudges: Notify::new() });
        (feed.clone(), Subscription { feed, reading })
    }

    /// Gives nothing if the feed has lost its last subscription, and so is ending.
    pub fn join(self: Arc<Self>) -> Option<Subscription> {
        let reading = self.reading.subscribe();
        (self.reading.receiver_count() > 1).then_some(Subscription { feed: self, reading })
    }

    pub fn nudge(&self) {
        self.nudges.notify_one();
    }

    pub fn has_node(&self, is_meant: impl Fn(&str) -> bool) -> bool {
        let reading = self.reading.borrow();
        let Some(Ok(listing)) = &*reading else { return false };
        listing.instances.iter().any(|instance| is_meant(&instance.key.node))
    }

    /// A fault that goes on keeps its first message, so that status is not written at each attempt.
    pub fn publish(&self, new: Reading) {
        self.reading.send_if_modified(|reading| {
            let is_news = match (&*reading, &new) {
                (Some(Err(old)), Err(new)) => old.reason != new.reason,
                (old, new) => old.as_ref() != Some(new),
            };
            if is_news {
                *reading = Some(new);
            }
            is_news
        });
    }

    /// Reads at each nudge, until the last subscription is dropped.
    pub async fn run(self: Arc<Self>) {
        let Subject { name, datacenter, .. } = &self.subject;
        let mut watch =
            Watch::new(self.reader.clone(), health::service(name), datacenter.as_deref());
        let reading = async {
            loop {
                match watch.now().await {
                    Ok(reply) => {
                        self.publish(Ok(self.reader.listing(name, reply.content).await.into()));
                        self.nudges.notified().await;
                    }
                    Err(problem) => self.publish(Err(problem)),
                }
            }
        };
        tokio::select! {
            () = reading => {}
            () = self.reading.closed() => {}
        }
    }

    /// Nudges whenever Consul ends a query on this service. A query is never dropped halfway, because
    /// Consul would count its connection until the wait ran out.
    pub async fn trigger(self: Arc<Self>) {
        let Subject { name, datacenter, .. } = &self.subject;
        let get = health::service(name).ignoring_content();
        let mut watch = Watch::new(self.reader.clone(), get, datacenter.as_deref());
        while !self.reading.is_closed() {
            match watch.next().await {
                Ok(_) => self.nudge(),
                Err(problem) => self.publish(Err(problem)),
            }
        }
    }
}
