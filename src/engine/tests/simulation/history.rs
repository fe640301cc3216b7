//! One history, a second at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::Hasher,
    sync::Arc,
    time::Duration,
};

use super::{
    app::{App, NAMESPACES, TTL},
    cures, evidence, guards,
    services::Services,
};
use crate::{
    api::RestartInProgress,
    engine::tests::{agent::show, opinions::no_answer, world::World},
    model::{
        health::{CheckResult, Status},
        instance::{Kind, Probe},
        key::Key,
        opinion::Opinion,
        origin::Origin,
        pod::{Gate, ManagedBy, Pod, PodPhase},
        problem::Reason,
        registry::ObservedCheck,
        time::Timestamp,
    },
    testing::fixtures::{at, node, pod},
};

const STORM_SECONDS: usize = 100;
const CALM_SECONDS: usize = 35;

pub struct Outcome {
    pub restarts: usize,
    pub digest: u64,
}

#[derive(Clone, Copy)]
pub enum Illness {
    Failing,
    Warning,
    /// Two runs in three fail.
    Flapping,
}

#[derive(Clone, Copy, PartialEq)]
enum Weather {
    Storm,
    /// A storm in which every pod fails from its start, as when a database that they share is down.
    Outage,
    Calm,
}

pub struct History {
    pub world: World,
    pub apps: [App; 3],
    /// By the pod's UID.
    pub illnesses: BTreeMap<String, Illness>,
    /// The UIDs of the pods that no probe can reach, and that answer through port-forward.
    pub blocked: BTreeSet<String>,
    pub is_exec_down: bool,
    /// Runs neither end nor fail.
    pub is_exec_hung: bool,
    /// Every real run, by the pod's UID and the check's name.
    pub runs: BTreeMap<(String, String), Vec<(Timestamp, Status)>>,
    /// When each life of a pod's container began, by the pod's UID.
    pub starts: BTreeMap<String, Vec<Timestamp>>,
    /// By the pod's UID.
    pub namespaces: BTreeMap<String, String>,
    /// Each policy's latest restart of one pod among many that were failing.
    pub trials: BTreeMap<Key, RestartInProgress>,
    /// The UIDs of the pods that have had a run that passed.
    pub has_passed: BTreeSet<String>,
    pub obstacles: guards::Obstacles,
    services: Services,
    patches_seen: usize,
    weather: Weather,
}

impl History {
    pub fn play(seed: u64) -> Outcome {
        let mut world = World::new(seed);
        let mut history = Self {
            services: Services::new(&mut world),
            weather: if world.rng.u8(0..5) == 0 { Weather::Outage } else { Weather::Storm },
            world,
            apps: App::all(),
            illnesses: BTreeMap::new(),
            blocked: BTreeSet::new(),
            patches_seen: 0,
            is_exec_down: false,
            is_exec_hung: false,
            runs: BTreeMap::new(),
            starts: BTreeMap::new(),
            namespaces: BTreeMap::new(),
            trials: BTreeMap::new(),
            has_passed: BTreeSet::new(),
            obstacles: guards::Obstacles::default(),
        };
        history.begin();
        for _ in 0..STORM_SECONDS {
            if history.world.rng.u8(0..4) == 0 {
                history.start_stopped_containers();
            }
            history.mishap();
            history.second();
        }
        history.calm_down();
        history.services.check_convergence(&history.world, &history.apps);
        guards::check_pace(&history.world);
        Outcome {
            restarts: history.world.api.removed.len() + history.patches_seen,
            digest: history.world.digest.finish(),
        }
    }

    fn begin(&mut self) {
        for app in 0..self.apps.len() {
            self.apps[app].shuffle(&mut self.world.rng);
            self.apply(app, None);
            for policy in self.apps[app].policies(&mut self.world.rng) {
                self.world.api.put_policy(policy);
            }
        }
        self.replace_pods();
        Arc::make_mut(&mut self.world.settings).max_restarts_per_minute =
            self.world.rng.choice([2, 60, 60, 60]).unwrap();
        self.world.change_leader();
        self.world.trouble = self.world.rng.choice([0.0, 0.0, 0.05, 0.2]).unwrap();
    }

