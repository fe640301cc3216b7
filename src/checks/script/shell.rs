//! A command under a helper `sh`, which ends it on a timeout or a lost stream. The helper is
//! `helper.sh`.
//!
//! ```text
//! we send          the helper prints, each behind a random marker
//! the helper  ──▶  ready
//! "run"       ──▶  started, then the command's output, then its exit code; or else cannot-fork
//! a blank line ─▶  stopping, if the command is still running, which it then ends
//! end of input ─▶  nothing: it ends the command, and exits
//! ```
//!
//! A timeout is a result only once the helper has said `stopping`. Mere silence could as well be
//! a stalled stream, or this process having been frozen.

use std::time::Duration;

use tokio::time::timeout;

use super::{
    exec::{Container, End, PATIENCE, Pipes, cut, stalled, without_comments},
    output::{Output, Overrun, cannot_fork},
    stream::{ExecStream, Frame},
    words::{Word, Words},
};
use crate::model::{check_task::Outcome, health::CheckResult, problem::Problem};

/// bash tries to fork for 15 s before it gives up.
const START_PATIENCE: Duration = Duration::from_secs(20);
/// Time for the helper to end a command that ignores SIGTERM.
const ENDING_TIME: Duration = Duration::from_secs(3);

pub enum Opened {
    Shell(Box<Shell>),
    NoShell,
    /// It is there, and failed to start the helper.
    Failed,
}

pub struct Shell {
    stream: ExecStream,
    words: Words,
    /// Unset while a run is under way, and once the helper is of no more use.
    state: Option<State>,
}

enum State {
    Idle,
    /// The command has overrun, with this result, and has yet to end.
    Ending(CheckResult),
}

/// Why the helper's next word did not come.
enum Mute {
    TooMuchOutput,
    Ended(End),
}

impl Shell {
    pub async fn open(container: &impl Container, command: &[String]) -> Result<Opened, Problem> {
        let stream = container.exec(&["sh".into(), "-s".into()], Pipes::Input).await?;
        let marker = format!("proconsul-{:032x}:", fastrand::u128(..));
        let script = helper(&marker, command);
        let mut shell = Self { stream, words: Words::new(marker), state: Some(State::Idle) };
        let greeting = timeout(PATIENCE, shell.ask(&script, &mut Output::default())).await;
        match greeting.map_err(|_| stalled())? {
            Ok(Word::Ready) => Ok(Opened::Shell(Box::new(shell))),
            Err(Mute::Ended(End::Lost(problem))) => Err(problem),
            // A signal says more about the container than about its shell.
            Err(Mute::Ended(End::Exited(129..))) => Err(cut()),
            Err(Mute::Ended(End::Exited(126 | 127) | End::NotStarted(_))) => Ok(Opened::NoShell),
            _ => Ok(Opened::Failed),
        }
    }

    /// Returns once the command has begun, which is where its timeout counts from. A result says
    /// why it cannot begin.
    pub async fn start(&mut self) -> Result<Option<CheckResult>, Problem> {
        self.state = None;
        match timeout(START_PATIENCE, self.ask("run\n", &mut Output::default())).await {
            Ok(Ok(Word::Started)) => Ok(None),
            Ok(Ok(Word::CannotFork)) => Ok(Some(cannot_fork())),
            Ok(_) => Err(cut()),
            Err(_) => Err(stalled()),
        }
    }

    pub async fn finish(&mut self, limit: Duration) -> Outcome {
        let mut output = Output::default();
        let overrun = match timeout(limit, self.ask("", &mut output)).await {
            Ok(Ok(Word::Exited(code))) => return Ok(self.exited(code, &output)),
            Ok(Err(Mute::TooMuchOutput)) => Overrun::Output,
            Ok(_) => return Err(cut()),
            Err(_) => Overrun::Time(limit),
        };
        let result = output.overran(overrun);
        let mut rest = if output.is_excessive() { Output::default() } else { output };
        match (self.stop(&result, &mut rest).await?, overrun) {
            // It ended in time, and the news was held up.
            (Some(code), Overrun::Time(_)) => Ok(rest.exited(code)),
            _ => Ok(result),
        }
    }

    /// Gives the result on an overrun again if the command still runs, and tries again to end it.
    pub async fn still_running(&mut self) -> Result<Option<CheckResult>, Problem> {
        if self.is_ending() {
            let _ = timeout(ENDING_TIME, self.changed()).await;
        }
        let Some(State::Ending(result)) = self.state.take_if(|s| matches!(s, State::Ending(_)))
        else {
            return Ok(None);
        };
        Ok(self.stop(&result, &mut Output::default()).await?.is_none().then_some(result))
    }

    /// Has the helper end the command. Gives the exit code if it had ended already.
    async fn stop(
        &mut self,
        result: &CheckResult,
        rest: &mut Output,
    ) -> Result<Option<i32>, Problem> {
        match timeout(PATIENCE, self.ask("\n", rest)).await.map_err(|_| stalled())? {
            Ok(Word::Exited(code)) => {
                self.state = Some(State::Idle);
                Ok(Some(code))
            }
            Ok(Word::Stopping) | Err(Mute::TooMuchOutput) => {
                self.state = Some(State::Ending(result.clone()));
                Ok(None)
            }
            _ => Err(cut()),
        }
    }

    fn exited(&mut self, code: i32, output: &Output) -> CheckResult {
        self.state = Some(State::Idle);
        output.exited(code)
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state, Some(State::Idle))
    }

    pub fn is_ending(&self) -> bool {
        matches!(self.state, Some(State::Ending(_)))
    }

    /// Waits, between runs, until an overrun command has ended, or the shell is of no more use.
    /// What a stray child prints meanwhile belongs to no run. It is safe to cancel.
    pub async fn changed(&mut self) {
        loop {
            self.state = match self.ask("", &mut Output::default()).await {
                Ok(Word::Stopping) if self.is_ending() => continue,
                Ok(Word::Exited(_)) if self.is_ending() => Some(State::Idle),
                _ => None,
            };
            return;
        }
    }

    /// Sends some text, and reads up to the helper's next word.
    async fn ask(&mut self, text: &str, output: &mut Output) -> Result<Word, Mute> {
        if !text.is_empty() {
            self.stream.send(text).await;
        }
        loop {
            if let Some(word) = self.words.next(output) {
                return Ok(word);
            }
            if output.is_excessive() {
                return Err(Mute::TooMuchOutput);
            }
            match self.stream.next().await {
                Frame::Output(bytes) => self.words.push(&bytes),
                Frame::Pong => {}
                Frame::End(status) => return Err(Mute::Ended(End::of(status, "sh"))),
            }
        }
    }
}

/// The command is written into the helper, and not passed as arguments, where `pgrep -f` would find it.
fn helper(marker: &str, command: &[String]) -> String {
    let quoted: Vec<_> =
        command.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
    let script = without_comments(include_str!("helper.sh")).replace("@MARKER@", marker);
    script.replace("@COMMAND@", &quoted.join(" "))
}

#[cfg(test)]
mod tests;
