//! Carries the engine's effects to the made-up agents and API server, and the answers back.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::{agent::Agent, api::Api};
use crate::{
    api::Action,
    engine::{Effect, Engine, Input, Request, SaveError},
    model::{
        address::{Address, AddressTemplate, Registries},
        fixtures::{at, node, origin, pod, policy, registration, settings},
        index::{Index, Update},
        instance::ServiceId,
        job::{Job, Outcome, RunnerId},
        ledger::{Depth, Write},
        problem::Reason,
        settings::Settings,
        time::Moment,
    },
};

/// The longest that a call, an answer or a watch is held up.
pub const LATEST: Duration = Duration::from_secs(4);

pub struct World {
    pub now: Moment,
    pub api: Api,
    pub agents: BTreeMap<Address, Agent>,
    /// Each with the time of its next run.
    pub runners: BTreeMap<RunnerId, (Job, Moment)>,
    /// The share of calls that are lost, and of those that are late.
    pub trouble: f32,
    /// How long every call takes.
    pub slowness: Duration,
    pub watches_stalled_until: Moment,
    pub rng: fastrand::Rng,
    /// Every write to an agent, as it was decided.
    pub writes: Vec<(Moment, Address, ServiceId, Write)>,
    pub kubernetes_writes: usize,
    pub reads: Vec<(Moment, Address, Depth)>,

    /// What the Lease lists.
    pub recorded: Registries,
    pub settings: Arc<Settings>,
    role: Role,
    term: u32,
    in_transit: BTreeMap<(Moment, u64), Message>,
    sent: u64,
    /// When the latest event of each kind's watch arrives. A watch lags, but keeps its order.
    watch_clocks: [Moment; 4],
    writing: BTreeSet<(Address, ServiceId)>,
    /// Removals that the engine has heard of, and has yet to count for the metrics.
    uncounted: usize,
}

enum Role {
    Standby(Index),
    Leader(Box<Engine>),
}

enum Message {
    Watched(Box<Update>),
    /// With no term, its caller has given up and hears no answer.
    Call(Option<u32>, Effect),
    Answer(u32, Input),
}

impl World {
    /// Two nodes and no pods, with nobody leading yet.
    pub fn new(seed: u64) -> Self {
        let (settings, _) = settings(&[
            ("default", "${node.name}"),
            ("other", "elsewhere"),
            ("catalog", "servers"),
        ]);
        let (mut api, mut agents) = (Api::default(), BTreeMap::new());
        for name in ["node-1", "node-2"] {
            agents.insert(
                settings.clusters["default"].address.of(&node(name)).unwrap(),
                Agent { name: name.into(), ..Agent::default() },
            );
            api.put_node(node(name));
        }
        let elsewhere = settings.clusters["other"].address.fixed().unwrap();
        agents.insert(elsewhere, Agent { name: "elsewhere".into(), ..Agent::default() });
        let servers = settings.clusters["catalog"].address.fixed().unwrap();
        agents.insert(
            servers,
            Agent { name: "servers".into(), is_catalog: true, ..Agent::default() },
        );
        let gate = AddressTemplate::gate().fixed().unwrap();
        agents.insert(
            gate,
            Agent { name: "kubernetes".into(), is_catalog: true, ..Agent::default() },
        );
        Self {
            now: at(0.0),
            api,
            agents,
            runners: BTreeMap::new(),
            trouble: 0.0,
            slowness: Duration::ZERO,
            watches_stalled_until: at(0.0),
            rng: fastrand::Rng::with_seed(seed),
            writes: Vec::new(),
            kubernetes_writes: 0,
            reads: Vec::new(),
            recorded: Registries::new(),
            settings,
            role: Role::Standby(Index::default()),
            term: 0,
            in_transit: BTreeMap::new(),
            sent: 0,
            watch_clocks: [at(0.0); 4],
            writing: BTreeSet::new(),
            uncounted: 0,
        }
    }

    /// The pod `web-1`, registered with these fields under a policy with those.
    pub fn with_one_pod(registration_fields: Value, policy_fields: Value) -> Self {
        let mut world = Self::new(0);
        world.api.put_pod(pod("web-1"));
        world.api.apply_registration(registration(registration_fields));
        world.api.put_policy(policy("web", policy_fields));
        world.change_leader();
        world.wait(0.0);
        world
    }