    fn calm_down(&mut self) {
        self.illnesses.clear();
        self.blocked.clear();
        (self.weather, self.is_exec_down, self.is_exec_hung) = (Weather::Calm, false, false);
        (self.world.trouble, self.world.api.refuses_removal) = (0.0, false);
        for agent in self.world.agents.values_mut() {
            (agent.is_down, agent.in_maintenance, agent.cut_off) = (false, false, None);
        }
        for name in ["node-1", "node-2"] {
            self.world.api.put_node(node(name));
        }
        self.start_stopped_containers();
        self.world.set_rival(false);
        if !self.world.has_leader() {
            self.world.change_leader();
        }
        for second in 0..CALM_SECONDS {
            for app in 0..self.apps.len() {
                if second == 0 || !self.world.api.registrations.contains_key(&self.apps[app].key) {
                    self.apply(app, None);
                }
            }
            self.second();
        }
    }

    /// Applies the application's spec, or a broken one.
    pub fn apply(&mut self, app: usize, broken: Option<serde_json::Value>) {
        let app = &mut self.apps[app];
        app.edited = self.world.now;
        app.broken_since = broken.as_ref().map(|_| app.broken_since.unwrap_or(app.edited));
        let fields = broken.unwrap_or_else(|| app.fields.clone());
        self.world.api.apply_registration(app.registration(fields));
    }

    pub fn restart_container(&mut self, pod: &Key) {
        let uid = self.world.api.pods[pod].uid.clone();
        self.starts.get_mut(&*uid).unwrap().push(self.world.now);
        self.world.api.restart_container(&uid, self.world.now);
    }

    /// As the kubelet does. Half of the time, that cures the pod.
    fn restart_patched_containers(&mut self) {
        while let Some((uid, _)) = self.world.api.patched.get(self.patches_seen).cloned() {
            self.patches_seen += 1;
            if let Some(pod) = self.world.api.pods.values().find(|pod| pod.uid == uid) {
                self.restart_container(&pod.key.clone());
            }
            if self.world.rng.bool() {
                self.illnesses.remove(&uid);
            }
        }
    }

    /// Half of the failing probes get no answer.
    fn probe(&mut self, uid: &str, check: &str) -> CheckResult {
        if self.blocked.contains(uid) {
            self.runs
                .entry((uid.into(), check.into()))
                .or_default()
                .push((self.world.now, Status::Critical));
            return no_answer();
        }
        match self.run(uid, check) {
            Status::Critical if uid.ends_with(['0', '2', '4', '6', '8']) => no_answer(),
            status => {
                status.saying(format!("HTTP GET http://127.0.1.1:8080/: 503 Output: {status}"))
            }
        }
    }

    fn start_stopped_containers(&mut self) {
        for pod in self.world.api.pods.clone().into_values() {
            if pod.containers[0].run.is_none() {
                self.restart_container(&pod.key);
            }
        }
    }

    fn second(&mut self) {
        let removals = self.world.api.removed.len();
        self.restart_patched_containers();
        self.obstacles.observe(&self.world);
        self.run_own_checks();
        self.run_agents();
        self.world.wait(1.0);
        for decision in std::mem::take(&mut self.world.decisions) {
            evidence::check(self, &decision);
            guards::check(self, &decision);
            cures::check(self, &decision);
        }
        for (uid, time, _) in &self.world.api.removed[removals..] {
            guards::check_removal(self, uid, *time);
        }
        self.services.observe(&self.world, &self.apps);
        for pod in self.world.api.pods.values() {
            let is_open =
                pod.gate.as_ref().and_then(|gate| gate.shown.as_ref()).is_some_and(|it| it.open);
            assert!(
                !is_open || self.has_passed.contains(&*pod.uid),
                "opened the gate of {}, which never passed",
                pod.uid
            );
        }
        self.replace_pods();
    }

    fn run(&mut self, uid: &str, check: &str) -> Status {
        let pod = self.world.api.pods.values().find(|pod| pod.uid == uid);
        let is_stopped = pod.is_some_and(|pod| pod.containers[0].run.is_none());
        // A leader that hears of everything at once knows that this failure is not the application's.
        if is_stopped && self.world.is_punctual(self.world.now) {
            return Status::Critical;
        }
        let status = match self.illnesses.get(uid) {
            _ if is_stopped => Status::Critical,
            Some(Illness::Failing) => Status::Critical,
            Some(Illness::Warning) => Status::Warning,
            Some(Illness::Flapping) if self.world.rng.u8(0..3) > 0 => Status::Critical,
            _ => Status::Passing,
        };
        self.runs.entry((uid.into(), check.into())).or_default().push((self.world.now, status));
        self.has_passed.extend((status == Status::Passing).then(|| uid.to_owned()));
        status
    }

