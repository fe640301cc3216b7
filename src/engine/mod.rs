//! A leader's whole mind, as a state machine with no I/O and no clock.
//!
//! ```text
//!            ┌─────────────────────────── Engine ───────────────────────────┐
//!            │ index ─▶ members ─▶ sites (a ledger each) ─▶ checks ─▶ due    │
//! Input ───▶ │             │          │                       │        │     │ ───▶ Effect
//!            │             ▼          ▼                       ▼        ▼     │
//!            │          status ◀── orphans               runners   restarts  │
//!            └───────────────────────────────────────────────────────────────┘
//! ```
//!
//! The controller feeds it [`Input`]s, and carries out its [`Effect`]s, each of which comes back
//! as an input. One task owns it, so there are no locks and no races. The simulation drives this
//! same code through lost calls and leader changes.
//!
//! All that must outlive a leader is in Kubernetes or in Consul. A new term starts a new engine.

mod checks;
mod due;
mod former;
mod gates;
mod in_use;
mod io;
mod members;
mod orphans;
mod outbox;
mod policies;
mod registrations;
mod restarts;
mod sites;
mod summary;
mod updates;
mod watch;

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

pub use io::{
    Effect, Event, Gauges, Input, LiveObjects, Purpose, Request, SaveError, Subject, SubjectKind,
};

use self::{
    io::Effects,
    members::{Group, Member},
};
use crate::model::{
    index::Cache,
    instance::ServiceId,
    key::Key,
    ledger::RegistryState,
    registry::InUse,
    registry_key::{RegistryKey, RegistryTemplate, RegistryTemplates},
    settings::Settings,
    time::Timestamp,
};

/// How often every status is worked out afresh. Restarts and edits do not wait for it.
const ROUND: Duration = Duration::from_secs(1);

pub struct Engine {
    settings: Arc<Settings>,
    cache: Cache,
    /// The time of the input or the step in hand.
    now: Timestamp,
    effects: Effects,

    groups: BTreeMap<Key, Group>,
    members: BTreeMap<ServiceId, Member>,
    sites: BTreeMap<RegistryKey, RegistryState>,
    /// The addresses that some node has now, by the registry that they are of.
    served: BTreeMap<RegistryKey, Arc<RegistryTemplate>>,
    record: former::Record,
    orphans: orphans::Inquiries,

    runners: checks::Runners,
    /// Members with a watched check whose latest evidence is unhealthy.
    failing: BTreeSet<ServiceId>,
    candidates: policies::Candidates,
    /// By the pod's UID.
    restarts: BTreeMap<String, restarts::Restart>,

    gates: gates::Gates,
    /// For each cluster, what it was last told is in use, and when.
    in_use: BTreeMap<Arc<str>, (InUse, Timestamp)>,
    outbox: outbox::WriteQueue,
    round_at: Timestamp,
    review_at: Timestamp,
}

impl Engine {
    /// Begins a term. Every watch must have listed, or the index would make live pods look dead.
    /// `recorded` are the registries in which earlier leaders have left instances.
    pub fn new(
        settings: Arc<Settings>,
        cache: Cache,
        recorded: RegistryTemplates,
        now: Timestamp,
    ) -> Self {
        let mut engine = Self {
            record: former::Record::new(recorded, &settings, now),
            settings,
            cache,
            now,
            effects: Effects::default(),
            groups: BTreeMap::new(),
            members: BTreeMap::new(),
            sites: BTreeMap::new(),
            served: BTreeMap::new(),
            orphans: orphans::Inquiries::default(),
            runners: checks::Runners::default(),
            failing: BTreeSet::new(),
            candidates: policies::Candidates::default(),
            restarts: BTreeMap::new(),
            gates: gates::Gates::default(),
            in_use: BTreeMap::new(),
            outbox: outbox::WriteQueue::default(),
            round_at: now,
            review_at: now,
        };
        engine.take_over();
        engine
    }

    /// Ends the term, and gives the index back for the time as a standby.
    pub fn resign(self) -> Cache {
        self.cache
    }

    pub fn handle(&mut self, input: Input, now: Timestamp) {
        self.now = now;
        match input {
            Input::Watched(update) => self.on_update(*update),
            Input::Ran(runner, outcome) => self.on_outcome(runner, outcome),
            Input::Read(address, outcome) => self.on_read(&address, outcome),
            Input::ReadCatalog(address, outcome) => self.on_catalog_read(&address, outcome),
            Input::Written(address, id, outcome) => self.on_written(&address, &id, outcome),
            Input::GotLive(Purpose::Orphan(address, id), live) => {
                self.on_orphan_look(&address, &id, live);
            }
            Input::GotLive(Purpose::Restart(origin), live) => self.on_restart_look(&origin, live),
            Input::SavedRegistration(key, reply) => self.on_registration_saved(&key, reply),
            Input::SavedPolicy(key, reply) => self.on_policy_saved(&key, reply),
            Input::SavedGate(pod, reply) => self.on_gate_saved(&pod, reply),
            Input::Removed(uid, outcome) => self.on_removed(&uid, outcome),
        }
    }

    /// Does what is due, and hands over every effect. Call it after inputs, and at [`Self::wake_at`].
    pub fn advance(&mut self, now: Timestamp) -> Vec<Effect> {
        self.now = now;
        if self.round_at <= now {
            self.round_at = now + ROUND;
            self.review_at = now;
            self.review_record();
            self.close_unused_sites();
            self.review_registrations();
            self.review_in_use();
            self.note_all_gates();
            self.effects.push(Effect::Show(self.gauges()));
        }
        if self.review_at <= now {
            self.review_at = self.round_at;
            self.advance_restarts();
            self.review_policies();
        }
        self.review_gates();
        self.ask_about_orphans();
        self.call_sites();
        std::mem::take(&mut self.effects.0)
    }

    pub fn wake_at(&self) -> Timestamp {
        let sites = self.sites.values().filter_map(RegistryState::wake_at);
        sites.fold(self.round_at.min(self.review_at), Timestamp::min)
    }

    /// Brings the next round forward, though not so far that a burst of edits gets one each.
    fn round_soon(&mut self) {
        self.round_at = self.round_at.min(self.now + ROUND / 20);
    }

    /// Has restarts looked at again, no later than this.
    fn review_by(&mut self, at: Timestamp) {
        self.review_at = self.review_at.min(at);
    }
}
