//! Commands under a helper `sh`, which runs one at a time, and ends it on a timeout or a lost stream.
//! The helper is `helper.sh`.
//!
//! ```text
//! we send            the helper prints, each behind a random marker
//! the helper    ──▶  forking, then ready and a PID; or else cannot-fork
//! "server=PID"  ──▶  nothing: the part that ends commands now knows the part that starts them
//! a function    ──▶  nothing: it keeps the command under a number
//! "run N"       ──▶  the command's output, then its exit code; or else cannot-fork
//! "run N look"  ──▶  the same, with "clear" after the code if no command has left a process behind.
//!                    If the look takes longer, "ended" comes first
//! "?"           ──▶  heard
//! a blank line  ──▶  stopping, and it ends the command if that is still running
//! end of input  ──▶  nothing: it ends the command, and exits
//! ```
//!
//! Mere silence could be a stalled stream, or this process having been frozen. So a timeout counts
//! from `heard`, and is a result only if `stopping` comes before the exit code, and before `ended`.

use std::{fmt::Write, time::Duration};

use tokio::time::{Instant, timeout};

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
/// A shell is replaced after this long, or up to twice that. It bounds how long a right to exec
/// outlives its revocation.
const HOLD_FOR: Duration = Duration::from_mins(30);

pub enum Opened {
    Shell(Box<Shell>),
    NoShell,
    CannotFork,
    /// It is there, and failed to start the helper.
    Failed,
}

pub struct Shell {
    stream: ExecStream,
    words: Words,
    /// Unset once the helper is of no more use, and while an answer is awaited.
    state: Option<State>,
    /// What goes ahead of the next run.
    preamble: String,
    /// The commands that the helper has, by their numbers.
    commands: Vec<Vec<String>>,
    /// How many times `heard` is still to come. It may come after the run that asked for it.
    unheard: u32,
    /// The command has ended, and the helper has yet to say how.
    has_ended: bool,
    is_clear: bool,
    until: Instant,
}

enum State {
    Idle,
    Running(Output),
    /// The command has overrun, with this result, and has yet to end.
    Ending(CheckResult),
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub command: &'a [String],
    /// How long to wait for the command's end before asking whether it has begun. A command that ends
    /// in this time saves a message, and for one that does not, the timeout starts this much later.
    pub trust: Duration,
    /// Whether the shell may go to another script next. See [`Shell::is_clear`].
    pub is_shared: bool,
}

/// Why the helper's next word did not come.
enum Mute {
    TooMuchOutput,
    Ended(End),
}

impl Shell {
    pub async fn open(container: &impl Container) -> Result<Opened, Problem> {
        let stream = container.exec(&["sh".into(), "-s".into()], Pipes::Input).await?;
        let marker = format!("proconsul-{:032x}:", fastrand::u128(..));
        let helper = without_comments(include_str!("helper.sh")).replace("@MARKER@", &marker);
        let mut shell = Self {
            stream,
            words: Words::new(marker),
            state: Some(State::Idle),
            preamble: String::new(),
            commands: Vec::new(),
            unheard: 0,
            has_ended: false,
            is_clear: true,
            until: Instant::now() + HOLD_FOR.mul_f32(1.0 + fastrand::f32()),
        };
        let output = &mut Output::default();
        let mut greeting = timeout(PATIENCE, shell.ask(&helper, None, output)).await;
        if matches!(greeting, Ok(Ok(Word::Forking))) {
            greeting = timeout(START_PATIENCE, shell.ask("", None, output)).await;
        }
        match greeting.map_err(|_| stalled())? {
            Ok(Word::Ready(pid)) => {
                shell.preamble = format!("server={pid}\n");
                Ok(Opened::Shell(Box::new(shell)))
            }
            Ok(Word::CannotFork) => Ok(Opened::CannotFork),
            Err(Mute::Ended(End::Lost(problem))) => Err(problem),
            // A signal says more about the container than about its shell.
            Err(Mute::Ended(End::Exited(129..))) => Err(cut()),
            Err(Mute::Ended(End::Exited(126 | 127) | End::NotStarted(_))) => Ok(Opened::NoShell),
            _ => Ok(Opened::Failed),
        }
    }

