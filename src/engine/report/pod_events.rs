//! Puts what is wrong with a pod on the pod itself, where `kubectl describe pod` shows it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use arcstr::ArcStr;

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
    troubles: BTreeMap<Key, BTreeMap<(ArcStr, Reason), Trouble>>,
    next: Deadline,
}

struct Trouble {
    pod: ArcStr,
    message: String,
    tell_at: Timestamp,
    state: Telling,
}

#[derive(Clone, Copy, PartialEq)]
enum Telling {
    Untold,
    Told,
    /// It was told, and has ended. It is remembered, so that one which comes and goes is not told each time.
    Over,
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
        problems: &[(ArcStr, Problem)],
    ) {
        let mut troubles = self.troubles.remove(registration).unwrap_or_default();
        let mut current = BTreeSet::new();
        for (name, Problem { reason, message }) in problems {
            let Some(pod) = context.cache.pods.get(&registration.sibling(name)) else { continue };
            let id = (pod.uid.clone(), *reason);
            if !current.insert(id.clone()) {
                continue;
            }
            let (tell_at, state) = match troubles.get(&id) {
                None => (context.now + LASTING, Telling::Untold),
                Some(it) if it.state == Telling::Over => {
                    (it.tell_at.max(context.now + LASTING), Telling::Told)
                }
                Some(it) => (it.tell_at, it.state),
            };
            if tell_at > context.now {
                self.next.set_by(tell_at);
            }
            troubles.insert(
                id,
                Trouble { pod: name.clone(), message: message.clone(), tell_at, state },
            );
        }
        troubles.retain(|id, trouble| {
            if !current.contains(id) && trouble.state != Telling::Untold {
                trouble.state = Telling::Over;
            }
            current.contains(id) || trouble.state == Telling::Over
        });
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
        self.troubles.retain(|_, troubles| {
            troubles.retain(|_, it| it.state != Telling::Over || it.tell_at > *now);
            !troubles.is_empty()
        });
        let mut all: Vec<_> = (self.troubles.iter_mut())
            .flat_map(|(key, troubles)| troubles.iter_mut().map(move |(id, it)| (key, id, it)))
            .collect();
        all.sort_by_key(|(.., trouble)| trouble.tell_at);
        for (place, (registration, (uid, reason), trouble)) in all.into_iter().enumerate() {
            if place < IN_A_TICK && trouble.tell_at <= *now {
                (trouble.tell_at, trouble.state) = (*now + REPEAT, Telling::Told);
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
