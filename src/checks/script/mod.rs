//! Runs a script inside a container.
//!
//! ```text
//! Script ─┬─▶ Shell: under a helper `sh`, which can end the command, and is held for the container's next run
//!         └─▶ Process: as it is, which nothing can end
//! ```
//!
//! Either way, a run that has not ended is waited for, and no second one is started beside it.

mod direct;
mod exec;
mod held;
mod openings;
mod output;
mod places;
#[cfg(test)]
mod runtime;
mod shell;
mod stream;
mod streams;
mod wait;
mod words;

use std::{pin::pin, time::Duration};

pub use streams::Streams;
use tokio::time::Instant;

use self::{
    direct::{Process, Progress},
    exec::{Container, Target},
    held::{Loan, Seat},
    openings::Opening,
    shell::{Opened, Run, Shell},
    streams::RunKey,
    wait::Wait,
};
use super::shares::Share;
use crate::{
    api::ExecMode,
    model::{
        check_task::{CheckTask, Outcome},
        health::Status,
        problem::{Problem, Reason},
    },
};

/// At longer intervals, a held stream costs more than it saves, and proxies drop it for idling.
const HOLD_UP_TO: Duration = Duration::from_mins(1);
/// A script whose last run took less than this is expected to be as quick again. See [`Run::trust`].
const QUICK: Duration = Duration::from_millis(100);

pub struct Script<'a> {
    task: &'a CheckTask,
    command: &'a [String],
    streams: &'a Streams,
    target: Target,
    /// Turns to `Direct` on finding that the image has no shell.
    mode: ExecMode,
    /// Direct runs in a row that left a child behind, which hides their exit code.
    hidden_runs: u8,
    /// The helper stands in for direct runs, for as long as the command passes under it. The command
    /// may need a variable that a shell drops.
    has_stand_in: bool,
    state: State,
    was_quick: bool,
    /// Its part in the container's held shells, while it has a use for them.
    seat: Option<Seat>,
    /// The place of the shell that it is using or opening, if that shell is to be held.
    loan: Option<Loan>,
    /// The right to a stream that is not held, for as long as it is open.
    share: Option<Share>,
    /// Its place among the streams that are being opened on its node.
    opening: Option<Opening>,
}

/// What the last run left.
enum State {
    /// There has been none, it gave no result, or the container's shell has gone since. That can
    /// befall every check at once, so the next stream waits its turn.
    Cold,
    /// Its stream was closed or given back in good order.
    Closed,
    /// A shell that has been borrowed for the next run, or that has yet to end its command.
    Shell(Box<Shell>),
    /// A process that has yet to end.
    Process(Box<Process>),
    /// A process whose stream has gone. Unless it hangs, it has ended by this time.
    Untracked { until: Instant, problem: Problem },
}

impl<'a> Script<'a> {
    pub fn new(
        client: &kube::Client,
        streams: &'a Streams,
        task: &'a CheckTask,
        command: &'a [String],
        mode: ExecMode,
    ) -> Self {
        let target = Target::new(client.clone(), task);
        let state = streams.adopt(&RunKey::of(task, command)).map_or(State::Cold, State::Process);
        let mut script = Self {
            task,
            command,
            streams,
            target,
            mode,
            hidden_runs: 0,
            has_stand_in: false,
            state,
            was_quick: false,
            seat: None,
            loan: None,
            share: None,
            opening: None,
        };
        script.update_seat();
        script
    }

    /// Borrows a held shell, or else waits until a stream may be opened.
    pub async fn await_turn(&mut self) {
        let wait = Wait::begin(self.streams, self.task);
        let (Some(seat), State::Cold | State::Closed) = (&self.seat, &self.state) else {
            return self.await_stream_if_cold(wait).await;
        };
        let is_cold = matches!(self.state, State::Cold);
        let (loan, shell) = if let Some(borrowed) = seat.borrow(wait.turn_by).await {
            borrowed
        } else {
            tokio::select! {
                biased;
                freed = seat.next_free() => freed,
                opening = wait.for_stream_beside(seat, is_cold) => {
                    (self.opening, self.loan) = (opening, seat.add_place());
                    return;
                }
            }
        };
        if let Some(shell) = shell {
            self.state = State::Shell(shell);
        } else if loan.is_first() {
            self.state = State::Cold;
        }
        self.loan = Some(loan);
        self.await_stream_if_cold(wait).await;
    }

