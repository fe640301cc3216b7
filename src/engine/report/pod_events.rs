//! Puts what is wrong with a pod on the pod itself, where `kubectl describe pod` shows it.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    engine::{context::Context, deadline::Deadline, io::Effects},
    model::{
        key::Key,
        problem::{Problem, Reason},
        time::Timestamp,
    },
};

/// A trouble that ends sooner is not told, so one lost poll does not put an Event on every pod of a node.
const LASTING: Duration = Duration::from_secs(5);
/// The API server keeps an Event for an hour, so a trouble that lasts is told again.
const REPEAT: Duration = Duration::from_mins(30);
/// An outage touches every pod, and must leave room for the Events of restarts.
const IN_A_TICK: usize = 10;

#[derive(Default)]
pub struct PodEvents {
    /// By the registration, and then by the pod's UID and the reason.
    troubles: BTreeMap<Key, BTreeMap<(String, Reason), Trouble>>,
    next: Deadline,
}

struct Trouble {
    pod: String,
    message: String,
    tell_at: Timestamp,
}

impl PodEvents {
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        self.next.time()
    }

    /// Takes all that is now wrong under one registration, by the name of the pod.
    pub fn follow(
        &mut self,
        context: &Context,
        registration: &Key,
        problems: &[(String, Problem)],
    ) {
        let (before, mut troubles) =
            (self.troubles.remove(registration).unwrap_or_default(), BTreeMap::new());
        for (name, Problem { reason, message }) in problems {
            let Some(pod) = context.cache.pods.get(&registration.sibling(name)) else { continue };
            troubles.entry((pod.uid.clone(), *reason)).or_insert_with_key(|trouble| {
                let tell_at = before.get(trouble).map_or(context.now + LASTING, |it| it.tell_at);
                if tell_at > context.now {
                    self.next.set_by(tell_at);
                }
                Trouble { pod: name.clone(), message: message.clone(), tell_at }
            });
        }
        if !troubles.is_empty() {
            self.troubles.insert(registration.clone(), troubles);
        }
    }

    pub fn forget(&mut self, registration: &Key) {
        self.troubles.remove(registration);
    }

    /// Tells the troubles that are due, and first those that have waited longest.
    pub fn write(&mut self, Context { cache, now, .. }: &Context, effects: &mut Effects) {
        if !self.next.take_if_due(*now) {
            return;
        }
        let mut all: Vec<_> = (self.troubles.iter_mut())
            .flat_map(|(key, troubles)| troubles.iter_mut().map(move |(id, it)| (key, id, it)))
            .collect();
        all.sort_by_key(|(.., trouble)| trouble.tell_at);
        for (place, (registration, (uid, reason), trouble)) in all.into_iter().enumerate() {
            if place < IN_A_TICK && trouble.tell_at <= *now {
                trouble.tell_at = *now + REPEAT;
                if let Some(pod) = cache.pod(&registration.sibling(&trouble.pod), uid) {
                    let note =
                        format!("ServiceRegistration {}: {}", registration.name, trouble.message);
                    effects.warn(&**pod, reason.to_string(), note);
                }
            }
            self.next.set_by(trouble.tell_at.max(now.next_second()));
        }
    }
}
