//! Keeps each registration's finalizer and status.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use super::{
    conditions::without_messages,
    pod_events::PodEvents,
    selectors::Selectors,
    status::{Draft, draft},
    summary::{Leftovers, leftovers, summarise},
    write_queue::{Urgency, WRITES_IN_FLIGHT, WriteQueue},
};
use crate::{
    api::{FINALIZER, ServiceRegistrationStatus},
    engine::{
        context::Context,
        io::{Effects, Request, SubjectKind},
        state::State,
        sync::Reachability,
    },
    model::{key::Key, origin::Origin, problem::Problem, resource::Registration, time::Timestamp},
};

/// With the tick that notices it, an unreachable agent holds a deletion for under a minute.
const FINALIZER_LIMIT: Duration = Duration::from_secs(58);
const KIND: SubjectKind = SubjectKind::Registration;
/// When every registration has news, each is written within this many ticks.
const TICKS_FOR_ALL: usize = 10;

#[derive(Default)]
pub struct Registrations {
    /// Those whose finalizer or status may be out of date.
    stale: BTreeSet<Key>,
    /// The stale ones that have yet to get their turn in this tick.
    line: VecDeque<Key>,
    /// How many more statuses this tick may write. Finalizers do not count, since pods wait for them.
    allowance: usize,
    /// How many of those may change only messages, however many registrations there are.
    rewordings: usize,
    /// Those whose status shows no matched pod.
    empty: BTreeSet<Key>,
    /// When this leader saw that each is being deleted.
    deleting_since: BTreeMap<Key, Timestamp>,
    /// The problems of former registries, which every status shows.
    former_problems: Vec<Problem>,
    selectors: Selectors,
    pod_events: PodEvents,
}

impl Registrations {
    pub fn new(context: &Context) -> Self {
        Self { selectors: Selectors::inherited(context), ..Self::default() }
    }

    pub fn poll_timeout(&self) -> Option<Timestamp> {
        self.pod_events.poll_timeout()
    }

    pub fn note(&mut self, key: &Key) {
        if !self.stale.contains(key) {
            self.stale.insert(key.clone());
        }
    }

    pub fn note_all(&mut self, context: &Context) {
        self.stale.extend(context.cache.registrations.all().map(|it| it.meta.key.clone()));
    }

    pub fn on_registration(&mut self, context: &Context, key: &Key) {
        if context.cache.registrations.get(key).is_some_and(|it| it.meta.deleting) {
            self.deleting_since.entry(key.clone()).or_insert(context.now);
        } else {
            self.deleting_since.remove(key);
        }
        if context.cache.registrations.get(key).is_some_and(|it| it.status.matched_pods == 0) {
            self.empty.insert(key.clone());
        } else {
            self.empty.remove(key);
        }
        self.note(key);
    }

    /// A pod that no registration matches may still show that an empty one has missed it.
    pub fn on_pod(&mut self, Context { cache, .. }: &Context, pod: &Key) {
        let found = cache.pods.get(pod).map(|pod| &**pod);
        let empty =
            self.empty.range(pod.sibling("")..).take_while(|it| it.namespace == pod.namespace);
        for registration in empty.filter_map(|key| cache.registrations.get(key)) {
            if self.selectors.bears_on(registration, found) {
                self.stale.insert(registration.meta.key.clone());
            }
        }
    }

    pub fn on_instance(&mut self, context: &Context, origin: &Origin) {
        self.selectors.on_instance(context, origin);
    }

    pub fn tell_pods(&mut self, context: &Context, effects: &mut Effects) {
        self.pod_events.write(context, effects);
    }

    pub fn follow_former_problems(&mut self, state: &State) {
        if self.former_problems != state.registries.former_problems() {
            self.former_problems = state.registries.former_problems().into();
            self.note_all(&state.context);
        }
    }

    pub fn has_stale(&self) -> bool {
        !self.stale.is_empty()
    }

    /// Begins a tick's writes, which then go out as earlier ones are answered.
    pub fn line_up(&mut self, context: &Context, queue: &WriteQueue) {
        self.line = queue.in_turn(KIND, self.stale.iter()).into();
        self.rewordings = WRITES_IN_FLIGHT;
        self.allowance =
            WRITES_IN_FLIGHT.max(context.cache.registrations.count().div_ceil(TICKS_FOR_ALL));
    }

