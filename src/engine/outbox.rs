//! Paces the writes to our two kinds of resource, and turns changed conditions into Events.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{Event, Request, SaveError, Subject, SubjectKind, io::Effects};
use crate::model::{
    index::{Cached, Table},
    key::Key,
    resource::Meta,
    time::Timestamp,
};

/// For each kind, so that a busy one cannot crowd out another.
const WRITES_IN_FLIGHT: usize = 16;
/// The same, with those that cannot wait.
const URGENT_WRITES_IN_FLIGHT: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    /// The record of a restart, or a gate that opens or shuts.
    Now,
    /// A finalizer. On a first start every registration needs one, and each call takes a connection.
    NextInLine,
    Soon,
    /// Only messages differ, as they do at every run of a script that prints the time.
    Wording,
}

#[derive(Default)]
pub(super) struct WriteQueue {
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
    /// For each type of condition, the reason of the trouble that was last told of.
    troubles: BTreeMap<String, String>,
}

impl WriteQueue {
    pub fn has_room(&self, kind: SubjectKind) -> bool {
        self.in_flight.get(&kind).is_none_or(|&count| count < URGENT_WRITES_IN_FLIGHT)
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
    pub fn in_turn<T: Cached>(&self, kind: SubjectKind, table: &Table<T>) -> Vec<Arc<T>> {
        let mut objects: Vec<_> = table.all().cloned().collect();
        objects.sort_by_cached_key(|it| {
            self.slots.get(&(kind, it.key())).map(|slot| slot.sent_at).unwrap_or_default()
        });
        objects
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

    pub fn retain(&mut self, exists: impl Fn(SubjectKind, &Key) -> bool) {
        self.slots.retain(|(kind, key), slot| slot.busy || exists(*kind, key));
    }

    /// Emits an Event when trouble begins or ends. Pods that come and go are no trouble.
    pub fn tell_of_conditions(
        &mut self,
        about: &Subject,
        conditions: &[Condition],
        effects: &mut Effects,
    ) {
        let troubles = &mut self.slots.entry((about.kind, about.key.clone())).or_default().troubles;
        for Condition { type_, status, reason, message, .. } in conditions {
            let warning = (type_ == "Ready") != (status == "True");
            let is_news = match &**reason {
                "Registering" | "Deregistering" | "Unconfirmed" => false,
                _ if warning => {
                    troubles.insert(type_.clone(), reason.clone()).as_ref() != Some(reason)
                }
                _ => troubles.remove(type_).is_some(),
            };
            if is_news {
                tracing::info!(kind = ?about.kind, object = %about.key, reason, "{type_} is {status}: {message}");
                let (about, reason, note) = (about.clone(), reason.clone(), message.clone());
                effects.request(Request::Emit(Event { about, warning, reason, note }));
            }
        }
    }
}

/// A condition from its truth, reason and message. It keeps its time while its truth stands.
pub(super) fn condition(
    kind: &str,
    (holds, reason, message): (bool, String, String),
    old: &[Condition],
    meta: &Meta,
    now: Timestamp,
) -> Condition {
    let status = if holds { "True" } else { "False" };
    let unchanged = old.iter().find(|old| old.type_ == kind && old.status == status);
    Condition {
        type_: kind.into(),
        status: status.into(),
        reason,
        message,
        observed_generation: Some(meta.generation),
        last_transition_time: unchanged.map_or(now.into(), |old| old.last_transition_time.clone()),
    }
}

pub(super) fn without_messages(conditions: &[Condition]) -> Vec<Condition> {
    conditions.iter().map(|c| Condition { message: String::new(), ..c.clone() }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        model::index::Change,
        testing::fixtures::{at, policy},
    };

    #[test]
    fn objects_that_always_have_news_keep_no_other_waiting() {
        let (mut outbox, mut policies) = (WriteQueue::default(), Table::default());
        for number in 0..WRITES_IN_FLIGHT * 3 {
            policies.apply(Change::Applied(policy(&format!("web-{number}"), json!({}))));
        }
        let mut written = Vec::new();
        for now in [1.0, 2.0, 3.0].map(at) {
            let mut turn = outbox.in_turn(SubjectKind::Policy, &policies);
            turn.retain(|policy| outbox.send((&**policy).into(), Urgency::Soon, now));
            assert_eq!(turn.len(), WRITES_IN_FLIGHT);
            for policy in turn {
                outbox.answer(SubjectKind::Policy, &policy.meta.key, Ok(()), now);
                assert!(!written.contains(&policy));
                written.push(policy);
            }
        }
    }
}
