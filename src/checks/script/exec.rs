//! Starts commands in one container, and reads what the container runtime says when a command ends.

use std::time::Duration;

use arcstr::ArcStr;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::{
    api::{Api, AttachParams},
    core::Request,
};
use tokio::time::timeout;

use super::stream::ExecStream;
use crate::{
    checks::websocket,
    kubernetes::{ApiPod, CallError, with_deadline},
    model::{
        check_task::CheckTask,
        problem::{Problem, Reason},
    },
};

/// How long the way to a container may stay silent. It is no part of a script's timeout.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// What a runtime says when it cannot make a process or a thread under the container's limit.
const OUT_OF_PROCESSES: [&str; 3] =
    ["esource temporarily unavailable", "pthread_create failed", "failed to create new OS thread"];

/// A container that commands can be started in. Tests have one of their own.
pub trait Container: Sync {
    fn exec(
        &self,
        command: &[String],
        pipes: Pipes,
    ) -> impl Future<Output = Result<ExecStream, Problem>> + Send;

    /// Exec takes a pod's name, with no UID. If the name is still our pod's after a stream has
    /// opened, the stream leads to our pod.
    fn confirm(&self) -> impl Future<Output = Result<(), Problem>> + Send;
}

/// What a command is given besides its standard output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pipes {
    Input,
    Errors,
}

pub struct Target {
    pods: Api<ApiPod>,
    pod: ArcStr,
    uid: ArcStr,
    container: ArcStr,
}

impl Target {
    pub fn new(client: kube::Client, task: &CheckTask) -> Self {
        Self {
            pods: Api::namespaced(client, &task.pod.namespace),
            pod: task.pod.name.clone(),
            uid: task.pod_uid.clone(),
            container: task.check.container.clone(),
        }
    }
}

impl Container for Target {
    async fn exec(&self, command: &[String], pipes: Pipes) -> Result<ExecStream, Problem> {
        let params = AttachParams::default()
            .container(&*self.container)
            .stdin(pipes == Pipes::Input)
            .stderr(pipes == Pipes::Errors);
        let request = (Request::new(self.pods.resource_url()).exec(&self.pod, command, &params))
            .map_err(|error| Reason::ExecFailed.because(error.to_string()))?;
        let client = self.pods.clone().into_client();
        match timeout(PATIENCE, websocket::open(&client, request)).await {
            Ok(opened) => opened.map(ExecStream::new).map_err(|error| failure(&error)),
            Err(_) => Err(Reason::ExecFailed
                .because("no answer in time from the API server, or from the kubelet behind it")),
        }
    }

    async fn confirm(&self) -> Result<(), Problem> {
        let pod = with_deadline(self.pods.get_metadata(&self.pod))
            .await
            .map_err(|error| failure(&error))?;
        if pod.metadata.uid.as_deref() == Some(&self.uid) {
            return Ok(());
        }
        Err(Reason::ExecFailed.because("the pod was replaced by another of the same name"))
    }
}

fn failure(error: &CallError) -> Problem {
    match error.code() {
        Some(403) => Reason::ExecForbidden.because(error.to_string()),
        _ => Reason::ExecFailed.because(error.to_string()),
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum End {
    Exited(i32),
    /// The program is missing, or cannot be executed.
    NotStarted(String),
    /// The container has reached its limit on processes.
    CannotFork,
    /// Nothing is known of the command.
    Lost(Problem),
}

impl End {
    pub fn of(status: Option<Box<Status>>, program: &str) -> Self {
        let Some(status) = status else { return Self::Lost(cut()) };
        let mut causes = status.details.iter().flat_map(|details| details.causes.iter().flatten());
        let code = causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"));
        if let Some(code) = code.and_then(|cause| cause.message.as_ref()?.parse().ok()) {
            return Self::Exited(code);
        }
        if status.status.as_deref() == Some("Success") {
            return Self::Exited(0);
        }
        // The runtime's own troubles also say "no such file", so the program must be named.
        let message = status.message.unwrap_or_default();
        // Go and Rust quote only plain characters alike, so the name is matched as far as it has those.
        let plain =
            program.split(|c: char| !matches!(c, ' '..='~') || c == '"' || c == '\\').next();
        let quoted = plain
            .filter(|&plain| plain != program)
            .map_or(format!("\"{program}\""), |plain| format!("\"{plain}"));
        let signs = [
            format!("exec: {quoted}"),
            format!("executable file `{program}`"),
            format!("error finding executable {quoted}"),
        ];
        match signs.iter().find_map(|sign| message.find(sign)) {
            Some(start) => Self::NotStarted(message[start..].trim_end_matches(": unknown").into()),
            // The runtime may start itself outside the container, so that failure can be the node's.
            None if message.contains("OCI runtime")
                && !message.contains("fork/exec /proc/self/exe")
                && OUT_OF_PROCESSES.iter().any(|sign| message.contains(sign)) =>
            {
                Self::CannotFork
            }
            None => Self::Lost(Reason::ExecFailed.because(message)),
        }
    }
}

pub fn cut() -> Problem {
    Reason::ExecFailed.because("the exec stream ended before the command did")
}

pub fn stalled() -> Problem {
    Reason::ExecFailed.because("the exec stream does not answer")
}

/// A shell script as it is sent to a container, whose shell may read it a byte at a time.
pub fn without_comments(script: &str) -> String {
    let code =
        script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    code.flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_the_commands_own_fate_is_a_result() {
        let end = |status| End::of(Some(from_value(status).unwrap()), "check");
        let failed = |message: &str| end(json!({"status": "Failure", "message": message}));
        assert_eq!(end(json!({"status": "Success"})), End::Exited(0));
        let causes = json!([{"reason": "ExitCode", "message": "2"}]);
        assert_eq!(
            end(json!({"status": "Failure", "details": {"causes": causes}})),
            End::Exited(2)
        );
        for message in [
            r#"OCI runtime exec failed: unable to start container process: exec: "check": executable file not found in $PATH: unknown"#,
            r#"unable to start container process: exec: "check": permission denied"#,
            "OCI runtime exec failed: executable file `check` not found in $PATH: No such file or directory",
        ] {
            assert!(matches!(failed(message), End::NotStarted(_)), "{message}");
        }
        assert!(matches!(
            failed("dial unix /run/containerd.sock: no such file or directory"),
            End::Lost(_)
        ));
        let refused = |why| {
            failed(&format!("OCI runtime exec failed: {why}: resource temporarily unavailable"))
        };
        assert_eq!(refused("runtime/cgo: pthread_create failed"), End::CannotFork);
        assert!(matches!(refused("fork/exec /proc/self/exe"), End::Lost(_)));
        let pasted = json!({"status": "Failure", "message": r#"exec: "check\u200b": executable file not found"#});
        assert!(matches!(
            End::of(from_value(pasted).unwrap(), "check\u{200b}"),
            End::NotStarted(_)
        ));
        assert_eq!(End::of(None, "check"), End::Lost(cut()));
    }
}
