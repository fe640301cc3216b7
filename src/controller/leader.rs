//! One term as the leader: feeds the engine, and runs each of its effects as a task.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use tokio::{
    sync::{Notify, mpsc, watch},
    task::{AbortHandle, JoinSet},
    time::sleep_until,
};

use super::{
    clock::Clock,
    parts::{Controller, Fatal},
    questions::Questions,
};
use crate::{
    engine::{Cache, Effect, Engine, Gauges, Input, Purpose, Request},
    kubernetes::{Elector, Term, Watches},
    model::{
        check_task::{CheckTask, Outcome, RunnerId},
        problem::Problem,
        registry_key::RegistryKey,
        time::Timestamp,
    },
    registry::{Memory, Registry},
    telemetry::Call,
};

/// Inputs that are already waiting are taken together, up to this many.
const BATCH: usize = 64;
const PULSE: Duration = Duration::from_secs(1);

type Outcomes = (mpsc::Sender<(RunnerId, Outcome)>, mpsc::Receiver<(RunnerId, Outcome)>);

pub struct Leader<'a> {
    controller: &'a Controller,
    elector: Elector,
    term: Term,
    clock: Clock,
    engine: Engine,
    pulse_at: Timestamp,
    pause: watch::Receiver<Option<String>>,
    /// What the engine was last told of it.
    told_pause: Option<String>,
    questions: &'a mut Questions,
    /// Dropping this ends every call and every runner.
    tasks: JoinSet<Option<Input>>,
    runners: HashMap<RunnerId, AbortHandle>,
    /// New runners wait for these, one of which may hand over a run that is under way.
    stopping: Vec<AbortHandle>,
    waiting: BTreeMap<RunnerId, Box<CheckTask>>,
    outcomes: Outcomes,
    registries: HashMap<RegistryKey, Arc<dyn Registry>>,
}

impl<'a> Leader<'a> {
    pub fn new(
        controller: &'a Controller,
        elector: &Elector,
        term: Term,
        cache: Cache,
        questions: &'a mut Questions,
    ) -> Self {
        controller.metrics.leader.set(1);
        let clock = Clock::start();
        Self {
            engine: Engine::new(
                controller.settings.clone(),
                cache,
                elector.registries(),
                clock.now(),
            ),
            controller,
            elector: elector.clone(),
            term,
            pulse_at: clock.now(),
            pause: elector.pause(),
            told_pause: None,
            questions,
            clock,
            tasks: JoinSet::new(),
            runners: HashMap::new(),
            stopping: Vec::new(),
            waiting: BTreeMap::new(),
            outcomes: mpsc::channel(BATCH),
            registries: HashMap::new(),
        }
    }

    pub fn resign(self) -> Cache {
        let metrics = &self.controller.metrics;
        metrics.leader.set(0);
        metrics.tasks.set(0);
        metrics.show(&Gauges::default());
        self.engine.resign()
    }

    /// Gives a pulse each second, to show that the engine has not hung.
    pub async fn run(&mut self, watches: &mut Watches, pulse: &Notify) -> Fatal {
        let pause = self.take_pause();
        self.engine.handle(pause, self.clock.now());
        loop {
            for effect in self.engine.poll_effects(self.clock.now()) {
                self.perform(effect);
            }
            let now = self.clock.now();
            if self.pulse_at <= now {
                self.pulse_at = now + PULSE;
                pulse.notify_one();
                self.controller.metrics.tasks.set(self.tasks.len().try_into().unwrap_or(i64::MAX));
            }
            self.start_runners();
            if let Err(fatal) = self.take_inputs(watches).await {
                return fatal;
            }
        }
    }

    /// Waits for an input, or for the engine's next deadline.
    async fn take_inputs(&mut self, watches: &mut Watches) -> Result<(), Fatal> {
        let wake = self.engine.poll_timeout().map_or(self.pulse_at, |at| at.min(self.pulse_at));
        tokio::select! {
            () = sleep_until(self.clock.instant_of(wake)) => return Ok(()),
            taken = self.take_input(watches) => taken?,
        }
        (1..BATCH).map_while(|_| self.take_input(watches).now_or_never()).collect()
    }

    async fn take_input(&mut self, watches: &mut Watches) -> Result<(), Fatal> {
        let input = tokio::select! {
            update = watches.next() => Some(Input::Watched(Box::new(update.ok_or(Fatal::WatchDied)?))),
            Some((runner, outcome)) = self.outcomes.1.recv() => Some(Input::Ran(runner, outcome)),
            Ok(()) = self.pause.changed() => Some(self.take_pause()),
            Some((question, reply)) = self.questions.recv() => {
                if !reply.is_closed() {
                    drop(reply.send(self.engine.explain(&question)));
                }
                None
            }
            Some(ended) = self.tasks.join_next() => match ended {
                Err(stopped) if stopped.is_cancelled() => None,
                ended => ended?,
            },
        };
        if let Some(input) = input {
            self.engine.handle(input, self.clock.now());
        }
        Ok(())
    }

