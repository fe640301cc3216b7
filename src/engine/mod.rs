//! Makes all of the leader's decisions. It does no I/O and reads no clock.
//!
//! ```text
//! Input ─▶ cache ─▶ desired ─▶ sync ─▶ health ─▶ restarts ─▶ report ─▶ Effect
//!                    ▲  ▲      │  ▲      │          │
//!                    │  └──────┘  └──────┘          │
//!                    │ where an   a check's         │
//!                    │ instance   result or         │
//!                    │ must stay  its tags          │
//!                    └─ take a pod out of service ──┘
//! ```
//!
//! Each component owns its state. It may read the components to its left, and it returns what changed.
//! [`Engine`] carries those values from one component to the next, and decides nothing itself. Beside that
//! flow, `rights` learns what the controller may do, for `report` to tell.
//!
//! All that must outlive a leader is stored in Kubernetes or in Consul. Each term starts a new engine.

mod cache;
mod context;
mod deadline;
mod desired;
mod explain;
mod health;
mod io;
mod map;
mod preview;
mod queue;
mod report;
mod rest;
mod restarts;
mod rights;
mod state;
mod sync;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::Arc};

pub use self::{
    cache::{Cache, Change, Update},
    desired::{Inputs, Planned, plan},
    io::{
        Effect, Event, Gauges, Input, LiveObjects, Purpose, Request, SaveError, ServiceGauges,
        SubjectKind,
    },
    preview::Expectation,
    restarts::why_paused_by,
};
use self::{
    cache::{Replaced, Scope},
    context::Context,
    desired::{DesiredInstances, InstanceChange},
    health::{Finding, Health},
    io::Effects,
    report::Report,
    restarts::{Candidates, Restarts},
    rights::Rights,
    state::State,
    sync::Registries,
};
#[cfg(test)]
pub use self::{
    health::ThresholdState,
    io::InstanceCounts,
    sync::{Reachability, RegistryState},
};
use crate::model::{
    account::{Account, Question},
    instance::ServiceId,
    key::Key,
    network::EndpointSlice,
    origin::Origin,
    pod::{Node, Pod},
    problem::Problem,
    registry::Snapshot,
    registry_key::{RegistryKey, RegistryTemplates},
    resource::{Policy, Registration},
    right::Right,
    settings::Settings,
    time::Timestamp,
};

/// Give it each [`Input`] with [`handle`](Self::handle). After a batch of inputs, and at
/// [`poll_timeout`](Self::poll_timeout), carry out what [`poll_effects`](Self::poll_effects) returns.
pub struct Engine {
    state: State,
    restarts: Restarts,
    report: Report,
    effects: Effects,
}

impl Engine {
    /// Begins a term. Every watch must have listed, or the cache would make live pods look dead.
    /// `recorded` are the registries in which earlier leaders have left instances.
    pub fn new(
        settings: Arc<Settings>,
        cache: Cache,
        recorded: RegistryTemplates,
        now: Timestamp,
    ) -> Self {
        let (policies, registrations) = (cache.policies.as_new(), cache.registrations.as_new());
        let context = Context { settings, cache, pause: None, now };
        let mut rights = Rights::default();
        context.cache.pods.all().for_each(|pod| rights.on_pod(&context, &pod.key));
        let mut engine = Self {
            restarts: Restarts::default(),
            report: Report::new(&context),
            effects: Effects::default(),
            state: State {
                desired: DesiredInstances::default(),
                registries: Registries::new(&context, recorded),
                health: Health::default(),
                rights,
                context,
            },
        };
        engine.on_policies(&policies);
        engine.on_registrations(&registrations);
        engine.on_services(Some(&Scope::All), BTreeSet::new());
        let State { context, desired, registries, .. } = &mut engine.state;
        registries.presume_from_gates(context, desired);
        engine.follow_registries();
        engine
    }

    /// The registries that it would read.
    pub fn registries(&self) -> Vec<RegistryKey> {
        self.state.registries.keys().cloned().collect()
    }

