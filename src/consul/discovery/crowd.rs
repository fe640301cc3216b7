//! The services of one datacenter that have no trigger of their own, and the three that they share.
//!
//! | Trigger | Wakes for | Tells which service |
//! |---|---|---|
//! | All checks | A check that changes, comes or goes, on a service or a node | Yes |
//! | All names | Any change to any instance | Only if a name or a tag came or went altogether |
//! | All nodes | A node's new address | No |
//!
//! A change that names no service starts a sweep, which reads each of them in turn. Those that are
//! followed by tag have a sweep of their own, so that a failover does not wait for all the others.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{
    feed::Feed,
    reader::{Names, Reader},
    watch::{NameWatch, Watch},
};
use crate::{
    consul::client::endpoints::{
        catalog,
        health::{self, CheckVersion},
    },
    model::problem::Problem,
};

/// The time between two reads of a sweep.
const STRIDE: Duration = Duration::from_millis(10);
/// A sweep also runs after this long, for a change that came and went between two replies.
const LONGEST_REST: Duration = Duration::from_mins(5);
/// The list of all checks costs the servers in proportion to its length, so a long one is read less often.
const REST_FOR_EACH_CHECK: Duration = Duration::from_micros(20);

#[derive(Default)]
pub(super) struct Crowd(Mutex<Vec<Weak<Feed>>>);

impl Crowd {
    pub fn admit(&self, feed: &Arc<Feed>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::downgrade(feed));
    }

    fn members(&self) -> Vec<Arc<Feed>> {
        let mut members = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        members.retain(|feed| feed.strong_count() > 0);
        members.iter().filter_map(Weak::upgrade).collect()
    }
}

/// Runs until the crowd has been dropped.
pub(super) async fn run(crowd: Weak<Crowd>, reader: Arc<Reader>, datacenter: Option<String>) {
    let triggers = Triggers { crowd, reader, datacenter, sweeps: Default::default() };
    tokio::select! {
        _ = futures::future::join3(triggers.checks(), triggers.names(), triggers.nodes()) => {}
        () = triggers.sweep(false) => {}
        () = triggers.sweep(true) => {}
    }
}

struct Triggers {
    crowd: Weak<Crowd>,
    reader: Arc<Reader>,
    datacenter: Option<String>,
    /// The second is for the services that are followed by tag.
    sweeps: [Notify; 2],
}

impl Triggers {
    fn is_needed(&self) -> bool {
        self.crowd.strong_count() > 0
    }

    fn members(&self) -> Vec<Arc<Feed>> {
        self.crowd.upgrade().map(|crowd| crowd.members()).unwrap_or_default()
    }

    fn nudge(&self, is_meant: impl Fn(&Feed) -> bool) {
        self.members().iter().filter(|feed| is_meant(feed)).for_each(|feed| feed.nudge());
    }

    /// Tells every member of a fault. At the start and after a fault, all are read.
    fn settle<T>(&self, was_unbroken: bool, outcome: Result<T, Problem>) -> Option<T> {
        match &outcome {
            Ok(_) if was_unbroken => {}
            Ok(_) => self.nudge(|_| true),
            Err(problem) => self.members().iter().for_each(|it| it.publish(Err(problem.clone()))),
        }
        outcome.ok()
    }

    async fn checks(&self) {
        let get = health::all_check_versions();
        let mut watch = Watch::new(self.reader.clone(), get, self.datacenter.as_deref());
        let mut old = Digests::default();
        while self.is_needed() {
            let Some(reply) = self.settle(watch.is_unbroken(), watch.next().await) else {
                continue;
            };
            watch.rest(REST_FOR_EACH_CHECK * reply.content.len().try_into().unwrap_or(u32::MAX));
            let new = Digests::of(reply.content);
            let services = differing(&old.services, &new.services);
            let nodes = differing(&old.nodes, &new.nodes);
            self.nudge(|feed| {
                services.contains(&feed.subject.name.to_lowercase()) || feed.may_be_on(&nodes)
            });
            old = new;
        }
    }

    async fn names(&self) {
        let mut watch = NameWatch::new(self.reader.clone(), self.datacenter.as_deref());
        let mut old = None::<Names>;
        while self.is_needed() {
            let Some(new) = self.settle(watch.is_unbroken(), watch.next().await) else { continue };
            if let Some(old) = old {
                let names = differing(&old.tags, &new.tags);
                self.nudge(|feed| names.contains(&feed.subject.name.to_lowercase()));
                if old.index != new.index {
                    self.start_sweeps();
                }
            }
            old = Some(new);
        }
    }

    async fn nodes(&self) {
        let get = catalog::nodes().ignoring_content();
        let mut watch = Watch::new(self.reader.clone(), get, self.datacenter.as_deref());
        let mut old = None;
        while self.is_needed() {
            let Some(reply) = self.settle(watch.is_unbroken(), watch.next().await) else {
                continue;
            };
            watch.rest(Duration::from_secs(1));
            if old.replace(reply.headers.index).is_some_and(|old| old != reply.headers.index) {
                self.start_sweeps();
            }
        }
    }

    fn start_sweeps(&self) {
        self.sweeps.iter().for_each(Notify::notify_one);
    }

    async fn sweep(&self, is_by_tag: bool) {
        loop {
            timeout(LONGEST_REST, self.sweeps[usize::from(is_by_tag)].notified()).await.ok();
            for feed in self.members().iter().filter(|feed| feed.is_by_tag == is_by_tag) {
                feed.nudge();
                sleep(STRIDE).await;
            }
        }
    }
}

/// A number for each service and each node, which changes when one of its checks does.
#[derive(Default)]
struct Digests {
    services: BTreeMap<String, u64>,
    nodes: BTreeMap<String, u64>,
}

impl Digests {
    fn of(checks: Vec<CheckVersion>) -> Self {
        let mut digests = Self::default();
        for check in checks {
            let mut hasher = DefaultHasher::new();
            check.hash(&mut hasher);
            let digest = if check.service_name.is_empty() {
                digests.nodes.entry(check.node)
            } else {
                digests.services.entry(check.service_name)
            };
            *digest.or_default() ^= hasher.finish();
        }
        digests
    }
}

/// The keys whose values differ or that only one side has. They are in lower case, because Consul
/// finds a service or a node by its name in any case.
fn differing<V: PartialEq>(
    old: &BTreeMap<String, V>,
    new: &BTreeMap<String, V>,
) -> BTreeSet<String> {
    let changed = old.iter().filter(|(key, value)| new.get(*key) != Some(value)).map(|it| it.0);
    let added = new.keys().filter(|key| !old.contains_key(*key));
    changed.chain(added).map(|key| key.to_lowercase()).collect()
}
