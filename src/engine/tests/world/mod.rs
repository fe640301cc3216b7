//! Holds the made-up agents, the API server and the replicas, and moves their time on.

mod transit;

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::DefaultHasher,
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use self::transit::{Message, owner};
use super::{agent::Agent, api::Api, changes::Changes};
use crate::{
    api::RestartInProgress,
    engine::{Cache, Effect, Engine, Gauges, Input},
    model::{
        check_task::{CheckTask, Outcome, RunnerId},
        health::Status,
        instance::ServiceId,
        key::Key,
        opinion::Opinion,
        problem::Problem,
        registry::{ReadKind, Write},
        registry_key::{RegistryKey, RegistryTemplate, RegistryTemplates},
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
}