    async fn await_stream_if_cold(&mut self, wait: Wait<'_>) {
        if matches!(self.state, State::Cold) {
            self.opening = wait.for_first_stream().await;
        }
    }

    pub async fn run(&mut self) -> Outcome {
        let outcome = self.run_within_share().await;
        self.opening = None;
        self.has_stand_in &= !outcome.as_ref().is_ok_and(|it| it.status != Status::Passing);
        self.settle(outcome.is_ok());
        outcome
    }

    /// A time on which to base its schedule from now on, so that it is not due together with the
    /// container's other scripts. It is given once.
    pub fn take_phase(&mut self) -> Option<Instant> {
        self.seat.as_mut()?.take_phase()
    }

    /// Until the next run, watches a shell that is ending its command, to give it back when it has.
    pub async fn idle_until<T>(&mut self, next: impl Future<Output = T>) -> T {
        let mut next = pin!(next);
        while let State::Shell(shell) = &mut self.state {
            tokio::select! {
                due = &mut next => return due,
                () = shell.changed() => {}
            }
            let is_idle = shell.is_idle();
            self.settle(is_idle);
        }
        next.await
    }

    async fn run_within_share(&mut self) -> Outcome {
        if self.loan.is_some() {
            return self.attempt().await;
        }
        let crowded = || {
            Reason::ExecFailed.because(
                "too many scripts of this namespace run at once for the controller's limit on open files",
            )
        };
        let mut share = match self.share.take() {
            Some(share) => share,
            None => self.streams.share(self.task).granted().await.ok_or_else(crowded)?,
        };
        tokio::select! {
            biased;
            () = share.revoked() => {
                // Closing a direct run's stream would not end it, and a second would start beside it.
                if !matches!(self.state, State::Process(_)) {
                    self.state = State::Cold;
                }
                Err(crowded())
            }
            outcome = self.attempt() => {
                self.share = Some(share);
                outcome
            }
        }
    }

    /// Gives a shell back or closes it, and gives up what is no longer needed.
    fn settle(&mut self, is_in_order: bool) {
        let after = if is_in_order { State::Closed } else { State::Cold };
        match (std::mem::replace(&mut self.state, after), self.loan.take()) {
            (State::Shell(shell), loan) if shell.is_ending() => {
                (self.state, self.loan) = (State::Shell(shell), loan);
            }
            (State::Shell(shell), Some(loan)) if is_in_order => loan.give_back(shell),
            (State::Shell(_), _) => {}
            (other, _) => self.state = other,
        }
        if !matches!(self.state, State::Shell(_) | State::Process(_)) {
            self.share = None;
        }
        self.update_seat();
    }

    fn uses_helper(&self) -> bool {
        self.mode != ExecMode::Direct || self.has_stand_in
    }

    fn update_seat(&mut self) {
        if !self.uses_helper() || self.task.check.interval > HOLD_UP_TO {
            self.seat.take_if(|_| self.loan.is_none());
        } else if self.seat.is_none() {
            self.seat = Some(self.streams.held.seat(self.task));
        }
    }

