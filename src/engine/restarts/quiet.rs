//! The policies that have news, but no failing pod and no restart. Only their statuses are at stake, so
//! they wait in line for room to write. After a takeover, that is nearly every policy.

use std::collections::BTreeSet;

use crate::{
    engine::{deadline::Deadline, queue::FairQueue},
    model::{key::Key, time::Timestamp},
};

#[derive(Default)]
pub struct QuietPolicies {
    line: FairQueue<Key>,
    /// Those that have had a turn, and get another at the next tick unless they are settled by then.
    unsettled: BTreeSet<Key>,
    tick: Deadline,
}

impl QuietPolicies {
    pub fn note(&mut self, policy: &Key) {
        self.line.push(&policy.namespace, policy);
    }

    pub fn take_turn(&mut self, now: Timestamp) -> Option<Key> {
        if self.tick.take_if_due(now) {
            for policy in std::mem::take(&mut self.unsettled) {
                self.note(&policy);
            }
        }
        let policy = self.line.pop()?;
        self.unsettled.insert(policy.clone());
        self.tick.set_by_next_tick(now);
        Some(policy)
    }

    pub fn settle(&mut self, policy: &Key) {
        self.unsettled.remove(policy);
    }

    pub fn is_empty(&self) -> bool {
        self.line.is_empty() && self.unsettled.is_empty()
    }

    #[cfg(test)]
    pub fn contains(&self, policy: &Key) -> bool {
        self.line.contains(policy) || self.unsettled.contains(policy)
    }
}