    /// Returns once the command has begun, which is where its timeout counts from. With a result,
    /// it has ended already, or cannot begin.
    pub async fn start(&mut self, run: Run<'_>) -> Result<Option<CheckResult>, Problem> {
        (self.state, self.is_clear) = (None, false);
        let (mut request, mut output) = (self.request(run), Output::default());
        let mut early = None;
        if !run.trust.is_zero() {
            timeout(START_PATIENCE, self.stream.send(&request)).await.map_err(|_| stalled())?;
            request.clear();
            early = timeout(run.trust, self.ask("", None, &mut output)).await.ok();
        }
        let answer = if let Some(answer) = early {
            answer
        } else {
            request.push_str("?\n");
            self.unheard += 1;
            let heard = self.ask(&request, Some(Word::Heard), &mut output);
            timeout(START_PATIENCE, heard).await.map_err(|_| stalled())?
        };
        match answer {
            Ok(Word::Heard) | Err(Mute::TooMuchOutput) => {
                self.state = Some(State::Running(output));
                Ok(None)
            }
            Ok(Word::Exited { code, .. }) => Ok(Some(output.exited(code))),
            Ok(Word::CannotFork) => Ok(Some(cannot_fork())),
            _ => Err(cut()),
        }
    }

    fn request(&mut self, Run { command, is_shared, .. }: Run) -> String {
        let mut request = std::mem::take(&mut self.preamble);
        let known = self.commands.iter().position(|known| known == command);
        let number = known.unwrap_or(self.commands.len());
        if known.is_none() {
            self.commands.push(command.into());
            let _ = writeln!(request, "proconsul_{number}() {{ exec {}; }}", quoted(command));
        }
        let _ = writeln!(request, "run {number}{}", if is_shared { " look" } else { "" });
        request
    }

    pub async fn finish(&mut self, limit: Duration) -> Outcome {
        let Some(State::Running(mut output)) = self.state.take() else { return Err(cut()) };
        let overrun = match timeout(limit, self.ask("", None, &mut output)).await {
            Ok(Ok(Word::Exited { code, .. })) => return Ok(output.exited(code)),
            Ok(Ok(Word::CannotFork)) => return Ok(cannot_fork()),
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
        let stopping = self.ask("\n", Some(Word::Stopping), rest);
        match timeout(PATIENCE, stopping).await.map_err(|_| stalled())? {
            Ok(Word::Exited { code, .. }) => Ok(Some(code)),
            Ok(Word::CannotFork) => Ok(None),
            Ok(Word::Stopping) | Err(Mute::TooMuchOutput) => {
                self.state = Some(State::Ending(result.clone()));
                Ok(None)
            }
            _ => Err(cut()),
        }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state, Some(State::Idle))
    }

    pub fn is_ending(&self) -> bool {
        matches!(self.state, Some(State::Ending(_)))
    }

    /// Whether it is known that no command has left a process behind. Such a process could print into
    /// the next command's output, or signal it.
    pub fn is_clear(&self) -> bool {
        self.is_clear
    }

    pub fn is_worth_holding(&self) -> bool {
        self.is_idle() && Instant::now() < self.until
    }

    /// Waits, between runs, until an overrun command has ended, or the shell is of no more use.
    /// What a stray child prints meanwhile belongs to no run. It is safe to cancel.
    pub async fn changed(&mut self) {
        let was_ending = self.is_ending();
        let word = self.ask("", None, &mut Output::default()).await;
        if !(was_ending && matches!(word, Ok(Word::Exited { .. }))) {
            self.state = None;
        }
    }

    /// Sends some text, and reads up to the helper's next word. `heard` and `stopping` may answer
    /// an earlier question, so they are passed over unless they are awaited.
    async fn ask(
        &mut self,
        text: &str,
        awaited: Option<Word>,
        output: &mut Output,
    ) -> Result<Word, Mute> {
        if !text.is_empty() {
            self.stream.send(text).await;
        }
        loop {
            let word = self.next_word(output).await?;
            match word {
                Word::Heard => self.unheard = self.unheard.saturating_sub(1),
                Word::Stopping if self.has_ended => continue,
                Word::Stopping => {}
                Word::Ended => self.has_ended = true,
                Word::Exited { is_clear, .. } => {
                    (self.state, self.is_clear) = (Some(State::Idle), is_clear);
                    self.has_ended = false;
                    return Ok(word);
                }
                _ => return Ok(word),
            }
            if awaited == Some(word) && self.unheard == 0 {
                return Ok(word);
            }
        }
    }

    async fn next_word(&mut self, output: &mut Output) -> Result<Word, Mute> {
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

/// A command as one line with no backslash. It goes through the helper's input, and not among its
/// arguments, where `pgrep -f` would find it.
fn quoted(command: &[String]) -> String {
    let quote = |word: &String| {
        let word = word
            .replace('\'', r#"'"'"'"#)
            .replace('\\', r#"'"$proconsul_backslash"'"#)
            .replace('\n', r#"'"$proconsul_newline"'"#);
        format!("'{word}'")
    };
    command.iter().map(quote).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
pub mod tests;
