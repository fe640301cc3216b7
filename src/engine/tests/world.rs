//! Carries the engine's effects to the made-up agents and API server, and the answers back.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash},
    mem::discriminant,
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::{
    agent::Agent,
    api::Api,
    changes::Changes,
    effects::{hash_target, timed_out},
};
use crate::{
    api::{Action, CheckRestartStatus, RestartInProgress},
    engine::{Cache, Effect, Engine, Gauges, Input, Request, Update},
    model::{
        check_task::{CheckTask, Outcome, RunnerId},
        health::Status,
        instance::ServiceId,
        key::Key,
        opinion::Opinion,
        problem::Problem,
        registry::{ReadKind, Write},
        registry_key::{RegistryKey, RegistryTemplate, RegistryTemplates},
        remedy::Remedy,
        settings::Settings,
        time::Timestamp,
    },
    testing::fixtures::{at, node, origin, pod, policy, registration, settings},
};

/// The longest that a call, an answer or a watch is held up.
pub const LATEST: Duration = Duration::from_secs(4);

pub struct World {
    pub now: Timestamp,
    pub api: Api,
    pub agents: BTreeMap<RegistryKey, Agent>,
    /// The synthetic nodes that have names of their own.
    pub nodes: BTreeMap<String, Agent>,
    /// Those of both replicas. The lowest bit of an ID says whose it is.
    pub runners: BTreeMap<RunnerId, Runner>,
    /// The share of calls that are lost, and of those that are late.
    pub trouble: f32,
    was_never_troubled: bool,
    /// How long every call takes.
    pub slowness: Duration,
    pub watches_stalled_until: Timestamp,
    /// The watches miss every event until they are no longer stalled, and then list anew.
    pub must_relist: bool,
    pub rng: fastrand::Rng,
    /// Every write to an agent, as it was decided.
    pub writes: Vec<(Timestamp, RegistryKey, ServiceId, Write)>,
    pub kubernetes_writes: usize,
    pub gauges: Gauges,
    pub reads: Vec<(Timestamp, RegistryKey, ReadKind)>,
    pub catalog_reads: Vec<(Timestamp, RegistryKey, Option<ServiceId>)>,
    pub decisions: Vec<Decision>,
    /// What each pod does when it is asked through port-forward, by its UID. The others fail.
    pub opinions: BTreeMap<String, Result<Opinion, Problem>>,
    /// How long a pod that fails there keeps us waiting.
    pub silence: Duration,
    pub asked: Vec<(Timestamp, String)>,
    /// Covers the time, the order and the target of every effect.
    pub digest: DefaultHasher,

    /// What the Lease lists.
    pub recorded: RegistryTemplates,
    pub settings: Arc<Settings>,
    /// The second leads only as a rival, which the Lease should never allow.
    replicas: [Replica; 2],
    in_transit: BTreeMap<(Timestamp, u64), (usize, Message)>,
    sent: u64,
}

#[derive(Clone)]
pub struct Runner {
    pub task: CheckTask,
    pub started: Timestamp,
    pub next: Timestamp,
    /// What its engine has been told. A run that gave no result has no status.
    pub results: Vec<(Timestamp, Option<Status>)>,
}

/// A leader's attempt to put a restart on record, with all that its runners had told it by then.
pub struct Decision {
    pub policy: Key,
    pub restart: RestartInProgress,
    pub runners: Vec<Runner>,
}

#[derive(Default)]
struct Replica {
    /// Unset while it leads, since the engine then has it.
    cache: Option<Cache>,
    engine: Option<Engine>,
    term: u32,
    /// When the latest event of each kind's watch arrives. A watch lags, but keeps its order.
    watch_clocks: [Timestamp; 7],
    writing: BTreeSet<(RegistryKey, ServiceId)>,
    polls: BTreeMap<RegistryKey, Changes>,
    /// Removals that the engine has heard of, and has yet to count for the metrics.
    uncounted: usize,
}

enum Message {
    Watched(Box<Update>),
    /// With no term, its caller has given up and hears no answer.
    Call(Option<u32>, Effect),
    Answer(u32, Input),
}