    pub fn first_id() -> ServiceId {
        origin(&pod("web-1")).service_id()
    }

    /// The nodes' agents are numbers 0 and 1, that of the cluster `other` is 2, the cluster
    /// `catalog` is 3, and what stands behind `provider: Kubernetes` is 4.
    pub fn agent(&mut self, number: usize) -> &mut Agent {
        let host = ["node-1", "node-2", "elsewhere", "servers", "kubernetes"][number];
        self.agents.iter_mut().find(|(address, _)| address.url.ends_with(host)).unwrap().1
    }

    pub fn resign(&mut self) {
        let index = self.take_index();
        self.role = Role::Standby(index);
    }

    pub fn change_leader(&mut self) {
        self.resign();
        self.wait(0.0);
        let index = self.take_index();
        self.role = Role::Leader(Box::new(Engine::new(
            self.settings.clone(),
            index,
            self.recorded.clone(),
            self.now,
        )));
    }

    pub fn has_leader(&self) -> bool {
        matches!(self.role, Role::Leader(_))
    }

    fn take_index(&mut self) -> Index {
        self.term += 1;
        self.runners.clear();
        self.writing.clear();
        self.agent(4).restart(false);
        match std::mem::replace(&mut self.role, Role::Standby(Index::default())) {
            Role::Standby(index) => index,
            Role::Leader(engine) => engine.resign(),
        }
    }

    pub fn ran(&mut self, runner: RunnerId, outcome: Outcome) {
        self.post(self.now, Message::Answer(self.term, Input::Ran(runner, outcome)));
    }

    pub fn wait(&mut self, seconds: f64) {
        self.run_until(self.now + Duration::from_secs_f64(seconds), true);
    }

    /// Unless `inclusive`, what falls due at `end` is left for after the caller's next change.
    pub fn run_until(&mut self, end: Moment, inclusive: bool) {
        for _ in 0..1_000_000 {
            self.pick_up_changes();
            let message = self.in_transit.first_key_value().map(|((at, _), _)| *at);
            let wake =
                if let Role::Leader(engine) = &self.role { Some(engine.wake_at()) } else { None };
            let next = message.into_iter().chain(wake).min().map(|at| at.max(self.now));
            let Some(next) = next.filter(|&at| at < end || (inclusive && at == end)) else {
                self.now = end;
                return;
            };
            self.now = next;
            while let Some(due) =
                self.in_transit.first_entry().filter(|entry| entry.key().0 <= self.now)
            {
                let message = due.remove();
                self.deliver(message);
            }
            if let Role::Leader(engine) = &mut self.role {
                engine.advance(self.now).into_iter().for_each(|effect| self.send(effect));
                assert_eq!(self.uncounted, 0, "a removal was not counted");
            }
        }
        panic!("the engine spins at {:?}", self.now);
    }

    fn pick_up_changes(&mut self) {
        for update in std::mem::take(&mut self.api.changes) {
            let arrival = (self.now + self.delay()).max(self.watches_stalled_until);
            let clock = &mut self.watch_clocks[match update {
                Update::Pod(_) => 0,
                Update::Node(_) => 1,
                Update::Registration(_) => 2,
                Update::Policy(_) => 3,
            }];
            *clock = arrival.max(*clock);
            let arrival = *clock;
            self.post(arrival, Message::Watched(Box::new(update)));
        }
    }

    fn send(&mut self, effect: Effect) {
        match &effect {
            Effect::StartRunner(id, job) => {
                return drop(self.runners.insert(*id, (Job::clone(job), self.now + job.delay)));
            }
            Effect::StopRunner(id) => return drop(self.runners.remove(id)),
            Effect::Show(_) | Effect::Restarted(Action::Report) => return,
            Effect::Record(registries) => return self.recorded.clone_from(registries),
            Effect::Restarted(_) => return self.uncounted -= 1,
            Effect::Write(address, id, _, write) => {
                assert!(
                    self.writing.insert((address.clone(), id.clone())),
                    "two writes at once for {id}"
                );
                self.writes.push((self.now, address.clone(), id.clone(), write.clone()));
            }
            Effect::Read(address, depth) => self.reads.push((self.now, address.clone(), *depth)),
            Effect::Kubernetes(Request::Look { .. })
            | Effect::ReadCatalog(_)
            | Effect::Retain(..)
            | Effect::Disconnect(_) => {}
            Effect::Kubernetes(_) => self.kubernetes_writes += 1,
        }
        let arrival = self.now + self.slowness + self.delay();
        if self.rng.f32() >= self.trouble {
            return self.post(arrival, Message::Call(Some(self.term), effect));
        }
        // The caller gives up. The call may arrive all the same, and even after that.
        if let Some(failure) = timed_out(&effect) {
            let gives_up = self.now + LATEST.mul_f32(self.rng.f32());
            self.post(gives_up, Message::Answer(self.term, failure));
        }
        if self.rng.bool() {
            let arrival = self.now + LATEST.mul_f32(self.rng.f32());
            self.post(arrival, Message::Call(None, effect));
        }
    }

