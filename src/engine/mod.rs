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
//! [`Engine`] carries those values from one component to the next, and decides nothing itself.
//!
//! All that must outlive a leader is stored in Kubernetes or in Consul. Each term starts a new engine.

mod cache;
mod context;
mod deadline;
mod desired;
mod health;
mod io;
mod queue;
mod report;
mod restarts;
mod state;
mod sync;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::{
    cache::Replaced,
    context::Context,
    desired::{DesiredInstances, InstanceChange},
    health::{Finding, Health},
    io::Effects,
    report::Report,
    restarts::Restarts,
    state::State,
    sync::Registries,
};
pub use self::{
    cache::{Cache, Change, Update},
    io::{Effect, Event, Gauges, Input, LiveObjects, Purpose, Request, SaveError, SubjectKind},
};
#[cfg(test)]
pub use self::{
    desired::{Inputs, Planned, plan},
    health::ThresholdState,
    sync::{Reachability, RegistryState},
};
use crate::model::{
    instance::ServiceId,
    origin::Origin,
    pod::{Node, Pod},
    registry_key::{RegistryKey, RegistryTemplates},
    resource::{Policy, Registration},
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
        let mut engine = Self {
            restarts: Restarts::default(),
            report: Report::new(&context),
            effects: Effects::default(),
            state: State {
                desired: DesiredInstances::default(),
                registries: Registries::new(&context, recorded),
                health: Health::default(),
                context,
            },
        };
        engine.on_policies(&policies);
        engine.on_registrations(&registrations);
        let State { context, desired, registries, .. } = &mut engine.state;
        registries.presume_from_gates(context, desired);
        engine.follow_registries();
        engine
    }

    /// Ends the term, and gives the cache back for the time as a standby.
    pub fn resign(self) -> Cache {
        self.state.context.cache
    }

    pub fn handle(&mut self, input: Input, now: Timestamp) {
        let State { context, desired, registries, health } = &mut self.state;
        context.now = now;
        match input {
            Input::Watched(update) => self.on_update(*update),
            Input::Ran(runner, outcome) => {
                let findings = health.on_outcome(context, desired, registries, runner, outcome);
                self.on_findings(findings);
            }
            Input::Read(registry, outcome) => {
                registries.on_read(&registry, outcome, now);
                self.on_poll(&registry);
            }
            Input::ReadCatalog(registry, outcome) => {
                registries.on_catalog_read(&registry, outcome, now);
            }
            Input::Written(registry, id, outcome) => {
                registries.on_written(&registry, &id, outcome, now);
            }
            Input::GotLive(Purpose::Orphan(registry, id), live) => {
                registries.on_live_objects(&registry, &id, live, now);
            }
            Input::GotLive(Purpose::Restart(restart), live) => {
                self.restarts.on_live_objects(context, restart, live, &mut self.effects);
            }
            Input::Restarted(restart, outcome) => {
                self.restarts.on_restarted(context, restart, outcome, &mut self.effects);
            }
            Input::Heard(id, opinion) => self.restarts.on_opinion(context, id, opinion),
            Input::Paused(value) => {
                context.pause = value;
                self.restarts.on_pause(context);
            }
            Input::SavedRegistration(key, reply) => {
                let saved =
                    self.report.on_registration_saved(context, &key, reply, &mut self.effects);
                let replaced = context.cache.registrations.apply_reply(saved);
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
        if self.state.registries.tidy_if_due(&self.state.context, &mut self.effects) {
            self.follow_refusals();
        }
        if self.restarts.take_if_due(now) {
            self.advance_restarts();
        }
        self.settle_orphans();
        self.report.write(&self.state, &mut self.effects);
        self.state.registries.call(&self.state.context, &mut self.effects);
        self.effects.take()
    }

    /// When [`poll_effects`](Self::poll_effects) must be called, if no input comes sooner.
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        let registries = self.state.registries.poll_timeout();
        [registries, self.restarts.poll_timeout(), self.report.poll_timeout()]
            .into_iter()
            .flatten()
            .min()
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
                let replaced = cache.registrations.apply(*change);
                self.on_registrations(&replaced);
            }
            Update::Policy(change) => {
                let replaced = cache.policies.apply(*change);
                self.on_policies(&replaced);
            }
        }
    }

    fn on_pods(&mut self, replaced: &[Replaced<Pod>]) {
        for (key, old) in replaced {
            let changes = self.state.desired.on_pod(&self.state.context, key);
            self.on_desired(changes);
            self.restarts.on_pod(&self.state.context, key, old.as_deref(), &mut self.effects);
            self.report.on_pod(&self.state.context, key);
        }
    }

    fn on_nodes(&mut self, replaced: &[Replaced<Node>]) {
        if !replaced.is_empty() {
            self.state.registries.on_nodes(&self.state.context);
            let changes = self.state.desired.on_nodes(&self.state.context, replaced);
            self.on_desired(changes);
        }
    }

    fn on_registrations(&mut self, replaced: &[Replaced<Registration>]) {
        for (key, old) in replaced {
            let is_edit = self.state.context.cache.registrations.is_edit(key, old.as_deref());
            if is_edit {
                self.restarts.on_registration(&self.state, key);
                let changes = self.state.desired.on_registration(&self.state.context, key);
                self.on_desired(changes);
            }
            self.report.on_registration(&self.state.context, key, is_edit);
        }
    }

    fn on_policies(&mut self, replaced: &[Replaced<Policy>]) {
        for (key, old) in replaced {
            self.restarts.on_policy(&self.state, key, old.as_deref(), &mut self.effects);
            self.report.on_policy(&self.state.context, key);
        }
    }

    fn on_desired(&mut self, changes: Vec<InstanceChange>) {
        for change in changes {
            self.state.registries.on_desired(&self.state.context, &self.state.desired, &change);
            self.report.on_desired();
            self.on_instance(&change.id, &change.origin);
        }
    }

    /// Tells the later components that something about an instance has changed.
    fn on_instance(&mut self, id: &ServiceId, origin: &Origin) {
        let State { context, desired, registries, health } = &mut self.state;
        let findings = health.on_instance(context, desired, registries, id, &mut self.effects);
        self.on_findings(findings);
        self.restarts.on_instance(&self.state.context, origin);
        self.report.on_instance(&self.state.context, origin);
    }

    fn on_poll(&mut self, registry: &RegistryKey) {
        self.follow_refusals();
        self.follow_registries();
        let State { context, desired, registries, health } = &mut self.state;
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
            if self.report.can_write_policy(&key, self.state.context.now)
                && let Some(review) =
                    self.restarts.review(&self.state, &key, &candidates, &mut self.effects)
                && self.report.write_policy(self.state.context.now, &review, &mut self.effects)
            {
                self.restarts.on_status_current(&review, &candidates);
            }
        }
    }
}