    async fn attempt(&mut self) -> Outcome {
        let (limit, uses_helper) = (self.task.check.timeout, self.uses_helper());
        let (quick, began) = (QUICK.min(limit / 20), Instant::now());
        let trust = if std::mem::take(&mut self.was_quick) { quick } else { Duration::ZERO };
        let command = self.command;
        let run = |seat: &Option<Seat>, loan: &Option<Loan>| Run {
            command,
            trust,
            is_shared: loan.is_some() && seat.as_ref().is_some_and(Seat::has_neighbours),
        };
        match &mut self.state {
            State::Shell(shell) => {
                if let Some(result) = shell.still_running().await? {
                    return Ok(result);
                }
                // If the start fails, the stream is closed, which ends a command that has begun.
                if shell.is_idle()
                    && uses_helper
                    && let Ok(early) = shell
                        .start(run(&self.seat, &self.loan))
                        .await
                        .inspect_err(|it| log_stall(self.task, it))
                {
                    let outcome = match early {
                        Some(result) => Ok(result),
                        None => shell.finish(limit).await,
                    };
                    self.was_quick = began.elapsed() < quick;
                    return outcome;
                }
                self.state = State::Cold;
                self.opening = Wait::begin(self.streams, self.task).for_first_stream().await;
            }
            State::Process(process) => {
                if !process.has_ended().await {
                    return self.follow_process().await;
                }
            }
            State::Untracked { until, problem } if Instant::now() < *until => {
                return Err(problem.clone());
            }
            State::Cold | State::Closed | State::Untracked { .. } => {}
        }
        self.state = State::Cold;
        self.loan.iter().for_each(Loan::begin_opening);
        let opened = if uses_helper { Some(Shell::open(&self.target).await?) } else { None };
        let (pod, container) = (&self.task.pod, &self.task.check.container);
        match opened {
            Some(Opened::Shell(mut shell)) => {
                self.opening = None;
                self.target.confirm().await?;
                self.loan.iter().for_each(Loan::begin_run);
                let outcome = match shell.start(run(&self.seat, &self.loan)).await? {
                    Some(result) => Ok(result),
                    None => shell.finish(limit).await,
                };
                self.state = State::Shell(shell);
                return outcome;
            }
            Some(Opened::CannotFork) => {
                self.target.confirm().await?;
                self.state = State::Closed;
                return Ok(output::cannot_fork());
            }
            Some(Opened::NoShell) => {
                tracing::info!(%pod, container = &**container, "there is no sh, so scripts are executed directly");
                self.mode = ExecMode::Direct;
            }
            Some(Opened::Failed) => {
                tracing::debug!(%pod, "sh failed, so this run is executed directly");
            }
            None => {}
        }
        self.loan.iter().for_each(Loan::begin_run);
        let process = Process::start(&self.target, self.command, limit).await?;
        (self.state, self.opening) = (State::Process(Box::new(process)), None);
        self.follow_process().await
    }

    /// The process stays in `state` meanwhile, where it is found if this runner is dropped.
    async fn follow_process(&mut self) -> Outcome {
        let State::Process(process) = &mut self.state else { return Err(exec::cut()) };
        let result = match process.follow(&self.target, self.task.check.timeout).await {
            Progress::Unfinished(outcome) => outcome?,
            Progress::Ended(result) => {
                (self.state, self.hidden_runs) = (State::Closed, 0);
                result
            }
            Progress::Lost(problem) => {
                self.state = State::Untracked { until: process.due, problem: problem.clone() };
                return Err(problem);
            }
            Progress::LeftAChild => {
                (self.state, self.hidden_runs) =
                    (State::Closed, self.hidden_runs.saturating_add(1));
                self.has_stand_in = self.hidden_runs > 1;
                return Err(Reason::ExecFailed.because(
                    "the command left a child that keeps its output open, which hides its exit code; \
                     have it wait for its children, or use exec: Auto",
                ));
            }
        };
        self.target.confirm().await.map(|()| result)
    }
}

/// A stall has made the run late. A held shell that has merely ended is replaced at once.
fn log_stall(task: &CheckTask, problem: &Problem) {
    if *problem == exec::stalled() {
        let (pod, check) = (&task.pod, &task.check.name);
        tracing::warn!(%pod, check = &**check, "a held shell did not answer, so another is opened");
    }
}

impl Drop for Script<'_> {
    /// A check gets a new runner when it is edited, and that one must know of a run under way.
    fn drop(&mut self) {
        if let State::Process(process) = std::mem::replace(&mut self.state, State::Closed) {
            self.streams.hand_over(RunKey::of(self.task, self.command), process);
        }
    }
}
