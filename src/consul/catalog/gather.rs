//! Gathers the writes that wait at the same time, so that one call can carry them all.
//!
//! Nothing waits for company. A write that finds no call under way goes at once, and those that come
//! meanwhile go together when it has ended. The callers take turns at making the call, so no task
//! outlives them.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::{self, oneshot},
    task::yield_now,
    time::{Instant, sleep_until},
};

use crate::model::problem::Problem;

/// A call that hangs holds up the other writes for no longer than this.
const PATIENCE: Duration = Duration::from_millis(500);

/// What became of one write of a batch. With nothing, its caller must make it alone.
pub type Outcome = Option<Result<(), Problem>>;

pub enum Gathered<'a> {
    Ended(Result<(), Problem>),
    /// The caller must make its write itself, and drop this when that has ended. Other writes gather
    /// meanwhile.
    Alone {
        _turn: Option<sync::MutexGuard<'a, ()>>,
    },
}

struct Waiting<J> {
    job: J,
    size: usize,
    /// Tells its caller's job from the others.
    ticket: Arc<()>,
    reply: oneshot::Sender<Outcome>,
}

pub struct Gatherer<J> {
    waiting: Mutex<VecDeque<Waiting<J>>>,
    turn: sync::Mutex<()>,
}

impl<J> Default for Gatherer<J> {
    fn default() -> Self {
        Self { waiting: Mutex::default(), turn: sync::Mutex::default() }
    }
}

impl<J> Gatherer<J> {
    /// `send` makes one call for some jobs, whose sizes come to `room` at most, and gives an outcome for
    /// each in their order.
    pub async fn submit<F: Future<Output = Vec<Outcome>>>(
        &self,
        (job, size): (J, usize),
        room: usize,
        send: impl Fn(Vec<J>) -> F,
    ) -> Gathered<'_> {
        let ((reply, mut answer), ticket) = (oneshot::channel(), Arc::new(()));
        self.waiting().push_back(Waiting { job, size, ticket: ticket.clone(), reply });
        let deadline = Instant::now() + PATIENCE;
        // Writes that were begun together get to join the queue.
        yield_now().await;
        let outcome = loop {
            let turn = tokio::select! {
                biased;
                outcome = &mut answer => break outcome,
                turn = self.turn.lock() => turn,
                () = sleep_until(deadline) => {
                    // If it is in a call already, its outcome is that call's. If not, this drops its
                    // sender.
                    self.waiting().retain(|other| !Arc::ptr_eq(&other.ticket, &ticket));
                    break answer.await;
                }
            };
            let batch = self.take(room);
            if matches!(&batch[..], [only] if Arc::ptr_eq(&only.ticket, &ticket)) {
                return Gathered::Alone { _turn: Some(turn) };
            }
            let (jobs, replies): (_, Vec<_>) =
                batch.into_iter().map(|it| (it.job, it.reply)).unzip();
            for (reply, outcome) in replies.into_iter().zip(send(jobs).await) {
                drop(reply.send(outcome));
            }
        };
        outcome.ok().flatten().map_or(Gathered::Alone { _turn: None }, Gathered::Ended)
    }

    /// The oldest jobs that fit, and at least one.
    fn take(&self, room: usize) -> Vec<Waiting<J>> {
        let (mut waiting, mut total) = (self.waiting(), 0);
        let fits = waiting.iter().enumerate().take_while(|(place, it)| {
            total += it.size;
            *place == 0 || total <= room
        });
        let count = fits.count();
        waiting.drain(..count).collect()
    }

    fn waiting(&self) -> MutexGuard<'_, VecDeque<Waiting<J>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// Each write begins at its millisecond, and each call takes `call`. Gives the writes of each call,
    /// after the millisecond at which it began.
    async fn calls(begins: &[u64], call: u64) -> Vec<(u128, Vec<usize>)> {
        let (gatherer, calls, start) =
            (Gatherer::default(), Mutex::new(Vec::new()), Instant::now());
        let send = |jobs: Vec<usize>| {
            let outcomes = vec![Some(Ok(())); jobs.len()];
            calls.lock().unwrap().push((start.elapsed().as_millis(), jobs));
            async move {
                sleep(Duration::from_millis(call)).await;
                outcomes
            }
        };
        let write = async |(job, begin): (usize, &u64)| {
            sleep(Duration::from_millis(*begin)).await;
            if let Gathered::Alone { _turn } = gatherer.submit((job, 1), 3, send).await {
                send(vec![job]).await;
            }
        };
        join_all(begins.iter().enumerate().map(write)).await;
        calls.into_inner().unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_lone_write_goes_at_once_and_those_that_come_meanwhile_go_together() {
        assert_eq!(
            calls(&[0, 1, 2, 3, 4, 5, 100], 10).await,
            [(0, vec![0]), (10, vec![1, 2, 3]), (20, vec![4, 5]), (100, vec![6])]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_that_hangs_holds_up_no_other_write_for_long_and_its_own_are_not_repeated() {
        assert_eq!(calls(&[0, 0, 1], 12_000).await, [(0, vec![0, 1]), (501, vec![2])]);
    }
}
