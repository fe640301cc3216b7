//! One exec stream.
//!
//! `kube`'s own exec asks for version 5 of the protocol, which the API server ends itself and
//! translates. It then reports a kubelet that went away as a command that succeeded. Over our own
//! WebSocket, an exit status is the runtime's own.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use hyper::body::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;

use crate::checks::websocket::WebSocket;

/// The first byte of each message names its channel.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
/// Load balancers drop a connection that is idle for a minute.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

pub struct ExecStream {
    socket: WebSocket,
    pings: u64,
}

pub enum Frame {
    Output(Bytes),
    /// The answer to the latest ping.
    Pong,
    /// With no status, the stream was cut.
    End(Option<Box<Status>>),
}

impl ExecStream {
    pub fn new(socket: WebSocket) -> Self {
        Self { socket, pings: 0 }
    }

    /// Writes to the command's input. A failure shows in [`Self::next`], as the stream's end.
    pub async fn send(&mut self, text: &str) {
        let _ = self.socket.send(Message::binary([&[STDIN], text.as_bytes()].concat())).await;
    }

    pub async fn ping(&mut self) {
        self.pings += 1;
        let number = Bytes::copy_from_slice(&self.pings.to_be_bytes());
        let _ = self.socket.send(Message::Ping(number)).await;
    }

    /// It is safe to cancel.
    pub async fn next(&mut self) -> Frame {
        loop {
            match timeout(KEEP_ALIVE, self.socket.next()).await {
                Err(_) => self.ping().await,
                Ok(Some(Ok(Message::Binary(bytes)))) => match bytes[..] {
                    [STDOUT | STDERR, _, ..] => return Frame::Output(bytes.slice(1..)),
                    [STATUS, _, ..] => return Frame::End(serde_json::from_slice(&bytes[1..]).ok()),
                    _ => {}
                },
                Ok(Some(Ok(Message::Pong(number)))) if *number == self.pings.to_be_bytes() => {
                    return Frame::Pong;
                }
                Ok(None | Some(Err(_) | Ok(Message::Close(_)))) => return Frame::End(None),
                Ok(Some(Ok(_))) => {}
            }
        }
    }
}
