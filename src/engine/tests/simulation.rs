//! Thousands of random histories: pods, edits, agents and leaders come and go while calls are
//! lost or late. Then the weather clears, and Consul must come right.
//!
//! `SIMULATION_SEED=n` replays one history, and `SIMULATION_RUNS=n` sets how many there are.

use std::{collections::BTreeSet, panic::catch_unwind, time::Duration};

use serde_json::{Value, json};

use super::{
    agent::show,
    oracle::{self, Oracle},
    world::{LATEST, World},
};
use crate::{
    api::PAUSE_ANNOTATION,
    model::{
        fixtures::{pod, policy, registration},
        health::Status,
        instance::{Kind, Origin},
        pod::{Life, Pod},
        problem::Reason,
    },
};

const RUNS: u64 = 2000;
const STORM_SECONDS: usize = 40;
const CALM_SECONDS: usize = 24;

#[test]
fn no_history_harms_a_healthy_pod_breaks_a_guard_or_leaves_consul_wrong() {
    let number = |name| std::env::var(name).ok().map(|n| n.parse::<u64>().unwrap());
    let seeds = number("SIMULATION_SEED")
        .map_or(0..number("SIMULATION_RUNS").unwrap_or(RUNS), |seed| seed..seed + 1);
    let threads = std::thread::available_parallelism().unwrap().get();
    let play = |seed| {
        catch_unwind(|| History::play(seed))
            .unwrap_or_else(|_| panic!("replay with SIMULATION_SEED={seed}"))
    };
    let restarts: usize = std::thread::scope(|scope| {
        let share = |first| seeds.clone().skip(first).step_by(threads);
        let workers: Vec<_> = (0..threads)
            .map(share)
            .map(|seeds| scope.spawn(move || seeds.map(play).sum::<usize>()))
            .collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    println!("{} histories, {restarts} restarts", seeds.clone().count());
    assert!(restarts >= seeds.count() / 4, "too few restarts to show anything");
}

struct History {
    world: World,
    oracle: Oracle,
    /// The UIDs of the pods whose checks really fail.
    sick: BTreeSet<String>,
    /// The registration's last spec that can be built.
    fields: Value,
    births: usize,
}

impl History {
    /// Answers with how many pods were restarted.
    fn play(seed: u64) -> usize {
        let mut world = World::new(seed);
        let rng = &mut world.rng;
        let policy = policy(
            "web",
            json!({
                "limit": rng.u8(1..=3), "grace": format!("{}s", rng.u8(0..3)), "maxConcurrent": rng.u8(1..=2),
                "cooldown": "5s", "budget": {"attempts": 1}, "shutdownDelay": format!("{}s", rng.u8(0..3)),
                "action": rng.choice(["Delete", "Evict"]),
            }),
        );
        let oracle = Oracle::new(&mut world, policy.spec.clone().unwrap());
        world.api.put_policy(policy);
        let mut history =
            Self { world, oracle, sick: BTreeSet::new(), fields: json!({}), births: 0 };
        history.edit();
        history.replace_pods();
        history.world.change_leader();

        history.world.trouble = history.world.rng.choice([0.0, 0.05, 0.2]).unwrap();
        for _ in 0..STORM_SECONDS {
            history.mishap();
            history.second();
        }
        history.calm_down();
        history.world.api.removed.len()
    }

    fn calm_down(&mut self) {
        self.sick.clear();
        (self.world.trouble, self.world.api.refuses_removal) = (0.0, false);
        self.world
            .agents
            .values_mut()
            .for_each(|agent| (agent.is_down, agent.cut_off) = (false, None));
        self.world.api.apply_registration(registration(self.fields.clone()));
        if !self.world.has_leader() {
            self.world.change_leader();
        }
        (0..CALM_SECONDS).for_each(|_| self.second());
        self.oracle.check_convergence(&self.world, &self.fields);
    }

    fn mishap(&mut self) {
        let name = format!("web-{}", self.world.rng.usize(0..oracle::PODS));
        let uid = self
            .world
            .api
            .pods
            .values()
            .find(|pod| pod.key.name == name)
            .map(|pod| pod.uid.clone());
        let (agent, flip, now) =
            (self.world.rng.usize(0..4), self.world.rng.bool(), self.world.now);
        match (self.world.rng.u8(0..40), uid) {
            (0..=3, Some(uid)) => drop(self.sick.insert(uid)),
            (4, Some(uid)) => drop(self.sick.remove(&uid)),
            (5, _) => self.sick.extend(self.world.api.pods.values().map(|pod| pod.uid.clone())),
            (6, Some(_)) => {
                self.world
                    .api
                    .edit_pod(&name, |pod| pod.life = Life::Terminating { deadline: now });
            }
            (7, Some(_)) => self.world.api.edit_pod(&name, |pod| {
                pod.labels.set("app", if flip { "web" } else { "other" });
            }),
            (8, Some(_)) => self.world.api.edit_pod(&name, |pod| pod.ready = flip),
            (9, Some(_)) => self.world.api.edit_pod(&name, |pod| {
                pod.containers[0]
                    .run
                    .iter_mut()
                    .for_each(|run| (run.restarts, run.since) = (run.restarts + 1, now));
            }),
            (10 | 11, _) => self.edit(),
            (12, _) => self
                .world
                .api
                .apply_registration(registration(json!({"name": "${pod.labels.missing}"}))),
            (13 | 14, _) => self.world.agent(agent).restart(flip),
            (15, _) => self.world.agent(agent).is_down = true,
            (16..=19, _) => self.world.agent(agent).is_down = false,
            (20, _) => self.world.resign(),
            (21, _) => self.world.change_leader(),
            (22, _) => self.world.watches_stalled_until = now + LATEST * 2,
            (23, _) => self.world.api.refuses_removal = flip,
            (24, _) => self.world.agent(agent % 3).cut_off(flip),
            (25.., _) if !self.world.has_leader() => self.world.change_leader(),
            _ => {}
        }
    }

    /// Gives each of two checks a random kind, or none, and may add a sidecar or move elsewhere.
    fn edit(&mut self) {
        let rng = &mut self.world.rng;
        let check = |name| {
            let kind = rng
                .choice([Some("script"), Some("script"), Some("http"), Some("tcp"), None])
                .unwrap()?;
            Some(
                json!({"name": name, "interval": "2s", "timeout": "1s", kind: {"command": [name]}}),
            )
        };
        let checks: Vec<_> = ["a", "b"].into_iter().filter_map(check).collect();
        self.fields = json!({"checks": checks, "tags": [rng.u8(0..2).to_string()], "mirrorReadiness": rng.bool()});
        if rng.u8(0..3) == 0 {
            self.fields["connect"] = json!({"sidecarService": {"port": 21000}});
        }
        match rng.u8(0..8) {
            0 => self.fields["cluster"] = "other".into(),
            1 | 2 => self.fields["cluster"] = "catalog".into(),
            3 if self.fields["connect"].is_null() => self.fields["provider"] = "Kubernetes".into(),
            _ => {}
        }
        self.world.api.apply_registration(registration(self.fields.clone()));
    }

    fn second(&mut self) {
        self.run_checks();
        self.world.wait(1.0);
        self.oracle.observe(&self.world, oracle::cluster_of(&self.fields));
        self.replace_pods();
    }

    fn run_checks(&mut self) {
        let Self { world, oracle, sick, .. } = self;
        let now = world.now;
        let mut run = |uid: &str, check: &str| {
            let status = if sick.contains(uid) { Status::Critical } else { Status::Passing };
            oracle.note_run(uid, check, status, now);
            status.saying(status.to_string())
        };
        for (id, (job, _)) in
            world.runners.clone().into_iter().filter(|(_, (_, next))| *next <= now)
        {
            world.runners.get_mut(&id).unwrap().1 = now + job.check.interval;
            let is_there = world.api.pods.get(&job.pod).is_some_and(|pod| pod.uid == job.pod_uid);
            let reached = is_there && world.rng.f32() >= world.trouble;
            world.ran(
                id,
                reached
                    .then(|| run(&job.pod_uid, &job.check.name))
                    .ok_or(Reason::ExecFailed.because("cut")),
            );
        }
        if now.since(crate::model::fixtures::at(0.0)).as_secs().is_multiple_of(2) {
            for agent in world.agents.values_mut().filter(|agent| !agent.is_down) {
                for ((id, check_id), check) in
                    agent.checks.iter_mut().filter(|(_, check)| check.kind != Some(Kind::Ttl))
                {
                    let origin = Origin::from_meta(&agent.services[id].meta).unwrap();
                    show(check, run(&origin.pod_uid, id.check_name(check_id).unwrap()));
                }
            }
        }
    }

    /// As a `StatefulSet` does, under the same names. Some pods are paused from birth.
    fn replace_pods(&mut self) {
        for name in (0..oracle::PODS).map(|n| format!("web-{n}")) {
            let mut pod = Pod {
                uid: format!("uid-{}", self.births),
                node: format!("node-{}", self.world.rng.u8(1..=2)),
                ..pod(&name)
            };
            match self.world.api.pods.get(&pod.key).map(|old| old.life) {
                Some(Life::Terminating { deadline })
                    if self.world.now >= deadline + Duration::from_secs(1) =>
                {
                    self.world.api.drop_pod(&pod.key);
                }
                Some(_) => continue,
                None => {}
            }
            if self.world.rng.u8(0..8) == 0 {
                pod.annotations.set(PAUSE_ANNOTATION, "true");
                self.oracle.note_paused(&pod.uid);
            }
            self.births += 1;
            self.world.api.put_pod(pod);
        }
    }
}
