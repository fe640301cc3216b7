//! Tells Kubernetes how things stand: readiness gates, statuses, finalizers, Events and gauges.
//!
//! This component only reads the others. It is told which objects have news, and looks at no others.
//! Gates are written straight away. Statuses wait for the next tick, which comes on a whole second, so
//! that one write covers a burst of changes.

mod account;
mod conditions;
mod gate_rules;
mod gate_waits;
mod gates;
mod gauges;
mod pod_events;
mod policies;
mod registrations;
mod remarks;
mod selectors;
mod services;
mod shared_names;
mod status;
mod summary;
mod write_queue;

use std::{collections::BTreeMap, time::Duration};

use self::{
    conditions::Troubles, gates::Gates, registrations::Registrations, services::Services,
    shared_names::SharedNames, write_queue::WriteQueue,
};
use super::{
    context::Context,
    deadline::Deadline,
    desired::DesiredInstance,
    io::{Effect, Effects, Gauges, SaveError, Subject, SubjectKind},
    rest::Rest,
    restarts::PolicyReview,
    state::State,
};
use crate::model::{
    account::InstanceAccount,
    instance::ServiceId,
    key::Key,
    origin::{Origin, Source},
    problem::Reason,
    registry_key::RegistryKey,
    resource::{Policy, Registration},
    time::Timestamp,
};

/// An edited registration does not wait for the whole second, though a burst of edits shares a tick.
const AFTER_EDIT: Duration = Duration::from_millis(50);

pub struct Report {
    queue: WriteQueue,
    gates: Gates,
    registrations: Registrations,
    services: Services,
    shared_names: SharedNames,
    troubles: Troubles,
    /// Why each policy's due pods wait, for the gauges.
    holds: BTreeMap<Key, Vec<Reason>>,
    tick: Deadline,
    gauges_rest: Rest,
}

impl Report {
    pub fn new(context: &Context) -> Self {
        let mut gates = Gates::default();
        context.cache.pods.all().for_each(|pod| gates.note(context, &pod.key));
        Self {
            queue: WriteQueue::default(),
            gates,
            registrations: Registrations::new(context),
            services: Services::default(),
            shared_names: SharedNames::default(),
            troubles: Troubles::inherited(&context.cache),
            holds: BTreeMap::new(),
            tick: Deadline::at(context.now),
            gauges_rest: Rest::default(),
        }
    }

    pub fn poll_timeout(&self) -> Option<Timestamp> {
        self.tick.time().into_iter().chain(self.registrations.poll_timeout()).min()
    }

    pub fn on_pod(&mut self, context: &Context, pod: &Key) {
        self.gates.note(context, pod);
        self.registrations.on_pod(context, pod);
        self.forget_if_gone(context, SubjectKind::Pod, pod);
    }

    /// Our right to list the pods of some namespace may have changed.
    pub fn on_rights(&mut self, context: &Context) {
        self.registrations.note_all(context);
    }

    /// One of the rights that the resources of this namespace need has been granted or taken away.
    pub fn on_right(&mut self, context: &Context, namespace: &str) {
        for registration in context.cache.registrations.within(namespace) {
            self.registrations.note(&registration.meta.key);
        }
    }

    pub fn on_registration(&mut self, context: &Context, key: &Key, is_edit: bool) {
        self.registrations.on_registration(context, key);
        self.forget_if_gone(context, SubjectKind::Registration, key);
        if is_edit {
            self.tick.set_by(context.now + AFTER_EDIT);
        }
    }

    pub fn on_policy(&mut self, context: &Context, key: &Key) {
        let is_gone = context.cache.policies.get(key).is_none_or(|policy| policy.meta.deleting);
        if is_gone {
            self.holds.remove(key);
        }
        self.tick.set_by_next_tick(context.now);
        self.forget_if_gone(context, SubjectKind::Policy, key);
    }

    pub fn on_services(&mut self) {
        self.services.note();
    }

    pub fn on_desired(&mut self, origin: &Origin) {
        self.shared_names.on_desired(origin);
    }

    pub fn on_instance(&mut self, context: &Context, origin: &Origin) {
        self.registrations.on_instance(context, origin);
        match origin.source.registration() {
            Some(registration) => self.registrations.note(registration),
            None => self.services.note(),
        }
        if let Some(pod) = &origin.pod {
            self.gates.note(context, &pod.key);
        }
    }

    pub fn on_poll(&mut self, state: &State, registry: &RegistryKey) {
        if registry.node.is_some() {
            self.services.note();
        } else {
            self.gates.on_poll(state, registry);
        }
    }

    /// Takes the answer to a write, and gives the object as it now is.
    pub fn on_registration_saved(
        &mut self,
        context: &Context,
        key: &Key,
        reply: Result<Box<Registration>, SaveError>,
        effects: &mut Effects,
    ) -> Option<Registration> {
        let saved = self.queue.answer(SubjectKind::Registration, key, reply, context.now);
        if let Some(saved) = &saved {
            self.troubles.tell(&(&**saved).into(), &saved.status.conditions, effects);
        }
        self.forget_if_gone(context, SubjectKind::Registration, key);
        saved.map(|saved| *saved)
    }