    /// What it would have each registry hold, for `proconsul diff`.
    pub fn expectations(&self) -> Vec<Expectation> {
        preview::expectations(&self.state)
    }

    /// What is wrong with a registration or a Service as a whole, with the object's kind and key.
    pub fn source_problems(&self) -> Vec<(String, Problem)> {
        preview::source_problems(&self.state)
    }

    /// How the objects that the question names stand, and why.
    pub fn explain(&self, question: &Question) -> Account {
        explain::account(&self.state, &self.restarts, &self.report, question)
    }

    /// Ends the term, and gives the cache back for the time as a standby.
    pub fn resign(self) -> Cache {
        self.state.context.cache
    }

    pub fn handle(&mut self, input: Input, now: Timestamp) {
        let State { context, desired, registries, health, .. } = &mut self.state;
        context.now = now;
        match input {
            Input::Watched(update) => self.on_update(*update),
            Input::Ran(runner, outcome) => {
                let findings = health.on_outcome(context, desired, registries, runner, outcome);
                self.on_findings(findings);
            }
            Input::Read(registry, outcome) => self.on_read(&registry, outcome),
            Input::ReadCatalog(registry, outcome) => {
                registries.on_catalog_read(&registry, outcome, now);
            }
            Input::Written(registry, id, outcome) => {
                registries.on_written(&registry, &id, outcome, now);
            }
            Input::GotLive(Purpose::Orphan(registry, id), live) => {
                registries.on_live_objects(context, &registry, &id, live);
            }
            Input::GotLive(Purpose::Restart(restart), live) => {
                self.restarts.on_live_objects(context, restart, live, &mut self.effects);
            }
            Input::Restarted(restart, outcome) => {
                self.restarts.on_restarted(context, restart, outcome, &mut self.effects);
            }
            Input::Heard(id, opinion) => self.restarts.on_opinion(context, id, opinion),
            Input::HasRight(namespace, right, reply) => self.on_right(&namespace, right, reply),
            Input::Paused(value) => {
                context.pause = value;
                self.restarts.on_pause(context);
            }
            Input::SavedRegistration(key, reply) => {
                let saved =
                    self.report.on_registration_saved(context, &key, reply, &mut self.effects);
                let replaced = context.cache.apply_saved(saved);
                self.on_registrations(&replaced);
            }
            Input::SavedPolicy(key, reply) => {
                let saved = self.report.on_policy_saved(context, &key, reply, &mut self.effects);
                let replaced = context.cache.policies.apply_reply(saved);
                self.restarts.on_status_saved(context, &key);
                self.on_policies(&replaced);
            }
            Input::SavedGate(pod, reply) => self.report.on_gate_saved(&self.state, &pod, reply),
        }
        self.follow_registries();
    }

    /// Runs each component whose deadline has come, and hands over every effect decided so far.
    pub fn poll_effects(&mut self, now: Timestamp) -> Vec<Effect> {
        self.state.context.now = now;
        let settled = self.state.desired.on_time(&self.state.context);
        self.on_desired(settled);
        if self.state.registries.tidy_if_due(&self.state.context, &mut self.effects) {
            self.follow_refusals();
        }
        if self.restarts.take_if_due(now) {
            self.advance_restarts();
        }
        self.settle_orphans();
        self.state.rights.ask(&self.state.context, &mut self.effects);
        self.report.write(&self.state, &mut self.effects);
        self.state.registries.call(&self.state.context, &mut self.effects);
        self.effects.take()
    }