/// What stands behind `provider: Kubernetes` is in each replica's own memory.
const MEMORIES: [&str; 2] = ["kubernetes", "rival"];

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
        let gate = RegistryTemplate::gate().fixed().unwrap();
        let rivals = RegistryTemplate::new("rival", "rival", false).unwrap().fixed().unwrap();
        for (address, name) in [gate, rivals].into_iter().zip(MEMORIES) {
            agents
                .insert(address, Agent { name: name.into(), is_catalog: true, ..Agent::default() });
        }
        Self {
            now: at(0.0),
            api,
            agents,
            nodes: BTreeMap::new(),
            runners: BTreeMap::new(),
            trouble: 0.0,
            was_never_troubled: true,
            slowness: Duration::ZERO,
            watches_stalled_until: at(0.0),
            rng: fastrand::Rng::with_seed(seed),
            writes: Vec::new(),
            kubernetes_writes: 0,
            gauges: Gauges::default(),
            reads: Vec::new(),
            catalog_reads: Vec::new(),
            recorded: RegistryTemplates::new(),
            settings,
            must_relist: false,
            decisions: Vec::new(),
            opinions: BTreeMap::new(),
            silence: Duration::ZERO,
            asked: Vec::new(),
            digest: DefaultHasher::new(),
            replicas: Default::default(),
            in_transit: BTreeMap::new(),
            sent: 0,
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
        self.agent_on(host)
    }

    fn agent_on(&mut self, host: &str) -> &mut Agent {
        self.agents.iter_mut().find(|(address, _)| address.url.ends_with(host)).unwrap().1
    }

    pub fn resign(&mut self) {
        self.end_term(0);
    }

    pub fn change_leader(&mut self) {
        self.begin_term(0);
    }

    pub fn engine(&self) -> &Engine {
        self.replicas[0].engine.as_ref().unwrap()
    }

    /// Whether the leaders knew at this time of all that had happened before it.
    pub fn is_punctual(&self, time: Timestamp) -> bool {
        self.was_never_troubled && time > self.watches_stalled_until + Duration::from_secs(1)
    }

    pub fn has_leader(&self) -> bool {
        self.replicas[0].engine.is_some()
    }

    /// Has the second replica lead as well, or stop.
    pub fn set_rival(&mut self, leads: bool) {
        if leads { self.begin_term(1) } else { self.end_term(1) }
    }

    fn begin_term(&mut self, who: usize) {
        self.end_term(who);
        self.wait(0.0);
        let replica = &mut self.replicas[who];
        let (cache, recorded) = (replica.cache.take().unwrap_or_default(), self.recorded.clone());
        replica.engine = Some(Engine::new(self.settings.clone(), cache, recorded, self.now));
    }

    fn end_term(&mut self, who: usize) {
        self.runners.retain(|id, _| owner(*id) != who);
        // A term's memory ends with it, so no late write can reach the next term's.
        self.agent_on(MEMORIES[who]).restart(false);
        self.in_transit.retain(|_, (sender, message)| {
            *sender != who
                || !matches!(message, Message::Call(_, Effect::Write(to, ..)) if to.kind.routes_by_gate())
        });
        let replica = &mut self.replicas[who];
        replica.term += 1;
        replica.writing.clear();
        if let Some(engine) = replica.engine.take() {
            replica.cache = Some(engine.resign());
        }
    }

    /// The engine looks only at objects that have news. None of the others may be out of date.
    fn assert_nothing_missed(&self) {
        for engine in self.replicas.iter().filter_map(|replica| replica.engine.as_ref()) {
            let missed =
                [engine.report.missed(&engine.state), engine.restarts.missed(&engine.state)]
                    .concat();
            assert!(missed.is_empty(), "nothing will bring {missed:?} up to date");
            assert!(engine.state.registries.is_well_indexed(&engine.state.desired));
        }
    }

    pub fn ran(&mut self, runner: RunnerId, outcome: Outcome) {
        let (who, input) = (owner(runner), Input::Ran(RunnerId(runner.0 / 2), outcome));
        self.post(self.now, who, Message::Answer(self.replicas[who].term, input));
    }

    pub fn pause_installation(&mut self, value: Option<&str>) {
        let input = Input::Paused(value.map(String::from));
        self.post(self.now, 0, Message::Answer(self.replicas[0].term, input));
    }

    pub fn wait(&mut self, seconds: f64) {
        self.run_until(self.now + Duration::from_secs_f64(seconds), true);
    }

    /// Unless `inclusive`, what falls due at `end` is left for after the caller's next change.
    pub fn run_until(&mut self, end: Timestamp, inclusive: bool) {
        self.was_never_troubled &= self.trouble == 0.0;
        let mut steps_at_once = 0;
        loop {
            self.pick_up_changes();
            let message = self.in_transit.first_key_value().map(|((at, _), _)| *at);
            let wake = self.replicas.iter().filter_map(|it| it.engine.as_ref()?.poll_timeout());
            let next = message.into_iter().chain(wake).min().map(|at| at.max(self.now));
            let Some(next) = next.filter(|&at| at < end || (inclusive && at == end)) else {
                self.now = end;
                return self.assert_nothing_missed();
            };
            steps_at_once = if next == self.now { steps_at_once + 1 } else { 0 };
            assert!(steps_at_once < 2000, "the engine spins at {next:?}");
            self.now = next;
            while let Some(due) =
                self.in_transit.first_entry().filter(|entry| entry.key().0 <= self.now)
            {
                let (who, message) = due.remove();
                self.deliver(who, message);
            }
            for who in [0, 1] {
                let effects =
                    self.replicas[who].engine.as_mut().map(|it| it.poll_effects(self.now));
                effects.into_iter().flatten().for_each(|effect| self.send(who, effect));
                assert_eq!(self.replicas[who].uncounted, 0, "a removal was not counted");
            }
        }
    }

    fn pick_up_changes(&mut self) {
        if self.must_relist {
            self.api.changes.clear();
            if self.now >= self.watches_stalled_until {
                self.must_relist = false;
                self.api.relist();
            }
        }
        for update in std::mem::take(&mut self.api.changes) {
            let kind = match update {
                Update::Pod(_) => 0,
                Update::Node(_) => 1,
                Update::Registration(_) => 2,
                Update::Policy(_) => 3,
                Update::Service(_) => 4,
                Update::Slice(_) => 5,
                Update::Ingress(_) => 6,
            };
            for who in [0, 1] {
                // The rival's watches go on, so that it may know of pods that the leader does not.
                let stall = if who == 0 { self.watches_stalled_until } else { self.now };
                let arrival = (self.now + self.delay()).max(stall);
                let arrival = arrival.max(self.replicas[who].watch_clocks[kind]);
                self.replicas[who].watch_clocks[kind] = arrival;
                self.post(arrival, who, Message::Watched(Box::new(update.clone())));
            }
        }
    }

    fn note_decisions(&mut self, who: usize, policy: &Key, status: &CheckRestartStatus) {
        for restart in status.in_progress.iter().filter(|it| self.now == (&it.started_at).into()) {
            // Calls may take no time, so it can be on record within the same moment.
            if self
                .api
                .recorded
                .iter()
                .all(|(_, it)| (&it.uid, &it.started_at) != (&restart.uid, &restart.started_at))
            {
                let own = self.runners.iter().filter(|(id, _)| owner(**id) == who);
                let runners = own.map(|(_, runner)| runner.clone()).collect();
                self.decisions.push(Decision {
                    policy: policy.clone(),
                    restart: restart.clone(),
                    runners,
                });
            }
        }
    }

    fn send(&mut self, who: usize, effect: Effect) {
        (self.now.since(at(0.0)), who, discriminant(&effect)).hash(&mut self.digest);
        hash_target(&effect, &mut self.digest);
        if let Effect::Kubernetes(Request::SetPolicyStatus(meta, status)) = &effect {
            self.note_decisions(who, &meta.key, status);
        }
        let (replica, now) = (&mut self.replicas[who], self.now);
        let term = replica.term;
        match &effect {
            Effect::StartRunner(id, task) => {
                let runner = Runner {
                    task: CheckTask::clone(task),
                    started: now,
                    next: now + task.delay,
                    results: Vec::new(),
                };
                return drop(self.runners.insert(shared(*id, who), runner));
            }
            Effect::StopRunner(id) => return drop(self.runners.remove(&shared(*id, who))),
            Effect::Show(gauges) => return self.gauges.clone_from(gauges),
            Effect::Restarted(Remedy::Action(Action::Report)) => return,
            Effect::Record(registries) => return self.recorded.clone_from(registries),
            Effect::Restarted(_) => return replica.uncounted -= 1,
            Effect::Write(address, id, _, write) => {
                let is_alone = replica.writing.insert((address.clone(), id.clone()));
                assert!(is_alone, "two writes at once for {id}");
                self.writes.push((now, address.clone(), id.clone(), write.clone()));
            }
            Effect::Read(address, kind) => {
                replica.polls.entry(address.clone()).or_default().asked = Some(kind.clone());
                self.reads.push((self.now, address.clone(), kind.clone()));
            }
            Effect::ReadCatalog(address, only) => {
                self.catalog_reads.push((self.now, address.clone(), only.clone()));
            }
            Effect::Kubernetes(
                Request::LiveGet { .. } | Request::LiveGetService { .. } | Request::AskRight(..),
            )
            | Effect::AskPod(..)
            | Effect::Retain(..)
            | Effect::Disconnect(_) => {}
            Effect::Kubernetes(_) => self.kubernetes_writes += 1,
        }
        let arrival = self.now + self.slowness + self.delay();
        if self.rng.f32() >= self.trouble {
            return self.post(arrival, who, Message::Call(Some(term), effect));
        }
        // The caller gives up. The call may arrive all the same, and even after that.
        if let Some(failure) = timed_out(&effect) {
            let gives_up = self.now + LATEST.mul_f32(self.rng.f32());
            self.post(gives_up, who, Message::Answer(term, failure));
        }
        if self.rng.bool() {
            let arrival = self.now + LATEST.mul_f32(self.rng.f32());
            self.post(arrival, who, Message::Call(None, effect));
        }
    }

    fn deliver(&mut self, who: usize, message: Message) {
        let replica = &mut self.replicas[who];
        match (message, &mut replica.engine) {
            (Message::Watched(update), None) => {
                replica.cache.get_or_insert_default().apply(*update);
            }
            (Message::Watched(update), Some(engine)) => {
                engine.handle(Input::Watched(update), self.now);
            }
            (Message::Answer(term, mut input), Some(engine)) if term == replica.term => {
                match &mut input {
                    Input::Read(address, Ok(snapshot)) => {
                        replica.polls.entry(address.clone()).or_default().narrow(snapshot);
                    }
                    Input::Written(address, id, _) => {
                        replica.writing.remove(&(address.clone(), id.clone()));
                    }
                    Input::Restarted(_, Ok(_)) => replica.uncounted += 1,
                    Input::Ran(id, outcome) => {
                        if let Some(runner) = self.runners.get_mut(&shared(*id, who)) {
                            runner
                                .results
                                .push((self.now, outcome.as_ref().ok().map(|it| it.status)));
                        }
                    }
                    _ => {}
                }
                engine.handle(input, self.now);
            }
            (Message::Answer(..), _) => {}
            (Message::Call(term, effect), _) => {
                if let Some((answer, term)) = self.serve(who, effect).zip(term) {
                    let is_hung = matches!(answer, Input::Heard(_, Ok(Opinion::Fails)));
                    let arrival = self.now + self.delay() + self.silence * is_hung.into();
                    self.post(arrival, who, Message::Answer(term, answer));
                }
            }
        }
    }

    fn serve(&mut self, who: usize, call: Effect) -> Option<Input> {
        match call {
            Effect::Read(address, kind) => {
                let snapshot = self.agent_at(who, &address)?.read(who, &kind);
                Some(Input::Read(address, snapshot))
            }
            Effect::ReadCatalog(address, only) => {
                let view = self.agent_at(who, &address)?.read_catalog(only.as_ref());
                Some(Input::ReadCatalog(address, view))
            }
            Effect::Write(address, id, _, write) => {
                let outcome = self.agent_at(who, &address)?.write(&id, write);
                Some(Input::Written(address, id, outcome))
            }
            Effect::AskPod(id, task) => {
                self.asked.push((self.now, task.pod_uid.to_string()));
                let opinion = self.opinions.get(&*task.pod_uid).cloned();
                Some(Input::Heard(id, opinion.unwrap_or(Ok(Opinion::Fails))))
            }
            Effect::Kubernetes(request) => self.api.perform(request, self.now),
            _ => None,
        }
    }

    fn agent_at(&mut self, who: usize, address: &RegistryKey) -> Option<&mut Agent> {
        if address.kind.routes_by_gate() {
            return Some(self.agent_on(MEMORIES[who]));
        }
        if let Some(node) = &address.node {
            let new = || Agent { name: node.to_string(), is_catalog: true, ..Agent::default() };
            return Some(self.nodes.entry(node.to_string()).or_insert_with(new));
        }
        let mut agents = self.agents.iter_mut();
        agents.find(|(other, _)| other.url == address.url).map(|(_, agent)| agent)
    }

    fn delay(&mut self) -> Duration {
        if self.rng.f32() < self.trouble { LATEST.mul_f32(self.rng.f32()) } else { Duration::ZERO }
    }

    fn post(&mut self, arrival: Timestamp, who: usize, message: Message) {
        self.sent += 1;
        self.in_transit.insert((arrival, self.sent), (who, message));
    }
}

fn shared(id: RunnerId, who: usize) -> RunnerId {
    RunnerId(id.0 * 2 + who as u64)
}

fn owner(shared: RunnerId) -> usize {
    usize::from(shared.0 % 2 == 1)
}
