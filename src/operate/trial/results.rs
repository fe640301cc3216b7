//! What `test` has found, as text for people and as JSON for programs.

use std::fmt;

use serde::Serialize;

use crate::{
    model::{
        check_task::{CheckTask, Outcome},
        health::Status,
        instance::Probe,
        resource::Registration,
    },
    operate::layout::{count, hanging},
};

#[derive(Debug, Default, Serialize)]
pub struct Results {
    pub(super) checks: Vec<Run>,
    /// Why some checks could not be planned.
    pub(super) errors: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    namespace: String,
    registration: String,
    pod: String,
    check: String,
    /// Such a check says nothing of health, so its failure fails no test.
    sets_tags: bool,
    /// Unset if the check could not be run.
    status: Option<Status>,
    output: String,
    note: Option<String>,
}

impl Run {
    pub fn new(
        registration: &Registration,
        task: &CheckTask,
        sets_tags: bool,
        outcome: Outcome,
    ) -> Self {
        let (check, is_probe) = (&task.check, !matches!(task.check.probe, Probe::Script { .. }));
        let (status, output) = match outcome {
            Ok(result) => (Some(result.status), result.output.to_string()),
            Err(problem) => (None, problem.message),
        };
        let lead = format!("check {} ", check.name);
        let mut problems = registration.status.problems.iter();
        let recorded = problems.find(|it| it.pod == task.pod.name && it.message.starts_with(&lead));
        let note = match recorded.filter(|_| status == Some(Status::Passing)) {
            Some(it) if is_probe => Some(format!(
                "the controller has recorded that {}. If that lasts, look for a NetworkPolicy, or a server that listens only on localhost",
                it.message
            )),
            Some(it) => Some(format!("the controller has recorded that {}", it.message)),
            None => check
                .own_probe
                .as_ref()
                .map(|_| "this was the pod's own port, and not the advertised address".into()),
        };
        Self {
            namespace: task.pod.namespace.to_string(),
            registration: registration.meta.key.name.to_string(),
            pod: task.pod.name.to_string(),
            check: check.name.to_string(),
            sets_tags,
            status,
            output,
            note,
        }
    }

    pub fn having_only_connected(self) -> Self {
        let note = "this only connected, since the request may change something or would reach the node's \
                    localhost; to send it, read the registration, and give it to proconsul test -f";
        Self { note: Some(note.into()), ..self }
    }

    fn is_good(&self) -> bool {
        self.status.is_some_and(|status| status == Status::Passing || self.sets_tags)
    }
}

impl Results {
    pub fn are_good(&self) -> bool {
        self.errors.is_empty() && self.checks.iter().all(Run::is_good)
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut last = None;
        for run in &self.checks {
            let Run { namespace, registration, pod, check, .. } = run;
            if last.replace((namespace, registration, pod)) != Some((namespace, registration, pod))
            {
                writeln!(f, "Pod {namespace}/{pod}, under ServiceRegistration {registration}")?;
            }
            match run.status {
                None => writeln!(f, "  {check} could not be run")?,
                Some(Status::Passing) if run.sets_tags => {
                    writeln!(f, "  {check} sets its passing tags")?;
                }
                Some(_) if run.sets_tags => writeln!(f, "  {check} sets its failing tags")?,
                Some(status) => writeln!(f, "  {check} is {status}")?,
            }
            run.output.lines().try_for_each(|line| writeln!(f, "    | {line}"))?;
            run.note.iter().try_for_each(|note| hanging(f, "    note: ", note))?;
        }
        self.errors.iter().try_for_each(|error| hanging(f, "error: ", error))?;
        let (all, bad) = (self.checks.len(), self.checks.iter().filter(|it| !it.is_good()).count());
        match (all, bad) {
            (0, _) if self.errors.is_empty() => writeln!(f, "There are no checks to run."),
            (0, _) => writeln!(f, "No check was run."),
            (_, 0) => writeln!(f, "{}, and none failed.", count(all, "run")),
            _ => writeln!(f, "{}, of which {bad} did not pass.", count(all, "run")),
        }
    }
}
