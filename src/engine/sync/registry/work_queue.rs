//! Queues the entries that need a write.

use std::collections::{BTreeMap, BTreeSet};

use super::{entry::Entry, writes::Next};
use crate::{
    engine::queue::FairQueue,
    model::{instance::ServiceId, registry::Write, time::Timestamp},
};

#[derive(Clone, Copy)]
enum Class {
    /// A removal or a changed status, which keeps a dead pod out of Consul or lets a live one in.
    News,
    Registration,
    /// A result that only starts a TTL again, or rewords a check.
    Refresh,
}

/// The classes take turns, so that however slow Consul is, none of them starves.
const TURNS: [Class; 4] = [Class::News, Class::Registration, Class::News, Class::Refresh];

/// Holds IDs and not writes, so what is sent is always what is wanted at that moment.
#[derive(Debug, Default)]
pub(super) struct WorkQueue {
    /// One for each class.
    queues: [FairQueue<ServiceId>; 3],
    turn: usize,
    retries: BTreeSet<(Timestamp, ServiceId)>,
    /// Entries that have changed, for the other components to hear of.
    pub changed: BTreeSet<ServiceId>,
}

impl WorkQueue {
    /// Looks at an entry after any change to it.
    pub fn review(&mut self, id: &ServiceId, entry: &mut Entry, now: Timestamp) {
        let (has_new_instance, next) = (entry.settle_applied(), entry.next(id, now));
        if entry.has_changed(now) || has_new_instance {
            self.changed.insert(id.clone());
        }
        let is_at_rest = matches!(next, Next::Nothing) && entry.is_at_rest();
        entry.review_at = if is_at_rest { entry.next_lapse(now) } else { Some(now) };
        let class = match next {
            Next::Write(Write::Register(_)) => Class::Registration,
            Next::Write(Write::UpdateCheck { name, result })
                if entry
                    .reading(&name)
                    .is_some_and(|shown| shown.result.status == result.status) =>
            {
                Class::Refresh
            }
            Next::Write(_) => Class::News,
            Next::RetryAt(at) => {
                self.retries.insert((at, id.clone()));
                return;
            }
            Next::Nothing => return,
        };
        self.queues[class as usize].push(entry.origin.namespace(), id);
    }

    pub fn is_empty(&self) -> bool {
        self.queues.iter().all(FairQueue::is_empty)
    }

    pub fn has_registrations(&self) -> bool {
        !self.queues[Class::Registration as usize].is_empty()
    }

    pub fn next_retry(&self) -> Option<Timestamp> {
        self.retries.first().map(|(at, _)| *at)
    }

    pub fn wake_retries(&mut self, entries: &mut BTreeMap<ServiceId, Box<Entry>>, now: Timestamp) {
        while self.next_retry().is_some_and(|at| at <= now) {
            if let Some((_, id)) = self.retries.pop_first()
                && let Some(entry) = entries.get_mut(&id)
            {
                self.review(&id, entry, now);
            }
        }
    }

    pub fn pop(&mut self) -> Option<ServiceId> {
        (0..TURNS.len()).find_map(|_| {
            let class = TURNS[self.turn];
            self.turn = (self.turn + 1) % TURNS.len();
            self.queues[class as usize].pop()
        })
    }
}
