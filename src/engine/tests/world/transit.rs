//! Carries the engine's effects to the made-up agents and API server, and the answers back.

use std::{hash::Hash, mem::discriminant, time::Duration};

use super::{Decision, LATEST, MEMORIES, Runner, World};
use crate::{
    api::{Action, CheckRestartStatus},
    engine::{
        Effect, Input, Request, Update,
        tests::{
            agent::Agent,
            effects::{hash_target, timed_out},
        },
    },
    model::{
        check_task::{CheckTask, RunnerId},
        key::Key,
        opinion::Opinion,
        registry_key::RegistryKey,
        remedy::Remedy,
        time::Timestamp,
    },
    testing::fixtures::at,
};

pub(super) enum Message {
    Watched(Box<Update>),
    /// With no term, its caller has given up and hears no answer.
    Call(Option<u32>, Effect),
    Answer(u32, Input),
}

impl World {
    pub(super) fn pick_up_changes(&mut self) {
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

    pub(super) fn send(&mut self, who: usize, effect: Effect) {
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

    pub(super) fn deliver(&mut self, who: usize, message: Message) {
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

    pub(super) fn post(&mut self, arrival: Timestamp, who: usize, message: Message) {
        self.sent += 1;
        self.in_transit.insert((arrival, self.sent), (who, message));
    }
}

fn shared(id: RunnerId, who: usize) -> RunnerId {
    RunnerId(id.0 * 2 + who as u64)
}

pub(super) fn owner(shared: RunnerId) -> usize {
    usize::from(shared.0 % 2 == 1)
}
