//! What can happen in a second. Each trouble ends more readily than it begins.

use serde_json::json;

use super::history::{History, Illness};
use crate::{
    api::PAUSE_ANNOTATION,
    engine::tests::world::LATEST,
    model::{
        pairs::Pairs,
        pod::{Node, PodPhase},
        resource::Policy,
    },
    testing::fixtures::node,
};

impl History {
    pub fn mishap(&mut self) {
        match self.world.rng.u8(0..22) {
            0..=4 => self.change_health(),
            5..=7 => self.change_pod(),
            8 => self.change_spec(),
            9..=11 => self.change_consul(),
            12 | 13 => self.change_kubernetes(),
            14 => self.change_leaders(),
            17 => self.pause_a_sick_pod(),
            15 | 16 | 18 => self.mend_something(),
            19 | 20 if self.is_backing_off() => self.world.change_leader(),
            _ if !self.world.has_leader() => self.world.change_leader(),
            _ => {}
        }
    }

    /// Whether a restart has just begun that the next leader must remember.
    fn is_backing_off(&self) -> bool {
        let mut statuses = self.world.api.policies.values().map(|policy| &policy.status);
        statuses.any(|status| status.backoff.is_some() && !status.in_progress.is_empty())
    }

    fn change_health(&mut self) {
        let uids: Vec<_> = self.world.api.pods.values().map(|pod| pod.uid.clone()).collect();
        let uid = self.world.rng.choice(&uids).unwrap().clone();
        match self.world.rng.u8(0..10) {
            0..=3 => drop(self.illnesses.insert(uid.to_string(), Illness::Failing)),
            4 | 5 => drop(self.illnesses.insert(uid.to_string(), Illness::Flapping)),
            6 => drop(self.illnesses.insert(uid.to_string(), Illness::Warning)),
            7 | 8 => drop(self.illnesses.remove(&*uid)),
            _ => self
                .illnesses
                .extend(uids.into_iter().map(|uid| (uid.to_string(), Illness::Failing))),
        }
    }

    fn change_pod(&mut self) {
        let (now, world) = (self.world.now, &mut self.world);
        let key = world.rng.choice(world.api.pods.keys()).unwrap().clone();
        let (what, flip) = (world.rng.u8(0..7), world.rng.bool());
        if what < 2 {
            return self.restart_container(&key);
        }
        world.api.edit_pod_at(&key, |pod| match what {
            2 => pod.phase = PodPhase::Terminating { deadline: now },
            3 => pod.labels.set("app", if flip { "web" } else { "other" }),
            4 => pod.containers[0].run = None,
            5 => pod.annotations.set(PAUSE_ANNOTATION, "true"),
            _ => {
                pod.ready = flip;
                pod.gate.iter_mut().for_each(|gate| gate.rest_is_ready = flip);
            }
        });
    }

    /// Pauses a pod that is on its way to a restart, or resumes it. The watches may not show this yet.
    fn pause_a_sick_pod(&mut self) {
        let world = &mut self.world;
        let sick = world.api.pods.values().filter(|pod| self.illnesses.contains_key(&*pod.uid));
        let Some(key) = world.rng.choice(sick.map(|pod| pod.key.clone()).collect::<Vec<_>>())
        else {
            return;
        };
        if world.rng.u8(0..3) == 0 {
            world.watches_stalled_until = world.now + LATEST * 2;
        }
        world.api.edit_pod_at(&key, |pod| match pod.annotations.get(PAUSE_ANNOTATION) {
            Some(_) => pod.annotations = Pairs::default(),
            None => pod.annotations.set(PAUSE_ANNOTATION, "true"),
        });
    }

    fn change_spec(&mut self) {
        let app = self.world.rng.usize(0..self.apps.len());
        let stored = self.world.api.registrations.get(&self.apps[app].key).cloned();
        match (self.world.rng.u8(0..6), stored) {
            (_, Some(stored)) if stored.meta.deleting => {}
            (0, Some(mut stored)) => {
                (stored.meta.deleting, self.apps[app].edited) = (true, self.world.now);
                self.world.api.put_registration(stored);
            }
            (1, Some(_)) => {
                let with_checks = self.world.rng.bool();
                let mut fields =
                    if with_checks { self.apps[app].fields.clone() } else { json!({}) };
                fields["name"] = "${pod.labels.missing}".into();
                self.apply(app, Some(fields));
            }
            _ => {
                self.apps[app].shuffle(&mut self.world.rng);
                self.apply(app, None);
            }
        }
    }

    fn change_consul(&mut self) {
        let (agent, flip) = (self.world.rng.usize(0..4), self.world.rng.bool());
        match self.world.rng.u8(0..12) {
            0..=2 => self.world.agent(agent).restart(true),
            3 => self.world.agent(agent).restart(false),
            4 => self.world.agent(agent).is_down = true,
            5 => self.world.agent(agent % 3).cut_off(flip),
            6 => self.world.agents.values_mut().for_each(|agent| agent.in_maintenance = true),
            7 => self.world.agents.values_mut().for_each(|agent| agent.is_down = true),
            _ => self.mend_something(),
        }
    }

    fn change_kubernetes(&mut self) {
        let world = &mut self.world;
        match world.rng.u8(0..8) {
            0 | 1 => {
                world.watches_stalled_until = world.now + LATEST * 2;
                world.must_relist |= world.rng.bool();
            }
            2 => world.api.refuses_removal = true,
            3 if world.rng.bool() => self.is_exec_down = true,
            3 => self.is_exec_hung = true,
            4 => {
                let policy = world.rng.choice(world.api.policies.values()).unwrap().clone();
                let pause = policy.pause.is_none().then(|| "true".to_owned());
                world.api.put_policy(Policy { pause, ..policy });
            }
            number => {
                let name = format!("node-{}", 1 + number % 2);
                world.api.put_node(Node { ready: !world.api.nodes[&name].ready, ..node(&name) });
            }
        }
    }

    fn change_leaders(&mut self) {
        match self.world.rng.u8(0..5) {
            0 => self.world.resign(),
            1 => self.world.change_leader(),
            number => self.world.set_rival(number < 4),
        }
    }

    fn mend_something(&mut self) {
        let world = &mut self.world;
        match world.rng.u8(0..5) {
            0 | 1 => world.agents.values_mut().for_each(|agent| agent.is_down = false),
            2 => world.agents.values_mut().for_each(|agent| agent.in_maintenance = false),
            _ => {
                (world.api.refuses_removal, self.is_exec_down, self.is_exec_hung) =
                    (false, false, false);
            }
        }
    }
}
