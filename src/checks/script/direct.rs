//! A command that is executed as it is. Closing its stream would not end it, so one that overruns
//! is waited for, and no second one is started.
//!
//! Silence proves nothing, since any hop on the way may have stalled. A timeout takes two more facts,
//! each time that it is reported: the runtime answers a ping on the command's own stream, and it can
//! still try to start a process in the container.

use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    exec::{Container, End, PATIENCE, Pipes, stalled, without_comments},
    output::{Output, Overrun, cannot_fork},
    stream::{ExecStream, Frame},
};
use crate::model::{
    health::{CheckResult, Status},
    problem::{Problem, Reason},
};

/// Time for an end that has already come to reach us.
const LAST_LOOK: Duration = Duration::from_millis(250);
/// A runtime that takes this long over the witness may have been as slow to start the command.
const SLOW_START: Duration = Duration::from_secs(1);
/// A stream that alone has been mute for this long is given up, before the last result expires.
const MUTE_LIMIT: Duration = Duration::from_mins(1);
/// How `witness.sh` says that the command has ended.
const LEFT_A_CHILD: i32 = 3;

pub struct Process {
    stream: ExecStream,
    command: Vec<String>,
    output: Output,
    began: Instant,
    /// When it has had its whole timeout.
    pub due: Instant,
    /// The runtime has failed to answer, so the command may have started late.
    is_doubted: bool,
    mute_since: Option<Instant>,
    overrun: Option<CheckResult>,
}

pub enum Progress {
    Ended(CheckResult),
    /// It has overrun, or nothing is known of it. Its stream is still open.
    Unfinished(Result<CheckResult, Problem>),
    /// Its stream has gone, and it may still be running.
    Lost(Problem),
    /// It has ended, but the runtime holds its exit code back while a child keeps its output open.
    LeftAChild,
}

impl Process {
    pub async fn start(
        container: &impl Container,
        command: &[String],
        limit: Duration,
    ) -> Result<Self, Problem> {
        let began = Instant::now();
        Ok(Self {
            stream: container.exec(command, Pipes::Errors).await?,
            command: command.into(),
            output: Output::default(),
            began,
            due: Instant::now() + limit,
            is_doubted: false,
            mute_since: None,
            overrun: None,
        })
    }

    /// Waits for the command's end, or for proof that it has overrun. It may be called again.
    pub async fn follow(&mut self, container: &impl Container, limit: Duration) -> Progress {
        let mut is_extended = false;
        loop {
            if let Ok(progress) = timeout_at(self.due, self.drain()).await {
                return progress;
            }
            let (asked, age) = (Instant::now(), self.began.elapsed());
            let words = self.command.concat();
            let answer = tokio::select! {
                progress = self.drain() => return progress,
                answer = witness(container, age, &words) => answer,
            };
            match answer {
                Err(problem) => {
                    self.is_doubted = true;
                    return Progress::Unfinished(Err(problem));
                }
                Ok(End::Exited(LEFT_A_CHILD)) => return Progress::LeftAChild,
                Ok(_) if is_extended || !(self.is_doubted || asked.elapsed() > SLOW_START) => {
                    return self.time_out(limit).await;
                }
                Ok(_) => {
                    (self.due, self.is_doubted, is_extended) =
                        (Instant::now() + limit, false, true);
                }
            }
        }
    }

    async fn time_out(&mut self, limit: Duration) -> Progress {
        let ping = async {
            self.stream.ping().await;
            self.read().await
        };
        match timeout(PATIENCE, ping).await {
            Ok(Some(progress)) => return progress,
            Ok(None) => self.mute_since = None,
            Err(_) if self.mute_since.get_or_insert_with(Instant::now).elapsed() >= MUTE_LIMIT => {
                return Progress::Lost(stalled());
            }
            Err(_) => return Progress::Unfinished(Err(stalled())),
        }
        (timeout(LAST_LOOK, self.drain()).await)
            .unwrap_or_else(|_| self.overran(Overrun::Time(limit)))
    }

    /// Whether it has ended since it was last followed. A result that comes so late is dropped.
    pub async fn has_ended(&mut self) -> bool {
        matches!(timeout(LAST_LOOK, self.drain()).await, Ok(Progress::Ended(_) | Progress::Lost(_)))
    }

    /// The same, going only by what has already arrived.
    pub fn is_over(&mut self) -> bool {
        matches!(self.drain().now_or_never(), Some(Progress::Ended(_) | Progress::Lost(_)))
    }

    async fn drain(&mut self) -> Progress {
        loop {
            if let Some(progress) = self.read().await {
                return progress;
            }
        }
    }

    /// Reads up to the command's end, or too much output. Gives nothing if a pong comes first.
    async fn read(&mut self) -> Option<Progress> {
        while !self.output.is_excessive() {
            match self.stream.next().await {
                Frame::Output(bytes) => self.output.push(&bytes),
                Frame::Pong => return None,
                Frame::End(status) => return Some(self.ended(End::of(status, self.program()))),
            }
        }
        Some(self.overran(Overrun::Output))
    }

    fn program(&self) -> &str {
        self.command.first().map_or("", String::as_str)
    }

    fn ended(&mut self, end: End) -> Progress {
        Progress::Ended(match end {
            End::Lost(problem) => return Progress::Lost(problem),
            // One that has overrun does not pass by ending after all.
            _ if let Some(overrun) = self.overrun.take() => overrun,
            End::Exited(code) => self.output.exited_directly(code, self.program()),
            End::NotStarted(why) => Status::Critical.saying(why),
            End::CannotFork => cannot_fork(),
        })
    }

    fn overran(&mut self, overrun: Overrun) -> Progress {
        let output = std::mem::take(&mut self.output);
        Progress::Unfinished(Ok(self
            .overrun
            .get_or_insert_with(|| output.overran(overrun))
            .clone()))
    }
}

/// Has the runtime start a shell that looks for the command. Where there is no shell, the runtime's
/// refusal shows just as well that it is at work. Where a policy forbids a shell, the ping has to do.
async fn witness(container: &impl Container, age: Duration, words: &str) -> Result<End, Problem> {
    let script = without_comments(include_str!("witness.sh"));
    let command =
        ["sh", "-c", &script, "sh", &(age.as_secs() + 2).to_string(), words].map(String::from);
    let mut stream = match container.exec(&command, Pipes::Errors).await {
        Err(problem) if problem.reason == Reason::ExecForbidden => {
            return Ok(End::NotStarted(problem.message));
        }
        opened => opened?,
    };
    let end = async {
        loop {
            if let Frame::End(status) = stream.next().await {
                return End::of(status, "sh");
            }
        }
    };
    match timeout(PATIENCE, end).await.map_err(|_| stalled())? {
        End::Lost(problem) => Err(problem),
        end => Ok(end),
    }
}

#[cfg(test)]
mod tests;
