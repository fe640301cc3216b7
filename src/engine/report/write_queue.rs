//! Paces the writes to Kubernetes. Each object has one write in flight at most, and each kind a few.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    engine::io::{SaveError, Subject, SubjectKind},
    model::{key::Key, time::Timestamp},
};

/// For each kind, so that a busy one cannot crowd out another.
pub const WRITES_IN_FLIGHT: usize = 16;
/// The same, with those that cannot wait.
const URGENT_WRITES_IN_FLIGHT: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// The record of a restart, or a gate that opens or shuts.
    Now,
    /// A finalizer. On a first start every registration needs one, and each call takes a connection.
    NextInLine,
    Soon,
    /// Only messages differ, as they do at every run of a script that prints the time.
    Wording,
}

#[derive(Default)]
pub struct WriteQueue {
    slots: BTreeMap<(SubjectKind, Key), Slot>,
    in_flight: BTreeMap<SubjectKind, usize>,
}

#[derive(Default)]
struct Slot {
    busy: bool,
    was_urgent: bool,
    sent_at: Timestamp,
    retry_at: Timestamp,
    failure: Option<String>,
}

impl WriteQueue {
    pub fn has_room(&self, kind: SubjectKind) -> bool {
        self.in_flight.get(&kind).is_none_or(|&count| count < URGENT_WRITES_IN_FLIGHT)
    }

    /// Whether there is room for a write that is not urgent.
    pub fn has_spare_room(&self, kind: SubjectKind) -> bool {
        self.in_flight.get(&kind).is_none_or(|&count| count < WRITES_IN_FLIGHT)
    }

    /// Whether an urgent write could go: there is room, and the object has none in flight, and is
    /// not resting after one that failed.
    pub fn is_open(&self, kind: SubjectKind, key: &Key, now: Timestamp) -> bool {
        self.has_room(kind)
            && self
                .slots
                .get(&(kind, key.clone()))
                .is_none_or(|slot| !slot.busy && slot.retry_at <= now)
    }

    /// The objects, with those first that have waited longest since a write.
    pub fn in_turn<'a>(&self, kind: SubjectKind, keys: impl Iterator<Item = &'a Key>) -> Vec<Key> {
        let mut keys: Vec<_> = keys.cloned().collect();
        keys.sort_by_cached_key(|key| {
            self.slots.get(&(kind, key.clone())).map(|slot| slot.sent_at)
        });
        keys
    }

    /// Whether a write may go now, in which case it is counted as sent.
    pub fn send(&mut self, to: Subject, urgency: Urgency, now: Timestamp) -> bool {
        let in_flight = self.in_flight.entry(to.kind).or_default();
        let slot = self.slots.entry((to.kind, to.key)).or_default();
        let gap = match urgency {
            Urgency::Now | Urgency::NextInLine => Duration::ZERO,
            Urgency::Soon => Duration::from_millis(500),
            Urgency::Wording => Duration::from_secs(10),
        };
        if urgency != Urgency::Now && (*in_flight >= WRITES_IN_FLIGHT || now < slot.sent_at + gap) {
            return false;
        }
        (slot.busy, slot.was_urgent, slot.sent_at) = (true, gap.is_zero(), now);
        *in_flight += 1;
        true
    }

    pub fn answer<T>(
        &mut self,
        kind: SubjectKind,
        key: &Key,
        reply: Result<T, SaveError>,
        now: Timestamp,
    ) -> Option<T> {
        self.in_flight.entry(kind).and_modify(|count| *count = count.saturating_sub(1));
        let slot = self.slots.get_mut(&(kind, key.clone()))?;
        slot.busy = false;
        match reply {
            Ok(saved) => {
                slot.failure = None;
                return Some(saved);
            }
            Err(SaveError::Outdated) => slot.retry_at = now + Duration::from_millis(250),
            Err(SaveError::Failed(why)) => {
                tracing::error!(?kind, object = %key, "cannot write the resource: {why}");
                (slot.retry_at, slot.failure) = (now + Duration::from_secs(5), Some(why));
            }
        }
        None
    }

    /// Why the last write to the object failed.
    pub fn failure(&self, kind: SubjectKind, key: &Key) -> Option<&str> {
        self.slots.get(&(kind, key.clone()))?.failure.as_deref()
    }

    pub fn urgent_write_failed(&self, kind: SubjectKind, key: &Key) -> bool {
        self.slots
            .get(&(kind, key.clone()))
            .is_some_and(|slot| slot.was_urgent && slot.failure.is_some())
    }

    pub fn take_failure(&mut self, kind: SubjectKind, key: &Key) -> Option<String> {
        self.slots.get_mut(&(kind, key.clone()))?.failure.take()
    }

    /// Forgets an object that is gone. If it has a write in flight, this must be called again later.
    pub fn forget(&mut self, kind: SubjectKind, key: &Key) {
        let key = (kind, key.clone());
        if self.slots.get(&key).is_some_and(|slot| !slot.busy) {
            self.slots.remove(&key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::at;

    #[test]
    fn objects_that_always_have_news_keep_no_other_waiting() {
        let (mut queue, kind) = (WriteQueue::default(), SubjectKind::Policy);
        let keys: Vec<_> =
            (0..WRITES_IN_FLIGHT * 3).map(|n| Key::new("shop", &n.to_string())).collect();
        let mut written = Vec::new();
        for now in [1.0, 2.0, 3.0].map(at) {
            let mut turn = queue.in_turn(kind, keys.iter());
            turn.retain(|key| {
                queue.send(Subject { kind, key: key.clone(), uid: "".into() }, Urgency::Soon, now)
            });
            assert_eq!(turn.len(), WRITES_IN_FLIGHT);
            for key in turn {
                queue.answer(kind, &key, Ok(()), now);
                assert!(!written.contains(&key));
                written.push(key);
            }
        }
    }
}
