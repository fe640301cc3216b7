//! What is known of one check that sets tags, in one life of its container.

use super::run_trouble::RunTrouble;
use super::thresholds::ThresholdState;
use crate::{
    engine::sync::{Choice, Standing},
    model::{
        check_task::RunnerId,
        health::{CheckResult, Status},
        instance::TagCheck,
        pod::Run,
        problem::{Problem, Reason},
        text::excerpt,
        time::Timestamp,
    },
};

/// What a shell says of a missing program. In a pipeline, that may end in any exit code.
const NO_PROGRAM: [&str; 2] = [": not found", "command not found"];
/// What is said of a critical run that did not start, or did not end.
const NO_ANSWER: [&str; 5] = [
    "executable file not found",
    "no such file or directory",
    "permission denied",
    "cannot start another process",
    "timed out",
];

pub struct TagState {
    pub definition: TagCheck,
    pub run: Option<Run>,
    pub runner: Option<RunnerId>,
    pub standing: Standing,
    /// Why the check's last run says nothing of the pod.
    pub run_trouble: RunTrouble,
    thresholds: ThresholdState,
}

impl TagState {
    /// A state in which neither list applies until the first result.
    pub fn blank(definition: &TagCheck, run: Option<Run>, now: Timestamp) -> Self {
        Self {
            definition: definition.clone(),
            run,
            runner: None,
            standing: Standing { choice: Choice::AsListed, until: now },
            run_trouble: RunTrouble::default(),
            thresholds: ThresholdState::default(),
        }
    }

    /// Goes on from an earlier result, whose status is `status` if that is known.
    pub fn resuming(self, standing: Standing, status: Option<Status>) -> Self {
        let thresholds = ThresholdState::resuming(status.map(|status| status.saying("")));
        Self { standing, thresholds, ..self }
    }

    pub fn status(&self) -> Option<Status> {
        self.thresholds.status()
    }

    /// A warning is a failure here, since commands such as `grep` and `test` say no with exit code 1.
    pub fn on_result(&mut self, result: &CheckResult, now: Timestamp) {
        if now >= self.standing.until {
            // Or a failure below the threshold would bring back the tags of a pass that has run out.
            self.thresholds = ThresholdState::default();
        }
        let status =
            if result.status == Status::Passing { Status::Passing } else { Status::Critical };
        let stands = self.thresholds.fold(self.definition.check.thresholds, status.saying(""));
        let choice =
            if stands.status == Status::Passing { Choice::Passing } else { Choice::Failing };
        self.standing = Standing { choice, until: now + self.definition.ttl };
    }
}

/// Failing is normal for such a check, and Consul shows none of its output. So a failure that comes
/// of a missing program or a timeout has to be picked out, or nobody would see it.
pub fn problem_in(result: &CheckResult) -> Option<Problem> {
    let output = (result.status != Status::Passing).then(|| excerpt(&result.output))?;
    let lowercase = output.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|words| lowercase.contains(words));
    let has_no_answer =
        says(&NO_PROGRAM) || (result.status == Status::Critical && says(&NO_ANSWER));
    has_no_answer.then(|| Reason::CheckFailing.because(output))
}

/// The status that would have left an instance with the `listed` tags, if only one would have.
/// `own` are the tags that the instance has in any case.
pub fn status_behind(check: &TagCheck, own: &[String], listed: &[String]) -> Option<Status> {
    let explains = |chosen: &[String]| {
        let mut all = check.passing.iter().chain(&check.failing);
        all.all(|tag| listed.contains(tag) == (chosen.contains(tag) || own.contains(tag)))
    };
    match (explains(&check.passing), explains(&check.failing)) {
        (true, false) => Some(Status::Passing),
        (false, true) => Some(Status::Critical),
        (true, true) | (false, false) => None,
    }
}
