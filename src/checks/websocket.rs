//! Opens a WebSocket that reaches all the way to the container runtime, for exec or port-forward.
//!
//! The API server itself ends the newer protocols, and answers pings whatever lies behind it. Version 4
//! passes through untouched, so an answered ping shows that every hop of this very stream works.

use http::{HeaderValue, Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        handshake::client::generate_key,
        protocol::{Role, WebSocketConfig},
    },
};

use crate::kubernetes::CallError;

/// Runtimes send 32 KiB at a time.
const LARGEST_MESSAGE: usize = 1 << 20;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

pub type WebSocket = WebSocketStream<Box<dyn Socket>>;

pub async fn open(
    client: &kube::Client,
    request: Request<Vec<u8>>,
) -> Result<WebSocket, CallError> {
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
        return Ok(over(TokioIo::new(upgraded)).await);
    }
    let body = Limited::new(response.into_body(), LARGEST_MESSAGE).collect().await;
    let body = body.map_err(|error| broken(&error))?.to_bytes();
    // The API server refuses with a Status, and the kubelet in plain text.
    let message = serde_json::from_slice::<Status>(&body).ok().and_then(|status| status.message);
    let message =
        message.unwrap_or_else(|| format!("{code}: {}", String::from_utf8_lossy(&body).trim()));
    Err(CallError::Refused { code: code.as_u16(), message })
}

pub async fn over(socket: impl Socket) -> WebSocket {
    // The default buffers would be most of a held shell's memory.
    let config = WebSocketConfig::default()
        .read_buffer_size(4096)
        .write_buffer_size(0)
        .max_message_size(Some(LARGEST_MESSAGE))
        .max_frame_size(Some(LARGEST_MESSAGE));
    let socket: Box<dyn Socket> = Box::new(socket);
    WebSocketStream::from_raw_socket(socket, Role::Client, Some(config)).await
}