    fn deliver(&mut self, message: Message) {
        match (message, &mut self.role) {
            (Message::Watched(update), Role::Standby(index)) => index.apply(*update),
            (Message::Watched(update), Role::Leader(engine)) => {
                engine.handle(Input::Watched(update), self.now);
            }
            (Message::Answer(term, input), Role::Leader(engine)) if term == self.term => {
                if let Input::Written(address, id, _) = &input {
                    self.writing.remove(&(address.clone(), id.clone()));
                }
                self.uncounted += usize::from(matches!(input, Input::Removed(_, Ok(_))));
                engine.handle(input, self.now);
            }
            (Message::Answer(..), _) => {}
            (Message::Call(term, effect), _) => {
                if let Some((answer, term)) = self.serve(effect).zip(term) {
                    let arrival = self.now + self.delay();
                    self.post(arrival, Message::Answer(term, answer));
                }
            }
        }
    }

    fn serve(&mut self, call: Effect) -> Option<Input> {
        match call {
            Effect::Read(address, depth) => {
                let snapshot = self.agent_at(&address)?.read(depth);
                Some(Input::Read(address, snapshot))
            }
            Effect::ReadCatalog(address) => {
                let view = self.agent_at(&address)?.read_catalog();
                Some(Input::ReadCatalog(address, view))
            }
            Effect::Write(address, id, _, write) => {
                let outcome = self.agent_at(&address)?.write(&id, write);
                Some(Input::Written(address, id, outcome))
            }
            Effect::Kubernetes(request) => self.api.perform(request, self.now),
            _ => None,
        }
    }

    fn agent_at(&mut self, address: &Address) -> Option<&mut Agent> {
        let mut agents = self.agents.iter_mut();
        agents.find(|(other, _)| other.url == address.url).map(|(_, agent)| agent)
    }

    fn delay(&mut self) -> Duration {
        if self.rng.f32() < self.trouble { LATEST.mul_f32(self.rng.f32()) } else { Duration::ZERO }
    }

    fn post(&mut self, arrival: Moment, message: Message) {
        self.sent += 1;
        self.in_transit.insert((arrival, self.sent), message);
    }
}

fn timed_out(call: &Effect) -> Option<Input> {
    let (problem, failed) =
        (Reason::ConsulUnreachable.because("timed out"), SaveError::Failed("timed out".into()));
    Some(match call {
        Effect::Read(address, _) => Input::Read(address.clone(), Err(problem)),
        Effect::ReadCatalog(address) => Input::ReadCatalog(address.clone(), Err(problem)),
        Effect::Write(address, id, ..) => Input::Written(address.clone(), id.clone(), Err(problem)),
        Effect::Kubernetes(request) => match request {
            Request::Look { purpose, .. } => Input::Looked(purpose.clone(), Err(problem)),
            Request::SetFinalizers(meta, _) | Request::SetRegistrationStatus(meta, _) => {
                Input::SavedRegistration(meta.key.clone(), Err(failed))
            }
            Request::SetPolicyStatus(meta, _) | Request::SetPolicyConditions(meta, _) => {
                Input::SavedPolicy(meta.key.clone(), Err(failed))
            }
            Request::RemovePod { uid, .. } => Input::Removed(uid.clone(), Err(problem)),
            Request::SetGate { pod, .. } => Input::SavedGate(pod.clone(), Err(failed)),
            Request::Emit(_) => return None,
        },
        _ => return None,
    })
}
