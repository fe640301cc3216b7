//! One port-forward stream, which is one connection that the container runtime makes inside a pod.
//!
//! The runtime never says that it has connected. But it takes our messages in order, and takes one for
//! the pod only once it has stopped dialling. So we send an empty one between two pings. The first pong
//! shows that the stream works, and the second that the dial is over. The pod gets no byte of this.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use hyper::body::Bytes;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    time::{Instant, sleep_until, timeout},
};
use tokio_tungstenite::tungstenite::Message;

use crate::{checks::websocket::WebSocket, model::text::excerpt};

/// The first byte of each message names its channel. Each channel's first message is the port.
const DATA: u8 = 0;
const ERROR: u8 = 1;
/// How long the way to the runtime may stay silent. It is no part of the check's timeout.
const PATIENCE: Duration = Duration::from_secs(5);
/// The pause between pings while the pod has its turn.
const PULSE: Duration = Duration::from_millis(200);
/// How much is kept of what a pod sends before it is asked.
const EARLY_BYTES: usize = 64 << 10;

/// Why a stream is of no more use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Refused,
    /// The pod neither accepted the connection nor refused it.
    Ignored,
    /// The pod accepted the connection, and closed or reset it.
    HungUp,
    /// Nothing is known of the pod, for this reason.
    Lost(String),
}

impl End {
    pub fn stalled() -> Self {
        Self::Lost("the port-forward stream stalled".into())
    }

    /// Reads the runtime's error. It holds none of the pod's bytes.
    pub(super) fn of(error: &str) -> Self {
        let says = |words: &[&str]| words.iter().any(|words| error.contains(words));
        if says(&["connection reset by peer", "broken pipe"]) {
            Self::HungUp
        } else if says(&["timed out", "i/o timeout"]) && says(&["dial tcp4 127.0.0.1:"]) {
            // The runtime goes on to IPv6, whose refusal then means nothing.
            Self::Ignored
        } else if says(&["connection refused"]) {
            Self::Refused
        } else {
            Self::Lost(format!("the container runtime says: {}", excerpt(error)))
        }
    }
}

pub struct Tunnel {
    socket: WebSocket,
    has_port: [bool; 2],
    pings: u64,
    pongs: u64,
    pinged_at: Instant,
    /// The longest that a ping has waited while the pod had its turn.
    pub lag: Duration,
    unread: Vec<u8>,
    end: Option<End>,
}

impl Tunnel {
    /// Returns once the runtime has answered, whether or not it has connected.
    pub async fn reach(socket: WebSocket) -> Result<Self, End> {
        let mut tunnel = Self {
            socket,
            has_port: [false; 2],
            pings: 2,
            pongs: 0,
            pinged_at: Instant::now(),
            lag: Duration::ZERO,
            unread: Vec::new(),
            end: None,
        };
        let knock = async {
            // A failure to send shows as the stream's end, after whatever the runtime has said.
            for message in [ping(1), Message::binary(vec![DATA]), ping(2)] {
                let _ = tunnel.socket.feed(message).await;
            }
            let _ = tunnel.socket.flush().await;
            accepted(tunnel.await_pong(1).await)
        };
        timeout(PATIENCE, knock).await.map_err(|_| End::stalled())??;
        Ok(tunnel)
    }

    /// Waits until the runtime has stopped dialling. If it failed, it says so a moment later.
    pub async fn dialled(&mut self) -> Result<(), End> {
        accepted(self.await_pong(2).await)
    }

    /// Waits for the stream to end, and meanwhile moves bytes between the pod and `near`, and pings.
    pub async fn carry(&mut self, mut near: DuplexStream) {
        let (mut buffer, mut is_open) = (vec![DATA; 4096], true);
        loop {
            let _ = near.write_all(&std::mem::take(&mut self.unread)).await;
            if self.end.is_some() {
                return;
            }
            let (pulse, is_answered) = (self.pinged_at + PULSE, self.pongs >= self.pings);
            tokio::select! {
                () = self.receive() => {
                    if !is_answered && self.pongs >= self.pings {
                        self.lag = self.lag.max(self.pinged_at.elapsed());
                    }
                }
                () = sleep_until(pulse), if is_answered => self.ping().await,
                read = near.read(&mut buffer[1..]), if is_open => match read {
                    Ok(count @ 1..) => {
                        let _ = self.socket.send(Message::binary(buffer[..=count].to_vec())).await;
                    }
                    _ => is_open = false,
                },
            }
        }
    }

    /// Shows that the stream works now.
    pub async fn prove(&mut self) -> Result<(), End> {
        let since = if self.pongs < self.pings { self.pinged_at } else { Instant::now() };
        let round_trip = async {
            self.ping().await;
            self.await_pong(self.pings).await
        };
        let proof = timeout(PATIENCE, round_trip).await.map_err(|_| End::stalled())?;
        self.lag = self.lag.max(since.elapsed());
        proof
    }

    async fn ping(&mut self) {
        (self.pings, self.pinged_at) = (self.pings + 1, Instant::now());
        let _ = self.socket.send(ping(self.pings)).await;
    }

    async fn await_pong(&mut self, number: u64) -> Result<(), End> {
        loop {
            match &self.end {
                Some(end) => return Err(end.clone()),
                None if self.pongs >= number => return Ok(()),
                None => self.receive().await,
            }
        }
    }

    /// Takes in one message. It is safe to cancel.
    async fn receive(&mut self) {
        match self.socket.next().await {
            Some(Ok(Message::Binary(bytes))) => match &bytes[..] {
                [channel @ (DATA | ERROR), ..] if !self.has_port[usize::from(*channel)] => {
                    self.has_port[usize::from(*channel)] = true;
                }
                [DATA, data @ ..] if self.unread.len() < EARLY_BYTES => self.unread.extend(data),
                [ERROR, error @ ..] => self.end = Some(End::of(&String::from_utf8_lossy(error))),
                _ => {}
            },
            Some(Ok(Message::Pong(number))) => {
                self.pongs = number[..].try_into().map_or(self.pongs, u64::from_be_bytes);
            }
            // Only the runtime closes a stream in good order. A hop that fails cuts it.
            Some(Ok(Message::Close(_))) => self.end = Some(End::HungUp),
            Some(Ok(_)) => {}
            None | Some(Err(_)) => {
                self.end = Some(End::Lost("the port-forward stream was cut".into()));
            }
        }
    }
}

/// A pod that has hung up had accepted the connection, and what it sent is still to be read.
fn accepted(result: Result<(), End>) -> Result<(), End> {
    result.or_else(|end| if end == End::HungUp { Ok(()) } else { Err(end) })
}

fn ping(number: u64) -> Message {
    Message::Ping(Bytes::copy_from_slice(&number.to_be_bytes()))
}