    fn run_own_checks(&mut self) {
        let (now, is_hung, mut due) = (self.world.now, self.is_exec_hung, Vec::new());
        for (id, runner) in self.world.runners.iter_mut().filter(|(_, runner)| runner.next <= now) {
            let task = &runner.task;
            runner.next = now + task.check.interval;
            let is_there =
                self.world.api.pods.get(&task.pod).is_some_and(|pod| pod.uid == task.pod_uid);
            due.push((*id, task.pod_uid.clone(), task.check.clone(), is_there));
        }
        for (id, uid, check, is_there) in due.into_iter().filter(|_| !is_hung) {
            let is_reached =
                is_there && !self.is_exec_down && self.world.rng.f32() >= self.world.trouble;
            let result = is_reached.then(|| match check.probe {
                Probe::Script { .. } => {
                    let status = self.run(&uid, &check.name);
                    status.saying(status.to_string())
                }
                _ => self.probe(&uid, &check.name),
            });
            self.world.ran(id, result.ok_or_else(|| Reason::ExecFailed.because("cut")));
        }
    }

    /// Each agent runs its own checks, and lets scripts' TTLs run out.
    fn run_agents(&mut self) {
        let is_time = self.world.now.since(at(0.0)).as_secs().is_multiple_of(2);
        let mut agents = std::mem::take(&mut self.world.agents);
        for agent in agents.values_mut().filter(|agent| !agent.is_down && !agent.is_catalog) {
            for ((id, check_id), check) in &mut agent.checks {
                let name = id.check_name(check_id).unwrap();
                if check.kind != Some(Kind::Ttl) && is_time {
                    let result = match Origin::from_meta(&agent.services[id].meta) {
                        Some(origin) if id.parent().is_none() => {
                            self.probe(origin.pod_uid().unwrap(), name)
                        }
                        _ => Status::Passing.saying("passing"),
                    };
                    show(check, result);
                } else if check.kind == Some(Kind::Ttl) && name.len() == 1 {
                    let silence = agent.silence.entry(check_id.clone()).or_default();
                    *silence += 1;
                    if *silence > TTL.as_secs() {
                        *check = ObservedCheck::of(check.kind, Status::Critical, "TTL expired");
                    }
                }
            }
        }
        self.world.agents = agents;
    }

    /// As a `StatefulSet` does, under the same names.
    fn replace_pods(&mut self) {
        let names =
            |(namespace, count)| (0..count).map(move |n| Key::new(namespace, &format!("web-{n}")));
        for key in NAMESPACES.into_iter().flat_map(names) {
            let (now, world) = (self.world.now, &mut self.world);
            match world.api.pods.get(&key).map(|old| old.phase) {
                Some(PodPhase::Terminating { deadline })
                    if now >= deadline + Duration::from_secs(1) =>
                {
                    world.api.drop_pod(&key);
                }
                Some(_) => continue,
                None => {}
            }
            let uid = format!("uid-{}", self.starts.len());
            let mut pod = Pod {
                node: format!("node-{}", world.rng.u8(1..=2)).into(),
                gate: world.rng.bool().then(|| Gate { rest_is_ready: true, shown: None }.into()),
                managed_by: if world.rng.u8(0..16) == 0 {
                    ManagedBy::Nobody
                } else {
                    ManagedBy::Controller
                },
                key,
                uid: uid.as_str().into(),
                ..pod("")
            };
            pod.containers[0].run.iter_mut().for_each(|run| run.since = now);
            let is_calm = self.weather == Weather::Calm;
            if !is_calm && (self.weather == Weather::Outage || world.rng.u8(0..3) == 0) {
                self.illnesses.insert(uid.clone(), Illness::Failing);
            }
            if !is_calm && world.rng.u8(0..8) == 0 {
                world.opinions.insert(uid.clone(), Ok(Opinion::Passes));
                self.blocked.insert(uid.clone());
            }
            self.namespaces.insert(uid.clone(), pod.key.namespace.to_string());
            self.starts.insert(uid, vec![now]);
            world.api.put_pod(pod);
        }
    }
}
