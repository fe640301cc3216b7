//! Runs a script inside a container.
//!
//! ```text
//! Script ─┬─▶ Shell: under a helper `sh`, which can end the command, and is held for the next run
//!         └─▶ Process: as it is, which nothing can end
//! ```
//!
//! Either way, a run that has not ended is waited for, and no second one is started beside it.

mod direct;
mod exec;
mod output;
#[cfg(test)]
mod runtime;
mod shell;
mod stream;
mod streams;
mod words;

use std::{pin::pin, time::Duration};

pub use streams::Streams;
use tokio::time::Instant;

use self::{
    direct::{Process, Progress},
    exec::{Container, Target},
    shell::{Opened, Shell},
    streams::{RunKey, ShellPermit},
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
/// A shell is replaced after this long, or up to twice that. It bounds how long a right to exec
/// outlives its revocation.
const HOLD_FOR: Duration = Duration::from_mins(30);
const LONGEST_TURN: Duration = Duration::from_secs(30);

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
    /// Kept while a shell is replaced, so that first come stays first served.
    permit: Option<ShellPermit>,
    /// The right to a stream that is not held, for as long as it is open.
    share: Option<Share>,
}

/// What the last run left.
enum State {
    /// There has been none, it gave no result, or its shell has gone since. That can befall every
    /// check at once, so the next stream waits its turn.
    Cold,
    /// Its stream was closed in good order.
    Closed,
    /// A shell that is held for the next run, or that has yet to end its command.
    Shell { shell: Box<Shell>, until: Instant },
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
        Self {
            task,
            command,
            streams,
            target,
            mode,
            hidden_runs: 0,
            has_stand_in: false,
            state,
            permit: None,
            share: None,
        }
    }

    /// The wait takes at most a quarter of the time that the last result has to spare.
    pub async fn await_turn(&mut self) {
        if matches!(self.state, State::Cold) {
            let check = &self.task.check;
            let to_spare = check.ttl().unwrap_or_default().saturating_sub(check.period());
            self.streams.await_turn(LONGEST_TURN.min(to_spare / 4)).await;
        }
    }

    pub async fn run(&mut self) -> Outcome {
        let outcome = self.run_within_share().await;
        if outcome.as_ref().is_ok_and(|result| result.status != Status::Passing)
            && std::mem::take(&mut self.has_stand_in)
            && let State::Shell { until, .. } = &mut self.state
        {
            *until = Instant::now();
        }
        self.settle(outcome.is_ok());
        outcome
    }

    /// Watches a shell until the next run, so that one that ends is known to be gone.
    pub async fn idle_until<T>(&mut self, next: impl Future<Output = T>) -> T {
        let mut next = pin!(next);
        while let State::Shell { shell, .. } = &mut self.state {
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
        if self.permit.is_some() {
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

    /// Closes a shell that is not to be kept, and gives up what is no longer needed.
    fn settle(&mut self, is_in_order: bool) {
        if let State::Shell { shell, until } = &self.state {
            if self.permit.is_none() && self.task.check.interval <= HOLD_UP_TO {
                self.permit = self.streams.permit();
            }
            let is_held = self.permit.is_some() && shell.is_idle() && Instant::now() < *until;
            if !is_held && !shell.is_ending() {
                self.state = if is_in_order { State::Closed } else { State::Cold };
            }
        }
        if !is_in_order {
            self.permit = None;
        }
        if self.permit.is_some() || !matches!(self.state, State::Shell { .. } | State::Process(_)) {
            self.share = None;
        }
    }

    async fn attempt(&mut self) -> Outcome {
        let limit = self.task.check.timeout;
        match &mut self.state {
            State::Shell { shell, .. } => {
                if let Some(result) = shell.still_running().await? {
                    return Ok(result);
                }
                if shell.is_idle() {
                    match shell.start().await {
                        Ok(Some(result)) => return Ok(result),
                        Ok(None) => return shell.finish(limit).await,
                        // The command has not begun, so nothing is lost by opening another.
                        Err(_) => {}
                    }
                }
                self.state = State::Cold;
                self.await_turn().await;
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
        let Some(mut shell) = self.open_shell().await? else {
            self.permit = None;
            let process = Process::start(&self.target, self.command, limit).await?;
            self.state = State::Process(Box::new(process));
            return self.follow_process().await;
        };
        self.target.confirm().await?;
        let outcome = match shell.start().await? {
            Some(result) => Ok(result),
            None => shell.finish(limit).await,
        };
        let until = Instant::now() + HOLD_FOR.mul_f32(1.0 + fastrand::f32());
        self.state = State::Shell { shell, until };
        outcome
    }

    async fn open_shell(&mut self) -> Result<Option<Box<Shell>>, Problem> {
        if self.mode == ExecMode::Direct && !self.has_stand_in {
            return Ok(None);
        }
        let (pod, container) = (&self.task.pod, &self.task.check.container);
        match Shell::open(&self.target, self.command).await? {
            Opened::Shell(shell) => return Ok(Some(shell)),
            Opened::NoShell => {
                tracing::info!(%pod, container, "there is no sh, so scripts are executed directly");
                self.mode = ExecMode::Direct;
            }
            Opened::Failed => tracing::debug!(%pod, "sh failed, so this run is executed directly"),
        }
        Ok(None)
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

impl Drop for Script<'_> {
    /// A check gets a new runner when it is edited, and that one must know of a run under way.
    fn drop(&mut self) {
        if let State::Process(process) = std::mem::replace(&mut self.state, State::Closed) {
            self.streams.hand_over(RunKey::of(self.task, self.command), process);
        }
    }
}
