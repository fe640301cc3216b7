//! Builds the conditions of a status, and turns those that change into Events.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{
    api::DEGRADED,
    engine::{
        cache::Cache,
        io::{Effects, Event, Request, Subject, SubjectKind},
    },
    model::{key::Key, problem::Reason, resource::Meta, time::Timestamp},
};

/// For each object and each type of condition, the reason of the trouble that was last told of.
#[derive(Default)]
pub struct Troubles(BTreeMap<(SubjectKind, Key), BTreeMap<String, String>>);

impl Troubles {
    /// An earlier leader has told of the troubles that the cached statuses show.
    pub fn inherited(cache: &Cache) -> Self {
        let mut troubles = Self::default();
        for registration in cache.registrations.all() {
            troubles.note(&(&**registration).into(), &registration.status.conditions);
        }
        for policy in cache.policies.all() {
            troubles.note(&(&**policy).into(), &policy.status.conditions);
        }
        troubles
    }

    /// Emits an Event when trouble begins or ends. Pods that come and go are no trouble.
    pub fn tell(&mut self, about: &Subject, conditions: &[Condition], effects: &mut Effects) {
        let troubles = self.0.entry((about.kind, about.key.clone())).or_default();
        if conditions.iter().all(|it| it.type_ != DEGRADED)
            && let Some(reason) = troubles.remove(DEGRADED)
        {
            let note = format!("{reason} no longer applies");
            tracing::info!(kind = ?about.kind, object = %about.key, "{note}");
            let (about, reason) = (about.clone(), "Recovered".into());
            effects.request(Request::Emit(Event { about, warning: false, reason, note }));
        }
        for condition in self.note(about, conditions) {
            let Condition { type_, status, reason, message, .. } = condition;
            tracing::info!(kind = ?about.kind, object = %about.key, reason, "{type_} is {status}: {message}");
            let (about, reason, note) = (about.clone(), reason.clone(), message.clone());
            effects.request(Request::Emit(Event {
                about,
                warning: is_trouble(condition),
                reason,
                note,
            }));
        }
    }

    /// Gives the conditions that are news.
    fn note<'a>(&mut self, about: &Subject, conditions: &'a [Condition]) -> Vec<&'a Condition> {
        let troubles = self.0.entry((about.kind, about.key.clone())).or_default();
        let is_news = |condition: &&Condition| {
            let Condition { type_, reason, .. } = condition;
            match () {
                () if is_under_way(condition) => false,
                () if is_trouble(condition) => {
                    troubles.insert(type_.clone(), reason.clone()).as_ref() != Some(reason)
                }
                () => troubles.remove(type_).is_some(),
            }
        };
        conditions.iter().filter(is_news).collect()
    }

    pub fn forget(&mut self, kind: SubjectKind, key: &Key) {
        self.0.remove(&(kind, key.clone()));
    }
}

/// Whether it only says that something is under way.
pub fn is_under_way(condition: &Condition) -> bool {
    matches!(&*condition.reason, "Registering" | "Deregistering" | "Unconfirmed")
}

fn is_trouble(condition: &Condition) -> bool {
    (condition.type_ == "Ready") != (condition.status == "True")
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

/// The condition is absent while all is well, which leaves its column in `kubectl get` blank.
pub fn degraded(
    fault: Option<(Reason, String)>,
    old: &[Condition],
    meta: &Meta,
    now: Timestamp,
) -> Option<Condition> {
    let (reason, message) = fault?;
    Some(condition(DEGRADED, (true, reason.to_string(), message), old, meta, now))
}

pub fn without_messages(conditions: &[Condition]) -> Vec<Condition> {
    conditions.iter().map(|c| Condition { message: String::new(), ..c.clone() }).collect()
}
