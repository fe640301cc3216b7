//! Builds the conditions of a status, and turns those that change into Events.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{
    engine::io::{Effects, Event, Request, Subject, SubjectKind},
    model::{key::Key, resource::Meta, time::Timestamp},
};

/// For each object and each type of condition, the reason of the trouble that was last told of.
#[derive(Default)]
pub struct Troubles(BTreeMap<(SubjectKind, Key), BTreeMap<String, String>>);

impl Troubles {
    /// Emits an Event when trouble begins or ends. Pods that come and go are no trouble.
    pub fn tell(&mut self, about: &Subject, conditions: &[Condition], effects: &mut Effects) {
        let troubles = self.0.entry((about.kind, about.key.clone())).or_default();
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

    pub fn forget(&mut self, kind: SubjectKind, key: &Key) {
        self.0.remove(&(kind, key.clone()));
    }
}

/// A condition from its truth, reason and message. It keeps its time while its truth stands.
pub fn condition(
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

pub fn without_messages(conditions: &[Condition]) -> Vec<Condition> {
    conditions.iter().map(|c| Condition { message: String::new(), ..c.clone() }).collect()
}
