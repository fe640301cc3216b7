//! Serves port-forward as containerd does, to servers on loopback, and can fail on the way.

use std::{
    future::pending,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use futures::{SinkExt, StreamExt};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex},
    net::TcpStream,
    time::sleep,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, Result, protocol::Role},
};

use super::forward::Way;
use crate::checks::websocket::{self, WebSocket};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    None,
    NeverOpens,
    Panics,
    /// No message is ever taken.
    Mute,
    /// The dial never ends, for this many streams.
    Dialling(usize),
    /// The stream stands still for this long when the request comes.
    Stalls(Duration),
    /// The stream is cut when the request comes.
    Cut,
    /// The pod is another after it has been confirmed this many times.
    Replaced(usize),
}

pub struct Runtime {
    trouble: Trouble,
    streams: AtomicUsize,
    confirmations: AtomicUsize,
}

impl Runtime {
    pub fn with(trouble: Trouble) -> Self {
        Self { trouble, streams: 0.into(), confirmations: 0.into() }
    }
}

impl Way for Runtime {
    async fn open(&self, port: u16) -> Result<WebSocket, String> {
        let trouble = match (self.trouble, self.streams.fetch_add(1, Relaxed)) {
            (Trouble::NeverOpens, _) => pending().await,
            (Trouble::Panics, _) => panic!("a library has a bug"),
            (Trouble::Dialling(streams), opened) if opened >= streams => Trouble::None,
            (trouble, _) => trouble,
        };
        let (ours, theirs) = duplex(1 << 16);
        tokio::spawn(serve(theirs, port, trouble));
        Ok(websocket::over(ours).await)
    }

    async fn confirm(&self) -> Result<(), String> {
        let is_ours = self.trouble != Trouble::Replaced(self.confirmations.fetch_add(1, Relaxed));
        is_ours.then_some(()).ok_or_else(|| "replaced".into())
    }
}

async fn serve(stream: DuplexStream, port: u16, trouble: Trouble) -> Result<()> {
    let mut socket = WebSocketStream::from_raw_socket(stream, Role::Server, None).await;
    let on = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    for channel in [0, 1] {
        socket.send(on(channel, &port.to_le_bytes())).await?;
    }
    if trouble == Trouble::Mute {
        pending::<()>().await;
    }
    while socket.next().await.transpose()?.is_some_and(|message| !message.is_binary()) {
        socket.flush().await?;
    }
    if let Trouble::Dialling(_) = trouble {
        pending::<()>().await;
    }
    let Ok(mut pod) = TcpStream::connect(("127.0.0.1", port)).await else {
        // The second pong can overtake the error.
        socket.next().await;
        socket.flush().await?;
        sleep(Duration::from_millis(10)).await;
        socket.send(on(1, b"dial tcp4 127.0.0.1:80: connect: connection refused")).await?;
        return socket.close(None).await;
    };
    let mut buffer = [0; 4096];
    loop {
        tokio::select! {
            message = socket.next() => match (message.transpose()?, trouble) {
                (None, _) | (Some(Message::Binary(_)), Trouble::Cut) => return Ok(()),
                (Some(Message::Binary(bytes)), _) => {
                    if let Trouble::Stalls(time) = trouble {
                        sleep(time).await;
                    }
                    pod.write_all(&bytes[1..]).await.ok();
                }
                _ => {}
            },
            read = pod.read(&mut buffer) => match read {
                Ok(count @ 1..) => socket.send(on(0, &buffer[..count])).await?,
                _ => return socket.close(None).await,
            },
        }
    }
}
