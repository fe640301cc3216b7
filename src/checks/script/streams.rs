//! Limits how fast new exec streams are opened, and how many are open for a single run. It also keeps
//! the streams of commands that are still running when their runner stops.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use arcstr::ArcStr;
use tokio::time::{Instant, sleep, sleep_until};

use super::{direct::Process, held::HeldShells, openings::Openings};
use crate::{
    checks::shares::{Share, Shares},
    model::check_task::CheckTask,
    telemetry::Metrics,
};

/// Fifty a second, which spares the API server. [`Openings`] spares each node.
const GAP: Duration = Duration::from_millis(20);
/// Five a second, after a first burst. See [`Streams::await_overtaking`].
const OVERTAKING_GAP: Duration = Duration::from_millis(200);
const OVERTAKING_BURST: u32 = 20;

pub struct Streams {
    pub(super) held: HeldShells,
    pub(super) openings: Openings,
    runs: Shares,
    next_turn: Mutex<Instant>,
    /// When the whole burst may next be used. Scripts queue for the lock.
    overtaking: tokio::sync::Mutex<Instant>,
    unfinished: Mutex<Vec<(RunKey, Box<Process>)>>,
}

/// One command in one container.
#[derive(PartialEq, Eq)]
pub(super) struct RunKey {
    pod_uid: ArcStr,
    container: ArcStr,
    command: Vec<String>,
}

impl RunKey {
    pub fn of(task: &CheckTask, command: &[String]) -> Self {
        let (pod_uid, container) = (task.pod_uid.clone(), task.check.container.clone());
        Self { pod_uid, container, command: command.into() }
    }
}

impl Streams {
    pub fn new(max_held: usize, max_runs: usize, metrics: &Metrics) -> Self {
        Self {
            held: HeldShells::new(max_held, metrics),
            openings: Openings::default(),
            runs: Shares::new(max_runs),
            next_turn: Mutex::new(Instant::now()),
            overtaking: Instant::now().into(),
            unfinished: Mutex::default(),
        }
    }

    pub(super) fn share(&self, task: &CheckTask) -> Share {
        self.runs.claim(&task.pod.namespace, task.check.timeout)
    }

    /// Keeps track of a direct run until it ends, or another runner adopts it.
    pub(super) fn hand_over(&self, key: RunKey, process: Box<Process>) {
        self.unfinished().push((key, process));
    }

    pub(super) fn adopt(&self, key: &RunKey) -> Option<Box<Process>> {
        let mut unfinished = self.unfinished();
        unfinished.retain_mut(|(_, process)| !process.is_over());
        let found = unfinished.iter().position(|(other, _)| other == key)?;
        Some(unfinished.swap_remove(found).1)
    }

    fn unfinished(&self) -> MutexGuard<'_, Vec<(RunKey, Box<Process>)>> {
        self.unfinished.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A queue that is longer than `patience` would let TTLs run out, so what does not fit in it
    /// is spread over the same time.
    pub(super) async fn await_turn(&self, patience: Duration) {
        let now = Instant::now();
        let turn = {
            let mut next = self.next_turn.lock().unwrap_or_else(PoisonError::into_inner);
            let turn = now.max(*next);
            if turn <= now + patience {
                *next = turn + GAP;
                turn
            } else {
                now + patience.mul_f32(fastrand::f32())
            }
        };
        sleep_until(turn).await;
    }

    /// Waits for a turn to open a stream beside a held shell that is busy. A script that gives up
    /// waiting has used no turn.
    ///
    /// When a node or the API server is overloaded, every run is slow, and a new stream costs as much as
    /// ten runs. If each script could open one, the overload would feed itself.
    pub(super) async fn await_overtaking(&self) {
        let mut whole_at = self.overtaking.lock().await;
        sleep((*whole_at - Instant::now()).saturating_sub(OVERTAKING_GAP * (OVERTAKING_BURST - 1)))
            .await;
        *whole_at = Instant::now().max(*whole_at) + OVERTAKING_GAP;
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_crowd_is_let_through_at_a_steady_rate_and_nobody_waits_past_their_patience() {
        let (streams, start) = (Streams::new(0, 0, &Metrics::default()), Instant::now());
        let wait = async |_| {
            streams.await_turn(GAP * 99).await;
            start.elapsed()
        };
        let waits = join_all((0..150).map(wait)).await;
        assert_eq!(waits[..100], (0..100).map(|n| GAP * n).collect::<Vec<_>>());
        assert!(waits[100..].iter().all(|&wait| wait <= GAP * 100));
    }

    #[tokio::test(start_paused = true)]
    async fn few_scripts_overtake_at_once_and_one_that_gives_up_uses_no_turn() {
        let (streams, start) = (Streams::new(0, 0, &Metrics::default()), Instant::now());
        let overtake = async |_| timeout(OVERTAKING_GAP * 11 / 2, streams.await_overtaking()).await;
        let crowd = join_all((0..500).map(overtake)).await;
        assert_eq!(crowd.iter().flatten().count(), 25);
        streams.await_overtaking().await;
        assert_eq!(start.elapsed(), OVERTAKING_GAP * 6);
    }
}
