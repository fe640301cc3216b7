//! Runs the checks that no agent runs: all scripts, and the probes of instances that have no agent.
//!
//! ```text
//! Runners::run (the schedule) ─┬─▶ Script: inside a container, through the exec subresource
//!                              └─▶ Prober: HTTP, TCP and gRPC, from the controller
//! Runners::ask ──────────────────▶ Asker: a second opinion, through the portforward subresource
//! ```
//!
//! Only what the pod did is a result. If we cannot reach the pod, the run has no result.

mod forwarded;
mod once;
mod opinion;
mod own_address;
mod probe;
mod script;
mod shares;
mod websocket;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::mpsc,
    time::{Instant, MissedTickBehavior, interval_at, sleep, timeout},
};

pub use self::{forwarded::Forwarded, once::run_once};
use self::{
    opinion::{Asker, PortForward},
    probe::Prober,
    script::{Script, Streams},
};
use crate::{
    model::{
        check_task::{CheckTask, Outcome, RunnerId},
        health::Status,
        instance::Probe,
        opinion::{Opinion, OpinionTask},
        problem::{Problem, Reason},
    },
    open_files::OpenFiles,
    telemetry::Metrics,
};

/// A run that gave no result is tried again this soon, however long the interval.
const RETRY: Duration = Duration::from_secs(10);

type Outcomes = mpsc::Sender<(RunnerId, Outcome)>;

/// What all the runners of a process share.
pub struct Runners {
    client: kube::Client,
    streams: Arc<Streams>,
    prober: Prober,
    asker: Asker,
    metrics: Arc<Metrics>,
}

impl Runners {
    pub fn new(client: kube::Client, files: OpenFiles, metrics: Arc<Metrics>) -> Self {
        let streams = Arc::new(Streams::new(files.held_shells, files.script_runs, &metrics));
        let (prober, asker) = (Prober::new(files.probes), Asker::new(files.opinions));
        Self { client, streams, prober, asker, metrics }
    }

    /// Runs a check until it is dropped.
    pub async fn run(&self, id: RunnerId, task: &CheckTask, outcomes: Outcomes) {
        outlive_panics(id, task, &outcomes, || self.run_on_schedule(id, task, &outcomes)).await;
    }

    /// Asks a pod for a second opinion. An error says why none could be had.
    pub async fn ask(&self, task: &OpinionTask) -> Result<Opinion, Problem> {
        let forward = |task: OpinionTask| async move { self.forward(&task).await };
        match &task.check.own_probe {
            Some(probe) => own_address::ask(&self.prober, task, probe, forward).await,
            None => self.forward(task).await,
        }
    }

    async fn forward(&self, task: &OpinionTask) -> Result<Opinion, Problem> {
        let opinion = self.asker.ask(&PortForward::new(self.client.clone(), task), task).await;
        self.metrics.count_opinion(opinion.as_ref().ok().copied());
        opinion
    }

    /// Runs a check on its interval, without drift or overlap.
    async fn run_on_schedule(&self, id: RunnerId, task: &CheckTask, outcomes: &Outcomes) {
        let check = &task.check;
        // Nearly all runners are waiting at any time. Whatever they do not need for that is boxed.
        let mut script = match &check.probe {
            Probe::Script { command, mode, .. } => {
                Some(Box::new(Script::new(&self.client, &self.streams, task, command, *mode)))
            }
            _ => None,
        };
        let mut ticks = interval_at(Instant::now() + task.delay, check.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut due = ticks.tick().await;
        loop {
            if let Some(script) = &mut script {
                Box::pin(script.await_turn()).await;
            }
            let began = Instant::now();
            let outcome = match &mut script {
                Some(script) => Box::pin(script.run()).await,
                None => {
                    Box::pin(self.prober.run(&task.pod.namespace, &check.probe, check.timeout))
                        .await
                }
            };
            self.metrics.count_run(&check.probe, &outcome, began - due, began.elapsed());
            // A run that comes early must not bring a restart forward, so it only follows a pass.
            if outcome.as_ref().is_ok_and(|result| result.status == Status::Passing)
                && let Some(phase) = script.as_deref_mut().and_then(Script::take_phase)
            {
                ticks.reset_at(next_in_phase(phase, check.interval));
            }
            let has_result = outcome.is_ok();
            if outcomes.send((id, outcome)).await.is_err() {
                return;
            }
            let next = async {
                if has_result {
                    return ticks.tick().await;
                }
                Box::pin(timeout(RETRY, ticks.tick())).await.unwrap_or_else(|_| Instant::now())
            };
            due = match &mut script {
                Some(script) => Box::pin(script.idle_until(next)).await,
                None => next.await,
            };
        }
    }
}

/// The first time from now on that lies a whole number of intervals before or after `phase`.
fn next_in_phase(phase: Instant, interval: Duration) -> Instant {
    let (now, interval) = (Instant::now(), interval.as_nanos().max(1));
    let [ahead, behind] = [phase - now, now - phase].map(|span| span.as_nanos() % interval);
    let wait = (interval + ahead - behind) % interval;
    now + Duration::from_nanos(wait.try_into().unwrap_or_default())
}

/// A pod chooses the bytes that the libraries here parse. If one of them panics, that run gives no
/// result, and the process goes on serving every other pod.
async fn outlive_panics<F>(id: RunnerId, task: &CheckTask, outcomes: &Outcomes, run: impl Fn() -> F)
where
    F: Future<Output = ()>,
{
    while AssertUnwindSafe(run()).catch_unwind().await.is_err() {
        let is_script = matches!(task.check.probe, Probe::Script { .. });
        let problem = if is_script { Reason::ExecFailed } else { Reason::ProbeFailed }.because(
            "the controller failed on the pod's reply, which is a bug; its log has the cause",
        );
        if outcomes.send((id, Err(problem))).await.is_err() {
            return;
        }
        sleep(RETRY).await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use serde_json::json;

    use super::*;
    use crate::testing::fixtures::{instance, pod};

    #[tokio::test(start_paused = true)]
    async fn a_new_phase_never_makes_a_run_late() {
        let (start, interval) = (Instant::now(), Duration::from_secs(10));
        sleep(interval * 3).await;
        for (phase, next) in [(4, 34), (29, 39), (36, 36), (58, 38)] {
            let [phase, next] = [phase, next].map(|it| start + Duration::from_secs(it));
            assert_eq!(next_in_phase(phase, interval), next);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_is_no_result_and_the_check_runs_again() {
        let pod = pod("web-1");
        let checks = json!({"checks": [{"name": "up", "grpc": {}}]});
        let check = instance(&pod, checks).unwrap().checks.remove(0);
        let task = CheckTask {
            pod: pod.key,
            pod_uid: pod.uid,
            node: pod.node,
            check,
            delay: Duration::ZERO,
        };
        let ((sender, mut outcomes), runs) = (mpsc::channel(9), Cell::new(0));

        outlive_panics(RunnerId(1), &task, &sender, || async {
            assert!(runs.replace(runs.get() + 1) > 0, "the first run panics");
        })
        .await;

        assert_eq!(outcomes.recv().await.unwrap().1.unwrap_err().reason, Reason::ProbeFailed);
        assert_eq!(runs.get(), 2);
    }
}
