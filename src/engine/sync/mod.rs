//! Makes each registry hold the instances that are desired, and no others of ours.
//!
//! [`registry`] does that for one registry. The other files deal with what spans them: which
//! registries exist, orphans, the registries of an earlier configuration, and what is in use.

mod catalog_turns;
mod former;
mod in_use;
mod orphans;
mod registry;
mod states;
mod timers;
mod turns;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::discriminant,
    sync::Arc,
    time::Duration,
};

pub use self::registry::{Choice, Entry, Reachability, RegistryState, Standing, Unmarked};
use arcstr::ArcStr;

use self::{
    catalog_turns::CatalogTurns, former::Record, in_use::Usage, orphans::Orphans, states::States,
    turns::Turns,
};
use super::{
    cache::Replaced,
    context::Context,
    deadline::Deadline,
    desired::{DesiredInstance, DesiredInstances, InstanceChange, Plan},
    io::{Effect, Effects, LiveObjects},
    rest::Rest,
};
use crate::{
    api::POD_READY,
    model::{
        health::{CheckResult, Status},
        instance::ServiceId,
        key::Key,
        origin::Origin,
        pod::{Node, Pod},
        problem::Problem,
        registry::{CatalogView, Snapshot, Written},
        registry_key::{RegistryKey, RegistryTemplates},
        time::Timestamp,
    },
};

const RESYNCS_AT_ONCE: usize = 128;
const FILLED_AT_ONCE: usize = 64;

pub struct Registries {
    states: States,
    orphans: Orphans,
    record: Record,
    usage: Usage,
    catalog_turns: CatalogTurns,
    /// For reading everything. A plain poll takes none, since gates and restarts depend on its interval.
    resync_turns: Turns,
    /// For filling an agent that has nothing of ours.
    first_turns: Turns,
    /// For [`Self::tidy_if_due`].
    tidy: Deadline,
    tidy_rest: Rest,
    /// A node has changed or gone, so some registry may no longer be led to.
    has_lost_node: bool,
}

/// What a registry should show for a check that we run.
pub struct OwnCheck {
    pub registry: RegistryKey,
    pub id: ServiceId,
    pub check: ArcStr,
    /// Unset once we no longer run the check.
    pub result: Option<CheckResult>,
    /// Unset for a result that holds until further notice.
    pub ttl: Option<Duration>,
}

/// Which tags of one check a registry should show.
pub struct CheckTags {
    pub registry: RegistryKey,
    pub id: ServiceId,
    pub check: ArcStr,
    /// Unset once we no longer run the check.
    pub standing: Option<Standing>,
}

impl Registries {
    pub fn new(context: &Context, recorded: RegistryTemplates) -> Self {
        let (mut states, record) = (States::default(), Record::new(context, recorded));
        states.open_all(context, record.former(), record.current());
        let (orphans, usage) = (Orphans::default(), Usage::default());
        Self {
            states,
            orphans,
            record,
            usage,
            catalog_turns: CatalogTurns::default(),
            resync_turns: Turns::new(RESYNCS_AT_ONCE, Duration::from_millis(200)),
            first_turns: Turns::new(FILLED_AT_ONCE, Duration::from_secs(1)),
            tidy: Deadline::at(context.now),
            tidy_rest: Rest::default(),
            has_lost_node: false,
        }
    }