    fn take_pause(&mut self) -> Input {
        self.told_pause.clone_from(&self.pause.borrow_and_update());
        Input::Paused(self.told_pause.clone())
    }

    /// A step towards a restart is taken only if the Lease has no pause that the engine does not know of.
    fn request(&mut self, request: Request) {
        let kubernetes = self.controller.kubernetes.clone();
        let refuse: Box<dyn FnOnce(Problem) -> Input + Send> = match request {
            Request::Restart { restart, .. } => {
                Box::new(move |why| Input::Restarted(restart, Err(why)))
            }
            Request::LiveGet { purpose: Purpose::Restart(id), dry_run: Some(_), .. } => {
                Box::new(move |why| Input::GotLive(Purpose::Restart(id), Err(why)))
            }
            _ => return drop(self.spawn(async move { kubernetes.perform(request).await })),
        };
        let (elector, known) = (self.elector.clone(), self.told_pause.clone());
        self.spawn(async move {
            match elector.confirm_pause(known.as_deref()).await {
                Ok(()) => kubernetes.perform(request).await,
                Err(why) => Some(refuse(why)),
            }
        });
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Read(key, kind) => {
                let Some(registry) = self.registry(&key) else { return };
                let count = self.counter(&key, Call::READ);
                self.spawn(async move {
                    let outcome = registry.read(kind).await;
                    count(outcome.as_ref().err());
                    Some(Input::Read(key, outcome))
                });
            }
            Effect::ReadCatalog(key, only) => {
                let Some(registry) = self.registry(&key) else { return };
                let count = self.counter(&key, Call::READ);
                self.spawn(async move {
                    let outcome = registry.read_catalog(only).await;
                    count(outcome.as_ref().map_or_else(Some, |view| view.cut_off.as_ref()));
                    Some(Input::ReadCatalog(key, outcome))
                });
            }
            Effect::Record(registries) => self.elector.record(registries),
            Effect::Write(key, id, origin, write) => {
                let Some(registry) = self.registry(&key) else { return };
                let count = self.counter(&key, (&write).into());
                self.spawn(async move {
                    let outcome = registry.write(&id, &origin, write).await;
                    count(outcome.as_ref().err());
                    Some(Input::Written(key, id, outcome))
                });
            }
            Effect::Retain(key, in_use) => {
                let Some(registry) = self.registry(&key) else { return };
                self.spawn(async move {
                    let tokens = registry.retain_tokens(&in_use).await;
                    if let Err(problem) = registry.remove_empty_nodes(&in_use).await.and(tokens) {
                        tracing::warn!(
                            cluster = &*key.cluster,
                            "cannot remove unused tokens or nodes yet: {problem}"
                        );
                    }
                    None
                });
            }
            Effect::Disconnect(key) => drop(self.registries.remove(&key)),
            Effect::StartRunner(id, task) => drop(self.waiting.insert(id, task)),
            Effect::StopRunner(id) => {
                self.waiting.remove(&id);
                self.stopping.extend(self.runners.remove(&id).inspect(AbortHandle::abort));
            }
            Effect::Kubernetes(request) => self.request(request),
            Effect::AskPod(id, task) => {
                let runners = self.controller.runners.clone();
                self.spawn(async move { Some(Input::Heard(id, runners.ask(&task).await)) });
            }
            Effect::Restarted(remedy) => self.controller.metrics.count_restart(&remedy),
            Effect::Show(gauges) => self.controller.metrics.show(&gauges),
        }
    }

    fn start_runners(&mut self) {
        self.stopping.retain(|runner| !runner.is_finished());
        while self.stopping.is_empty()
            && let Some((id, task)) = self.waiting.pop_first()
        {
            let (runners, outcomes) = (self.controller.runners.clone(), self.outcomes.0.clone());
            let runner =
                self.spawn(async move { runners.run(id, &task, outcomes).map(|()| None).await });
            self.runners.insert(id, runner);
        }
    }

    /// Counts a call when it ends, if it went to Consul.
    fn counter(&self, key: &RegistryKey, call: Call) -> impl FnOnce(Option<&Problem>) + use<> {
        let (metrics, key) = (self.controller.metrics.clone(), key.clone());
        move |failure| {
            if !key.kind.routes_by_gate() {
                metrics.count_call(&key.cluster, call, failure.map(|problem| problem.reason));
            }
        }
    }

    fn spawn(&mut self, work: impl Future<Output = Option<Input>> + Send + 'static) -> AbortHandle {
        self.tasks.spawn(self.term.clone().guard(Box::pin(work)).map(Option::flatten))
    }

    fn registry(&mut self, key: &RegistryKey) -> Option<Arc<dyn Registry>> {
        if !self.registries.contains_key(key) {
            let Controller { consul, settings, .. } = self.controller;
            let registry = if key.kind.routes_by_gate() {
                Arc::new(Memory::default())
            } else {
                consul.registry(&settings.owner, key)?
            };
            self.registries.insert(key.clone(), registry);
        }
        self.registries.get(key).cloned()
    }
}