    /// A registration stays stale until there is nothing to write, and nothing that it waits for.
    pub fn write(&mut self, state: &State, queue: &mut WriteQueue, effects: &mut Effects) {
        let now = state.context.now;
        while self.allowance > 0
            && queue.has_spare_room(KIND)
            && let Some(key) = self.line.pop_front()
        {
            let Some(registration) = state.context.cache.registrations.get(&key) else {
                self.stale.remove(&key);
                self.selectors.forget(&key);
                self.pod_events.forget(&key);
                continue;
            };
            if !queue.is_open(KIND, &key, now) {
                continue;
            }
            let leftovers = leftovers(state, &key);
            // After a write of the finalizer has failed, the status gets a turn to say so.
            if !queue.urgent_write_failed(KIND, &key)
                && let Some(finalizers) = self.finalizers(state, registration, &leftovers, effects)
            {
                if queue.send((&**registration).into(), Urgency::NextInLine, now) {
                    effects.request(Request::SetFinalizers(registration.meta.clone(), finalizers));
                }
                continue;
            }
            let failure = queue.take_failure(KIND, &key);
            let Some(summary) = summarise(state, queue, registration) else { continue };
            let is_settled =
                leftovers.is_empty() && registration.has_finalizer() != registration.meta.deleting;
            let Draft { status, for_pods } =
                draft(state, &self.selectors, registration, (summary, leftovers), failure);
            if status.matched_pods > 0 {
                self.selectors.on_match(&key);
            }
            self.pod_events.follow(&state.context, &key, &for_pods);
            let old = &registration.status;
            let urgency = if gist(&status) == gist(old) { Urgency::Wording } else { Urgency::Soon };
            if status != *old {
                let is_rewording = urgency == Urgency::Wording;
                if (!is_rewording || self.rewordings > 0)
                    && queue.send((&**registration).into(), urgency, now)
                {
                    self.rewordings -= usize::from(is_rewording);
                    self.allowance -= 1;
                    effects
                        .request(Request::SetRegistrationStatus(registration.meta.clone(), status));
                }
            } else if is_settled {
                self.stale.remove(&key);
            }
        }
    }

    /// Whether a write would find anything to do for a registration that is not taken to be stale.
    #[cfg(test)]
    pub fn has_missed(
        &self,
        state: &State,
        queue: &WriteQueue,
        registration: &Registration,
    ) -> bool {
        let key = &registration.meta.key;
        !self.stale.contains(key)
            && summarise(state, queue, registration).is_some_and(|summary| {
                let leftovers = leftovers(state, key);
                draft(state, &self.selectors, registration, (summary, leftovers), None).status
                    != registration.status
            })
    }

    /// The finalizers that the registration should have, if they differ from those that it has.
    fn finalizers(
        &self,
        state: &State,
        registration: &Registration,
        leftovers: &Leftovers,
        effects: &mut Effects,
    ) -> Option<Vec<String>> {
        let key = &registration.meta.key;
        let others = registration.finalizers.iter().filter(|it| *it != FINALIZER).cloned();
        let since = match (self.deleting_since.get(key), registration.has_finalizer()) {
            (None, false) => return Some(others.chain([FINALIZER.into()]).collect()),
            (Some(since), true) => *since,
            (None, true) | (Some(_), false) => return None,
        };
        let mut registries = state.registries.all();
        let is_unheard = registries.any(|it| matches!(it.reachability(), Reachability::NotYet));
        if is_unheard || !leftovers.is_empty() {
            if state.context.now.since(since) < FINALIZER_LIMIT {
                return None;
            }
            let note = "Consul has not confirmed that every instance is gone; \
                        the rest will be removed when their agents answer";
            tracing::warn!(registration = %key, "{note}");
            effects.warn(registration, "InstancesLeft", note);
        }
        Some(others.collect())
    }
}

/// A status without its wording.
fn gist(status: &ServiceRegistrationStatus) -> ServiceRegistrationStatus {
    let mut gist = ServiceRegistrationStatus {
        conditions: without_messages(&status.conditions),
        ..status.clone()
    };
    gist.problems.iter_mut().for_each(|problem| problem.message.clear());
    gist
}
