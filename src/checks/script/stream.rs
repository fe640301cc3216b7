//! One exec stream: a WebSocket that reaches all the way to the container runtime.
//!
//! `kube`'s own exec asks for version 5 of the protocol, which the API server ends itself and
//! translates. It then reports a kubelet that went away as a command that succeeded, and answers
//! pings whatever lies behind it. Version 4 passes through untouched. So an exit status is the
//! runtime's own, and an answered ping shows that every hop of this very stream works.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use http::{HeaderValue, Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        handshake::client::generate_key,
        protocol::{Role, WebSocketConfig},
    },
};

use crate::kubernetes::CallError;

/// The first byte of each message names its channel.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
/// Runtimes send 32 KiB at a time.
const LARGEST_MESSAGE: usize = 1 << 20;
/// Load balancers drop a connection that is idle for a minute.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

pub struct ExecStream {
    socket: WebSocketStream<Box<dyn Socket>>,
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
    pub async fn open(client: &kube::Client, request: Request<Vec<u8>>) -> Result<Self, CallError> {
        let broken = |error: &dyn std::fmt::Display| CallError::Unreachable(error.to_string());
        let mut request = request.map(Into::into);
        let key = HeaderValue::try_from(generate_key()).map_err(|error| broken(&error))?;
        request.headers_mut().extend([
            (header::CONNECTION, HeaderValue::from_static("Upgrade")),
            (header::UPGRADE, HeaderValue::from_static("websocket")),
            (header::SEC_WEBSOCKET_VERSION, HeaderValue::from_static("13")),
            (header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static("v4.channel.k8s.io")),
            (header::SEC_WEBSOCKET_KEY, key),
        ]);
        let response = client.send(request).await?;
        let code = response.status();
        if code == StatusCode::SWITCHING_PROTOCOLS {
            let upgraded = hyper::upgrade::on(response).await.map_err(|error| broken(&error))?;
            return Ok(Self::over(TokioIo::new(upgraded)).await);
        }
        let body = Limited::new(response.into_body(), LARGEST_MESSAGE).collect().await;
        let body = body.map_err(|error| broken(&error))?.to_bytes();
        // The API server refuses with a Status, and the kubelet in plain text.
        let message =
            serde_json::from_slice::<Status>(&body).ok().and_then(|status| status.message);
        let message =
            message.unwrap_or_else(|| format!("{code}: {}", String::from_utf8_lossy(&body).trim()));
        Err(CallError::Refused { code: code.as_u16(), message })
    }

    pub async fn over(socket: impl Socket) -> Self {
        // The default buffers would be most of a held shell's memory.
        let config = WebSocketConfig::default()
            .read_buffer_size(4096)
            .write_buffer_size(0)
            .max_message_size(Some(LARGEST_MESSAGE))
            .max_frame_size(Some(LARGEST_MESSAGE));
        let socket: Box<dyn Socket> = Box::new(socket);
        let socket = WebSocketStream::from_raw_socket(socket, Role::Client, Some(config)).await;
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
