//! The latest that is known of one service, which is read again whenever something nudges it.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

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
    pub is_by_tag: bool,
    reader: Arc<Reader>,
    reading: watch::Sender<Option<Reading>>,
    /// False while a read is under way, whose reply may show other nodes than the last did.
    is_settled: AtomicBool,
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
    pub fn new(
        subject: Subject,
        is_by_tag: bool,
        reader: Arc<Reader>,
    ) -> (Arc<Self>, Subscription) {
        let (sender, reading) = watch::channel(None);
        let feed = Arc::new(Self {
            subject,
            is_by_tag,
            reader,
            reading: sender,
            is_settled: false.into(),
            nudges: Notify::new(),
        });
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

    /// Whether an instance may be on one of these nodes, whose names are in lower case.
    pub fn may_be_on(&self, nodes: &BTreeSet<String>) -> bool {
        if nodes.is_empty() {
            return false;
        }
        let is_settled = self.is_settled.load(Ordering::SeqCst);
        match &*self.reading.borrow() {
            Some(Ok(listing)) if is_settled => {
                listing.instances.iter().any(|it| nodes.contains(&it.key.node.to_lowercase()))
            }
            _ => true,
        }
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
                        self.is_settled.store(true, Ordering::SeqCst);
                        self.nudges.notified().await;
                        self.is_settled.store(false, Ordering::SeqCst);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{consul::ConsulClusters, testing::fixtures::settings};

    #[tokio::test]
    async fn a_change_of_any_node_concerns_a_feed_whose_read_is_under_way() {
        let (settings, _) = settings(&[("default", "http://127.0.0.1:1")]);
        let clusters = ConsulClusters::new([("default".into(), Default::default())], None, 99);
        let (jobs, _) = futures::channel::mpsc::unbounded();
        let address = &settings.clusters["default"].address;
        let discovery = clusters.discovery(address, &Arc::default(), jobs).unwrap();
        let subject = Subject { cluster: "default".into(), datacenter: None, name: "db".into() };
        let (feed, nodes) = (discovery.follow(&subject, false).feed, ["vm".into()].into());
        feed.publish(Ok(Arc::default()));

        assert!(feed.may_be_on(&nodes) && !feed.may_be_on(&BTreeSet::new()));
        feed.is_settled.store(true, Ordering::SeqCst);
        assert!(!feed.may_be_on(&nodes));
    }
}
