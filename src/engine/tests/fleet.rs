//! A Deployment in simulated time, with default checks and guards. It replaces removed pods, restarts
//! patched containers, and runs each check every ten seconds.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::{agent::show, world::World};
use crate::{
    model::{
        health::{CheckResult, Status},
        instance::Kind,
        origin::Origin,
        pod::{Gate, Pod, PodPhase, Run},
        time::Timestamp,
    },
    testing::fixtures::{at, pod, policy, registration},
};

/// How long a pod takes to be replaced, or a container to be restarted.
const START_UP: Duration = Duration::from_secs(3);

pub struct Fleet {
    pub world: World,
    /// What each sick pod's checks say, by its UID. A restart cures it.
    pub sick: BTreeMap<String, CheckResult>,
    /// While this is set, the checks of every pod say it.
    pub outage: Option<CheckResult>,
    /// What the checks of the other pods say.
    pub health: CheckResult,
    pub kubelet_works: bool,
    /// A new leader takes over this often.
    pub term: Option<u64>,
    born: usize,
    patches_seen: usize,
}

pub fn script() -> Value {
    json!({"checks": [{"name": "up", "script": {"command": ["up"]}}]})
}

pub fn broken() -> CheckResult {
    Status::Critical.saying("broken")
}

impl Fleet {
    /// The pods have been healthy for a minute.
    pub fn new(pods: usize, registration_fields: Value, policy_fields: Value) -> Self {
        let mut world = World::new(0);
        world.api.apply_registration(registration(registration_fields));
        world.api.put_policy(policy("web", policy_fields));
        let (sick, outage, term) = (BTreeMap::new(), None, None);
        let mut fleet = Self {
            world,
            sick,
            outage,
            health: Status::Passing.saying("fine"),
            kubelet_works: true,
            term,
            born: 0,
            patches_seen: 0,
        };
        (0..pods).for_each(|_| fleet.add_pod());
        fleet.world.change_leader();
        fleet.run(60);
        fleet
    }

    pub fn uids(&self) -> Vec<String> {
        self.world.api.pods.values().map(|pod| pod.uid.to_string()).collect()
    }

    pub fn make_sick(&mut self, count: usize, result: &CheckResult) {
        self.sick.extend(self.uids().into_iter().take(count).map(|uid| (uid, result.clone())));
    }

    /// The seconds from `start` at which pods were removed.
    pub fn removals(&self, start: Timestamp) -> Vec<u64> {
        let since = self.world.api.removed.iter().filter(|(_, time, _)| *time >= start);
        since.map(|(_, time, _)| time.since(start).as_secs()).collect()
    }

    pub fn run(&mut self, seconds: u64) {
        for _ in 0..seconds {
            let second = self.world.now.since(at(0.0)).as_secs();
            if self.term.is_some_and(|term| second.is_multiple_of(term)) {
                self.world.change_leader();
            }
            self.play_kubernetes();
            self.run_checks(second);
            self.world.wait(1.0);
        }
    }

    fn add_pod(&mut self) {
        self.born += 1;
        let gate = Some(Box::new(Gate { rest_is_ready: true, shown: None }));
        let mut pod = Pod { gate, ..pod(&format!("web-{:02}", self.born)) };
        pod.containers[0].run = Some(Run { restarts: 0, since: self.world.now });
        self.world.api.put_pod(pod);
    }

    fn play_kubernetes(&mut self) {
        let now = self.world.now;
        for pod in self.world.api.pods.clone().into_values() {
            if matches!(pod.phase, PodPhase::Terminating { deadline } if now >= deadline + START_UP)
            {
                self.sick.remove(&*pod.uid);
                self.world.api.drop_pod(&pod.key);
                self.add_pod();
            }
        }
        while let Some((uid, time)) = self.world.api.patched.get(self.patches_seen).cloned()
            && now >= time + START_UP
            && self.kubelet_works
        {
            self.patches_seen += 1;
            self.sick.remove(&uid);
            self.world.api.restart_container(&uid, now);
        }
    }

    fn run_checks(&mut self, second: u64) {
        let result =
            |uid: &str| self.outage.as_ref().or(self.sick.get(uid)).unwrap_or(&self.health).clone();
        let (now, mut due) = (self.world.now, Vec::new());
        for (id, runner) in self.world.runners.iter_mut().filter(|(_, runner)| runner.next <= now) {
            runner.next = now + runner.task.check.interval;
            due.push((*id, result(&runner.task.pod_uid)));
        }
        for agent in self.world.agents.values_mut().filter(|_| second.is_multiple_of(10)) {
            for ((id, _), check) in
                agent.checks.iter_mut().filter(|(_, it)| it.kind != Some(Kind::Ttl))
            {
                show(
                    check,
                    result(Origin::from_meta(&agent.services[id].meta).unwrap().pod_uid().unwrap()),
                );
            }
        }
        for (id, result) in due {
            self.world.ran(id, Ok(result));
        }
    }
}