    /// When [`poll_effects`](Self::poll_effects) must be called, if no input comes sooner.
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        let State { desired, registries, rights, .. } = &self.state;
        let earlier = [desired.poll_timeout(), registries.poll_timeout(), rights.poll_timeout()];
        let later = [self.restarts.poll_timeout(), self.report.poll_timeout()];
        earlier.into_iter().chain(later).flatten().min()
    }

    fn on_update(&mut self, update: Update) {
        let cache = &mut self.state.context.cache;
        match update {
            Update::Pod(change) => {
                let affects_rights = change.affects_rights();
                let replaced = cache.pods.apply(change);
                self.on_pods(&replaced);
                if affects_rights {
                    self.report.on_rights(&self.state.context);
                }
            }
            Update::Node(change) => {
                let replaced = cache.nodes.apply(change);
                self.on_nodes(&replaced);
            }
            Update::Registration(change) => {
                let replaced = cache.apply_registration(*change);
                self.on_registrations(&replaced);
            }
            Update::Policy(change) => {
                let replaced = cache.policies.apply(*change);
                self.on_policies(&replaced);
            }
            Update::Service(change) => {
                let scope = change.listed();
                let (services, registrations) = cache.apply_service(*change);
                self.on_registrations(&registrations);
                self.on_services(
                    scope.as_ref(),
                    services.into_iter().map(|(key, _)| key).collect(),
                );
            }
            Update::Slice(change) => {
                let (scope, replaced) = (change.listed(), cache.slices.apply(change));
                self.on_slices(scope.as_ref(), &replaced);
            }
            Update::Ingress(change) => {
                let (scope, services) = (change.listed(), cache.apply_ingress(change));
                self.on_services(scope.as_ref(), services);
            }
        }
    }

    fn on_slices(&mut self, scope: Option<&Scope>, replaced: &[Replaced<EndpointSlice>]) {
        let State { context, desired, .. } = &mut self.state;
        if let (None, [slice]) = (scope, replaced)
            && let Some(changes) = desired.on_slice(context, slice)
        {
            self.on_desired(changes);
            self.report.on_services();
        } else {
            let services = context.cache.services_of(replaced);
            self.on_services(scope, services);
        }
    }

    /// Plans these Services for the catalog sync, and also all those in a scope that has been listed.
    fn on_services(&mut self, scope: Option<&Scope>, mut keys: BTreeSet<Key>) {
        let State { context, desired, .. } = &mut self.state;
        if context.settings.sync_catalog.to_consul.is_some() {
            let services = scope.iter().flat_map(|scope| context.cache.services.in_scope(scope));
            keys.extend(services.map(|service| service.key.clone()));
            let changes = desired.on_services(context, &keys);
            self.on_desired(changes);
            self.report.on_services();
        }
    }

    fn on_pods(&mut self, replaced: &[Replaced<Pod>]) {
        for (key, old) in replaced {
            let changes = self.state.desired.on_pod(&self.state.context, key, old.as_deref());
            self.on_desired(changes);
            self.restarts.on_pod(&self.state.context, key, old.as_deref(), &mut self.effects);
            self.state.rights.on_pod(&self.state.context, key);
            self.report.on_pod(&self.state.context, key);
        }
    }

    fn on_nodes(&mut self, replaced: &[Replaced<Node>]) {
        if !replaced.is_empty() {
            self.state.registries.on_nodes(&self.state.context, replaced);
            let changes = self.state.desired.on_nodes(&self.state.context, replaced);
            self.on_desired(changes);
        }
    }

    fn on_registrations(&mut self, replaced: &[Replaced<Registration>]) {
        for (key, old) in replaced {
            let is_edit = self.state.context.cache.registrations.is_edit(key, old.as_deref());
            if is_edit {
                self.state.rights.on_registration(&self.state.context, key);
                self.restarts.on_registration(&self.state, key);
                let changes = self.state.desired.on_registration(&self.state.context, key);
                self.on_desired(changes);
            }
            self.report.on_registration(&self.state.context, key, is_edit);
        }
    }

    fn on_policies(&mut self, replaced: &[Replaced<Policy>]) {
        for (key, old) in replaced {
            self.state.rights.on_policy(&self.state.context, key);
            self.restarts.on_policy(&self.state, key, old.as_deref(), &mut self.effects);
            self.report.on_policy(&self.state.context, key);
        }
    }

    fn on_right(&mut self, namespace: &str, right: Right, reply: Option<bool>) {
        let State { context, rights, .. } = &mut self.state;
        if rights.on_answer((namespace.into(), right), reply, context.now) {
            self.restarts.on_right(context, namespace);
            self.report.on_right(context, namespace);
        }
    }

    fn on_desired(&mut self, changes: Vec<InstanceChange>) {
        for change in changes {
            self.state.registries.on_desired(&self.state.context, &self.state.desired, &change);
            self.report.on_desired(&change.origin);
            self.on_instance(&change.id, &change.origin);
        }
    }

    /// Tells the later components that something about an instance has changed.
    fn on_instance(&mut self, id: &ServiceId, origin: &Origin) {
        let State { context, desired, registries, health, .. } = &mut self.state;
        let findings =
            health.on_instance(context, desired, registries, (id, origin), &mut self.effects);
        self.on_findings(findings);
        self.restarts.on_instance(&self.state.context, origin);
        self.report.on_instance(&self.state.context, origin);
    }

    fn on_read(&mut self, registry: &RegistryKey, outcome: Result<Snapshot, Problem>) {
        let State { context, desired, registries, .. } = &mut self.state;
        if let Ok(Snapshot { inventory: Some(listed), .. }) = &outcome
            && registry.node.is_some()
            && registries.get(registry).is_some_and(|it| !it.has_been_listed())
        {
            let changes = desired.on_first_list(context, &listed.services);
            self.on_desired(changes);
        }
        let refusal = |state: &State| state.registries.get(registry)?.first_refusal().cloned();
        let refused_before = refusal(&self.state);
        self.state.registries.on_read(registry, outcome, self.state.context.now);
        if refusal(&self.state) != refused_before {
            self.follow_refusals();
        }
        self.follow_registries();
        let State { context, desired, registries, health, .. } = &mut self.state;
        let findings = health.on_poll(context, desired, registries, registry);
        self.on_findings(findings);
        self.report.on_poll(&self.state, registry);
    }

    fn on_findings(&mut self, findings: Vec<Finding>) {
        for finding in findings {
            match finding {
                Finding::Result(result) => {
                    self.state.registries.on_result(result, self.state.context.now);
                }
                Finding::Tags(tags) => self.state.registries.on_tags(&tags, self.state.context.now),
                Finding::Evidence(evidence) => self.restarts.on_evidence(&self.state, evidence),
                Finding::Remark(origin) => self.report.on_instance(&self.state.context, &origin),
            }
        }
    }

    fn follow_registries(&mut self) {
        while let Some((id, origin)) = self.state.registries.poll_change() {
            self.on_instance(&id, &origin);
        }
    }

    fn follow_refusals(&mut self) {
        let State { context, desired, registries, .. } = &mut self.state;
        let changes = desired.set_refusals(context, registries.refusals());
        self.on_desired(changes);
    }

    fn settle_orphans(&mut self) {
        loop {
            let State { context, desired, registries, .. } = &mut self.state;
            let Some((registry, id)) =
                registries.settle_orphans(context, desired, &mut self.effects)
            else {
                return self.follow_registries();
            };
            let changes = desired.keep_at(context, &id, registry);
            self.on_desired(changes);
        }
    }

    /// Moves the restarts under way, and then admits new ones. A policy's status is the record of its
    /// restarts, so a policy is reviewed only while its status can be written.
    fn advance_restarts(&mut self) {
        for withdrawal in self.restarts.advance(&self.state, &mut self.effects) {
            let changes = self.state.desired.withdraw(&self.state.context, withdrawal);
            self.on_desired(changes);
        }
        let candidates = self.restarts.find_candidates(&self.state, &mut self.effects);
        for key in self.report.policies_in_turn(self.restarts.active_policies()) {
            self.review_policy(&key, &candidates);
        }
        while self.report.has_room_for_policies()
            && let Some(key) = self.restarts.next_quiet_policy(&self.state.context)
        {
            self.review_policy(&key, &candidates);
        }
    }

    fn review_policy(&mut self, key: &Key, candidates: &Candidates) {
        if self.report.can_write_policy(key, self.state.context.now)
            && let Some(review) =
                self.restarts.review(&self.state, key, candidates, &mut self.effects)
            && self.report.write_policy(&self.state, &review, &mut self.effects)
        {
            self.restarts.on_status_current(&review, candidates);
        }
    }
}
