//! The far end of exec streams, for tests: a container runtime that the test plays, or that runs the
//! commands on this machine.

use std::process::Stdio;

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    process::Command,
    sync::mpsc,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::Role},
};

use super::{
    exec::{Container, Pipes},
    stream::ExecStream,
};
use crate::model::problem::Problem;

pub struct Runtime(mpsc::UnboundedSender<Exec>);

/// One stream. It answers pings only while it is read.
pub struct Exec {
    pub command: Vec<String>,
    pub socket: WebSocketStream<DuplexStream>,
}

impl Container for Runtime {
    async fn exec(&self, command: &[String], _: Pipes) -> Result<ExecStream, Problem> {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let socket = WebSocketStream::from_raw_socket(theirs, Role::Server, None).await;
        self.0.send(Exec { command: command.into(), socket }).unwrap();
        Ok(ExecStream::new(crate::checks::websocket::over(ours).await))
    }

    async fn confirm(&self) -> Result<(), Problem> {
        Ok(())
    }
}

impl Runtime {
    /// Each stream is served by a task of its own.
    pub fn serving<F>(serve: impl Fn(Exec) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (sender, mut execs) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Some(exec) = execs.recv().await {
                tokio::spawn(serve(exec));
            }
        });
        Self(sender)
    }
}

impl Exec {
    pub async fn print(&mut self, bytes: &[u8]) {
        self.socket.send(Message::binary([&[1], bytes].concat())).await.ok();
    }

    /// The next input, or nothing once the stream has closed.
    pub async fn input(&mut self) -> Option<String> {
        loop {
            if let Message::Binary(bytes) = self.socket.next().await?.ok()? {
                return Some(String::from_utf8(bytes[1..].into()).unwrap());
            }
        }
    }

    pub async fn exit(self, code: i32) {
        let causes = json!([{"reason": "ExitCode", "message": code.to_string()}]);
        self.end(json!({"status": "Failure", "details": {"causes": causes}})).await;
    }

    pub async fn end(mut self, status: Value) {
        let message = [&[3], status.to_string().as_bytes()].concat();
        self.socket.send(Message::binary(message)).await.ok();
    }

    /// Runs the command here, under `shell` in place of `sh`, until nothing holds its output open.
    pub async fn run_locally(mut self, shell: &str) {
        let mut command = Command::new(shell);
        command
            .args(&self.command[1..])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (mut stdin, mut stdout) = (child.stdin.take(), child.stdout.take().unwrap());
        let mut buffer = [0; 4096];
        loop {
            tokio::select! {
                input = self.input(), if stdin.is_some() => match (input, &mut stdin) {
                    (Some(text), Some(stdin)) => drop(stdin.write_all(text.as_bytes()).await),
                    _ => stdin = None,
                },
                read = stdout.read(&mut buffer) => match read.unwrap() {
                    0 => break,
                    count => self.print(&buffer[..count]).await,
                },
            }
        }
        self.exit(child.wait().await.unwrap().code().unwrap_or(137)).await;
    }
}