    /// Takes the answer to a write, and gives the object as it now is.
    pub fn on_policy_saved(
        &mut self,
        context: &Context,
        key: &Key,
        reply: Result<Box<Policy>, SaveError>,
        effects: &mut Effects,
    ) -> Option<Policy> {
        let saved = self.queue.answer(SubjectKind::Policy, key, reply, context.now);
        if let Some(saved) = &saved {
            self.troubles.tell(&(&**saved).into(), &saved.status.conditions, effects);
        }
        self.forget_if_gone(context, SubjectKind::Policy, key);
        saved.map(|saved| *saved)
    }

    pub fn on_gate_saved(&mut self, state: &State, pod: &Key, reply: Result<(), SaveError>) {
        let context = &state.context;
        let was_failing = self.queue.failure(SubjectKind::Pod, pod).is_some();
        let has_failed = self.queue.answer(SubjectKind::Pod, pod, reply, context.now).is_none();
        if has_failed {
            self.gates.on_write_failed(pod);
        }
        if was_failing || has_failed {
            for (_, instance) in state.desired.of_pod(context, pod) {
                self.on_instance(context, &instance.origin);
            }
        }
        self.on_pod(context, pod);
    }

    /// The policies, with those first whose status has waited longest since a write.
    pub fn policies_in_turn<'a>(&self, policies: impl Iterator<Item = &'a Key>) -> Vec<Key> {
        self.queue.in_turn(SubjectKind::Policy, policies)
    }

    pub fn has_room_for_policies(&self) -> bool {
        self.queue.has_spare_room(SubjectKind::Policy)
    }

    pub fn can_write_policy(&self, key: &Key, now: Timestamp) -> bool {
        self.queue.is_open(SubjectKind::Policy, key, now)
    }

    /// Writes what a review has found. Answers whether the policy's status already said all of that.
    pub fn write_policy(
        &mut self,
        state: &State,
        review: &PolicyReview,
        effects: &mut Effects,
    ) -> bool {
        let now = state.context.now;
        let holds: Vec<_> = review.waiting.iter().map(|(_, why)| why.reason).collect();
        let before = self.holds.insert(review.policy.meta.key.clone(), holds.clone());
        if before.unwrap_or_default() != holds {
            self.tick.set_by_next_tick(now);
        }
        let Some((request, urgency)) = policies::status_write(state, review) else { return true };
        if self.queue.send(Subject::from(&*review.policy), urgency, now) {
            effects.request(request);
        }
        false
    }

    /// Writes the gates that have news. At a tick, writes the registrations and the gauges too.
    pub fn write(&mut self, state: &State, effects: &mut Effects) {
        self.registrations.follow_former_problems(state);
        let is_tick = self.tick.take_if_due(state.context.now);
        if is_tick {
            self.registrations.line_up(&state.context, &self.queue);
        }
        self.registrations.write(state, &mut self.queue, effects);
        if is_tick {
            self.shared_names.warn(state, effects);
            self.services.write(state, effects);
            self.gates.on_tick();
            self.show_gauges(&state.context, effects);
        }
        self.registrations.tell_pods(&state.context, effects);
        self.gates.write(state, &mut self.queue, effects);
        if self.registrations.has_stale() || self.gates.has_waiting() || self.services.has_news() {
            self.tick.set_by_next_tick(state.context.now);
        }
    }

    /// The objects that are out of date, though nothing is going to look at them.
    #[cfg(test)]
    pub fn missed(&self, state: &State) -> Vec<Key> {
        let cache = &state.context.cache;
        let mut missed: Vec<_> = (cache.registrations.all())
            .filter(|it| self.registrations.has_missed(state, &self.queue, it))
            .map(|it| it.meta.key.clone())
            .collect();
        missed.extend(
            cache.pods.all().filter(|it| self.gates.has_missed(state, it)).map(|it| it.key.clone()),
        );
        missed
    }

    /// The totals of what the registrations' and the policies' statuses say.
    fn show_gauges(&mut self, context: &Context, effects: &mut Effects) {
        let Context { cache, now, .. } = context;
        if !self.gauges_rest.is_over(*now) {
            return self.tick.set_by_next_tick(*now);
        }
        self.gauges_rest =
            Rest::after_pass(cache.registrations.count() + cache.policies.count(), *now);
        let (held, sync) =
            (self.holds.values().flatten().copied().collect(), self.services.gauges());
        effects.push(Effect::Show(Gauges { held, sync, ..gauges::of_statuses(context) }));
    }

    fn forget_if_gone(&mut self, Context { cache, .. }: &Context, kind: SubjectKind, key: &Key) {
        let exists = match kind {
            SubjectKind::Pod => cache.pods.get(key).is_some(),
            SubjectKind::Registration => cache.registrations.get(key).is_some(),
            SubjectKind::Policy => cache.policies.get(key).is_some(),
            SubjectKind::Service => cache.services.get(key).is_some(),
        };
        if !exists {
            self.queue.forget(kind, key);
            self.troubles.forget(kind, key);
            if kind == SubjectKind::Registration {
                self.shared_names.forget(key);
            }
        }
    }
}

/// For `explain`.
impl Report {
    pub fn account_of_instance(
        &self,
        state: &State,
        id: &ServiceId,
        instance: &DesiredInstance,
    ) -> InstanceAccount {
        account::of_instance(state, &self.queue, id, instance)
    }

    pub fn account_of_leftovers(
        state: &State,
        is_asked: &dyn Fn(&Source) -> bool,
    ) -> Vec<InstanceAccount> {
        account::of_leftovers(state, is_asked)
    }

    pub fn gate_waits(&self, state: &State, pod: &Key) -> Vec<String> {
        self.gates.waits(state, pod)
    }
}