    pub fn get(&self, key: &RegistryKey) -> Option<&RegistryState> {
        self.states.get(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &RegistryKey> {
        self.states.all().map(|(key, _)| key).collect::<BTreeSet<_>>().into_iter()
    }

    pub fn all(&self) -> impl Iterator<Item = &RegistryState> {
        self.states.all().map(|(_, state)| state)
    }

    /// A desired instance's registry, and its entry there.
    pub fn entry_of(
        &self,
        id: &ServiceId,
        instance: &DesiredInstance,
    ) -> Option<(&RegistryState, &Entry)> {
        self.states.entry_of(id, instance)
    }

    /// Whether any registry may still hold an instance of this pod.
    pub fn may_hold_pod(&self, context: &Context, desired: &DesiredInstances, pod: &Pod) -> bool {
        let wanted = desired.of_pod(context, &pod.key).filter_map(|(id, it)| self.entry_of(id, it));
        let strays =
            self.states.strays(pod.key.sibling(""), |it| it.namespace == pod.key.namespace);
        wanted.chain(strays).any(|(_, it)| it.origin.pod_uid() == Some(&pod.uid) && it.may_exist())
    }

    /// A registration's entries that it does not want, and that may still be somewhere.
    pub fn strays_of(&self, registration: &Key) -> impl Iterator<Item = (&RegistryState, &Entry)> {
        self.states.strays(registration.clone(), move |key| key == registration)
    }

    /// Whether the lists that save a search agree with a search.
    #[cfg(test)]
    pub fn is_well_indexed(&self, desired: &DesiredInstances) -> bool {
        let mut strays = 0;
        for (key, state) in self.states.all() {
            for (id, entry) in state.entries() {
                strays += usize::from(
                    states::is_stray(entry) && entry.origin.source.registration().is_some(),
                );
                if entry.is_wanted()
                    && desired.get(id).and_then(|it| it.registry.as_ref()) != Some(key)
                {
                    return false;
                }
            }
        }
        strays == self.states.strays(Key::default(), |_| true).count()
    }

    /// The synthetic nodes of the catalog sync and of load balancers.
    pub fn named_nodes(&self) -> impl Iterator<Item = &RegistryState> {
        self.states.named_nodes()
    }

    /// Why instances may be left in the registries of an earlier configuration.
    pub fn former_problems(&self) -> &[Problem] {
        self.record.problems()
    }

    /// While a former registry may hold instances, those that have yet to answer once.
    pub fn refusals(&self) -> BTreeMap<RegistryKey, Problem> {
        if self.record.former().iter().all(|old| old.node.is_some()) {
            return BTreeMap::new();
        }
        let refusals = self.states.all().filter_map(|(key, it)| Some((key, it.first_refusal()?)));
        refusals.map(|(key, problem)| (key.clone(), problem.clone())).collect()
    }

    /// The next instance whose entry has changed.
    pub fn poll_change(&mut self) -> Option<(ServiceId, Arc<Origin>)> {
        self.states.poll_change()
    }

    pub fn poll_timeout(&self) -> Option<Timestamp> {
        let turns = [
            self.resync_turns.poll_timeout(),
            self.first_turns.poll_timeout(),
            self.catalog_turns.poll_timeout(&self.states),
        ];
        [self.tidy.time(), self.states.schedule().calls.next()]
            .into_iter()
            .chain(turns)
            .flatten()
            .min()
    }

    pub fn on_nodes(&mut self, context: &Context, nodes: &[Replaced<Node>]) {
        if self.record.former().is_empty() {
            for node in nodes.iter().filter_map(|(key, _)| context.cache.nodes.get(key)) {
                self.states.open_for(context, node);
            }
            self.has_lost_node |= nodes.iter().any(|(_, old)| old.is_some());
        } else {
            self.states.open_all(context, self.record.former(), self.record.current());
        }
        self.tidy.set_by(self.tidy_rest.next_tick(context.now));
    }

    pub fn on_desired(
        &mut self,
        context: &Context,
        desired: &DesiredInstances,
        InstanceChange { id, origin, was_in }: &InstanceChange,
    ) {
        let now = context.now;
        self.tidy.set_by(self.tidy_rest.next_tick(now));
        let Some(instance) = desired.get(id) else {
            return self.remove(context, id, origin, was_in.as_ref());
        };
        if let Some(old) = was_in.as_ref().filter(|old| instance.registry.as_ref() != Some(old)) {
            // If the two may be one agent, the old copy is left to be judged as an orphan.
            let is_apart =
                instance.registry.as_ref().is_some_and(|new| old.is_surely_apart_from(new));
            self.states.edit(old, |state| {
                if is_apart { state.remove(id, origin, now) } else { state.disclaim(id, now) }
            });
        }
        let Some(key) = &instance.registry else { return };
        self.states.open(context, key);
        self.states.edit(key, |state| {
            match &instance.plan {
                Plan::Built(built) => state.register(origin, built.clone(), now),
                Plan::Broken(_, salvage) => state.keep(id, origin, salvage.clone(), now),
                Plan::AwaitingIp => state.keep(id, origin, Arc::default(), now),
                Plan::Withdrawn => state.remove(id, origin, now),
            }
            if let Some(readiness) = instance.readiness {
                state.mirror(id, &arcstr::literal!(POD_READY), readiness.result(), now);
            }
        });
    }

    /// With `provider: Kubernetes`, a new leader reads each pod's gate to learn its checks' last status.
    pub fn presume_from_gates(&mut self, context: &Context, desired: &DesiredInstances) {
        for (id, instance) in desired.all().filter(|(_, instance)| instance.routes_by_gate()) {
            let gate = instance.pod.as_ref().and_then(|pod| pod.shown_gate());
            let Some((gate, key)) = gate.zip(instance.registry.as_ref()) else { continue };
            let result = if gate.open {
                Status::Passing.saying("")
            } else {
                Status::Critical.saying("the pod's gate was shut when this leader took over")
            };
            self.states.edit(key, |state| state.presume(id, &result, context.now));
        }
    }

    pub fn on_result(&mut self, own: OwnCheck, now: Timestamp) {
        self.states.edit(&own.registry, |state| match own.result {
            Some(result) => state.report(&own.id, &own.check, result, own.ttl, now),
            None => state.retract(&own.id, &own.check, now),
        });
    }

    pub fn on_tags(&mut self, tags: &CheckTags, now: Timestamp) {
        let CheckTags { registry, id, check, standing } = tags;
        self.states.edit(registry, |state| state.choose_tags(id, check, *standing, now));
    }

    pub fn on_read(
        &mut self,
        key: &RegistryKey,
        outcome: Result<Snapshot, Problem>,
        now: Timestamp,
    ) {
        self.resync_turns.end(key);
        self.states.edit(key, |state| {
            match (state.reachability().problem(), &outcome) {
                (old, Err(new)) if old.is_none_or(|old| old.reason != new.reason) => {
                    tracing::warn!(address = %key, reason = %new.reason, "cannot read Consul: {new}");
                }
                (Some(_), Ok(_)) => tracing::info!(address = %key, "Consul answers again"),
                _ => {}
            }
            let is_resync = outcome.as_ref().is_ok_and(|snapshot| snapshot.inventory.is_some());
            let outline = |it: &RegistryState| (discriminant(it.reachability()), it.entries().len());
            let (before, unmarked) = (outline(state), state.unmarked().len());
            state.finish_read(outcome, now);
            if let Some(first) = state.unmarked().first().filter(|_| state.unmarked().len() != unmarked) {
                let (count, id) = (state.unmarked().len(), &first.id);
                tracing::warn!(
                    address = %key,
                    "{count} instances, such as {id}, are not proconsul's, and nothing here updates or \
                     removes them; proconsul diff lists them"
                );
            }
            if outline(state) != before {
                self.tidy.set_by(self.tidy_rest.next_tick(now));
            }
            if is_resync {
                self.orphans.note_unclaimed(key, state);
            }
        });
    }

    pub fn on_catalog_read(
        &mut self,
        key: &RegistryKey,
        outcome: Result<CatalogView, Problem>,
        now: Timestamp,
    ) {
        self.states.edit(key, |state| {
            let was_failing = state.catalog_problem().is_some();
            state.finish_catalog_read(outcome, now);
            match state.catalog_problem() {
                Some(problem) if !was_failing => {
                    tracing::warn!(address = %key, reason = %problem.reason, "{problem}");
                }
                None if was_failing => {
                    tracing::info!(address = %key, "the catalog can be read again");
                }
                _ => {}
            }
            if key.kind.lists_slowly() {
                self.orphans.note_unclaimed(key, state);
            }
        });
    }

    pub fn on_written(
        &mut self,
        key: &RegistryKey,
        id: &ServiceId,
        outcome: Result<Written, Problem>,
        now: Timestamp,
    ) {
        self.states.edit(key, |state| {
            state.finish_write(id, outcome, now);
            if !state.has_instances_to_register() {
                self.first_turns.end(key);
            } else if self.first_turns.is_taken_by(key) {
                self.first_turns.begin(key, now);
            }
        });
    }

    pub fn on_live_objects(
        &mut self,
        context: &Context,
        key: &RegistryKey,
        id: &ServiceId,
        live: Result<Box<LiveObjects>, Problem>,
    ) {
        self.orphans.on_live_objects(context, &mut self.states, key, id, live);
    }

    /// Deals with the services that nobody has claimed. If it gives one back, that instance must be
    /// kept in the registry where it was found, and this must then be called again.
    pub fn settle_orphans(
        &mut self,
        context: &Context,
        desired: &DesiredInstances,
        effects: &mut Effects,
    ) -> Option<(RegistryKey, ServiceId)> {
        self.orphans.settle(context, &mut self.states, desired, effects)
    }

    /// Gives up the registries, tokens and nodes that are no longer needed. Answers whether it ran.
    pub fn tidy_if_due(&mut self, context: &Context, effects: &mut Effects) -> bool {
        if !self.tidy.take_if_due(context.now) {
            return false;
        }
        if std::mem::take(&mut self.has_lost_node) {
            self.states.open_all(context, self.record.former(), self.record.current());
        }
        self.record.review(context, &mut self.states, effects);
        self.states.close_unused(effects);
        self.states.forget_former_strays();
        let size = self.all().map(|state| 1 + state.entries().len()).sum();
        self.tidy_rest = Rest::after_pass(size, context.now);
        self.tidy.set_by(self.usage.review(context, &self.states, effects));
        if !self.record.former().is_empty() || self.states.is_closing() {
            self.tidy.set_by_next_tick(context.now);
        }
        true
    }

    /// Begins every read and every write that is due.
    pub fn call(&mut self, context: &Context, effects: &mut Effects) {
        let (now, mut written) = (context.now, Vec::new());
        let due: BTreeSet<_> = self.states.schedule().calls.due(now).cloned().collect();
        let mut due = due.into_iter();
        while let Some(key) = &(self.resync_turns.next_in_line(now))
            .or_else(|| self.first_turns.next_in_line(now))
            .or_else(|| due.next())
        {
            // Nothing of ours is there yet, so its polls can wait with its writes.
            if self.states.get(key).is_some_and(RegistryState::awaits_first_instances)
                && !self.first_turns.is_taken_by(key)
            {
                if !self.first_turns.has_room(now) {
                    self.states.set_aside(key);
                    self.first_turns.wait(key);
                    continue;
                }
                self.first_turns.begin(key, now);
            }
            let must_wait = self.states.call(key, |state| {
                let is_resync = state.is_resync_due(now);
                let has_room = !is_resync || self.resync_turns.has_room(now);
                if has_room && let Some(kind) = state.begin_read(now) {
                    if is_resync {
                        self.resync_turns.begin(key, now);
                    }
                    effects.push(Effect::Read(key.clone(), kind));
                }
                while let Some((id, write)) = state.begin_write(now)
                    && let Some(origin) = state.entry(&id).map(|entry| entry.origin.clone())
                {
                    written.extend((written.last() != Some(key)).then(|| key.clone()));
                    effects.push(Effect::Write(key.clone(), id, origin, write));
                }
                !has_room && state.next_read_at().is_some_and(|at| at <= now)
            });
            if must_wait == Some(true) {
                self.states.set_aside(key);
                self.resync_turns.wait(key);
            }
        }
        self.catalog_turns.begin(&mut self.states, now, effects);
        // The Lease must list a registry as soon as it is written to, since this process may stop.
        let is_recorded = |key| self.states.template_of(key).is_none_or(|it| self.record.lists(it));
        if !written.iter().all(is_recorded) {
            self.record.review(context, &mut self.states, effects);
            self.tidy.set_by_next_tick(now);
        }
    }

    /// Removes an instance from its registry, and any copy of it from the former ones.
    fn remove(
        &mut self,
        context: &Context,
        id: &ServiceId,
        origin: &Arc<Origin>,
        registry: Option<&RegistryKey>,
    ) {
        let mut keys: Vec<_> = registry.into_iter().cloned().collect();
        if !self.record.former().is_empty() {
            let copies = self.states.all().filter(|(key, it)| {
                (key.is_former || key.node.is_some()) && it.entry(id).is_some()
            });
            keys.extend(copies.map(|(key, _)| key.clone()));
        }
        for key in keys {
            self.states.open(context, &key);
            self.states.edit(&key, |state| state.remove(id, origin, context.now));
        }
    }
}
