//! The pods that have only just turned Ready, and that kube-proxy may not send traffic to yet.

use std::{collections::BTreeMap, time::Duration};

use crate::model::{key::Key, time::Timestamp};

/// The pod must reach its `EndpointSlice`, and kube-proxy applies changes at most once a second.
const PROXY_LAG: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Settling(BTreeMap<Key, Timestamp>);

impl Settling {
    pub fn begin(&mut self, pod: &Key, now: Timestamp) {
        self.0.insert(pod.clone(), now + PROXY_LAG);
    }

    pub fn forget(&mut self, pod: &Key) {
        self.0.remove(pod);
    }

    pub fn contains(&self, pod: &Key) -> bool {
        self.0.contains_key(pod)
    }

    pub fn poll_timeout(&self) -> Option<Timestamp> {
        self.0.values().min().copied()
    }

    pub fn take_settled(&mut self, now: Timestamp) -> Vec<Key> {
        self.0.extract_if(.., |_, end| *end <= now).map(|(pod, _)| pod).collect()
    }
}
