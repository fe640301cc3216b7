//! Opens a connection to a pod. The connection is always direct, whatever proxy the environment names.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::future::BoxFuture;
use tokio::{
    io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf},
    net::TcpStream,
};

use super::{
    deadline::{self, TIMED_OUT},
    fault::Fault,
    tls::{H2, Handshake},
};
use crate::{
    checks::websocket::Socket,
    model::opinion::{NO_CONNECTION, NO_REPLY},
};

/// Reads nothing until something is written. A server as simple as `nc -l` replies before it is
/// asked, which hyper would take for an error.
pub struct Stream {
    io: Box<dyn Socket>,
    asked: bool,
    pub agreed_on_h2: bool,
}

/// Connects to a port of the pod in another way than by the pod's IP.
pub type Detour = Arc<dyn Fn(u16) -> BoxFuture<'static, Result<DuplexStream, Fault>> + Send + Sync>;

/// Opens the connections of one run, and remembers whether the latest was accepted.
pub struct Dialer {
    detour: Option<Detour>,
    is_connected: AtomicBool,
}

impl Dialer {
    pub fn new(detour: Option<Detour>) -> Self {
        Self { detour, is_connected: AtomicBool::new(false) }
    }

    pub async fn tcp(&self, address: SocketAddr) -> Result<Box<dyn Socket>, Fault> {
        self.is_connected.store(false, Relaxed);
        let socket: Box<dyn Socket> = if let Some(detour) = &self.detour {
            Box::new(detour(address.port()).await?)
        } else {
            let socket = TcpStream::connect(address).await?;
            // This only saves time, and a socket that is already broken says so when it is used.
            let _ = socket.set_nodelay(true);
            Box::new(socket)
        };
        self.is_connected.store(true, Relaxed);
        Ok(socket)
    }

    pub async fn stream(
        &self,
        address: SocketAddr,
        tls: Option<Handshake>,
    ) -> Result<Stream, Fault> {
        Stream::over(self.tcp(address).await?, tls).await
    }

    /// A timeout says whether there was a connection, which tells a hung pod from a blocked path.
    pub async fn within<T>(
        &self,
        timeout: Duration,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        deadline::within(timeout, work).await.map_err(|fault| match fault {
            Fault::Target(why) if why.starts_with(TIMED_OUT) => {
                let stage = if self.is_connected.load(Relaxed) { NO_REPLY } else { NO_CONNECTION };
                Fault::Target(format!("{why}, {stage}"))
            }
            fault => fault,
        })
    }
}

impl Stream {
    pub async fn over(socket: impl Socket, tls: Option<Handshake>) -> Result<Self, Fault> {
        let Some(tls) = tls else {
            return Ok(Self { io: Box::new(socket), asked: false, agreed_on_h2: false });
        };
        let secured = tls.over(socket).await?;
        let agreed_on_h2 = secured.get_ref().1.alpn_protocol() == Some(H2);
        Ok(Self { io: Box::new(secured), asked: false, agreed_on_h2 })
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.asked { Pin::new(&mut self.io).poll_read(cx, buf) } else { Poll::Pending }
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.io).poll_write(cx, buf));
        if !std::mem::replace(&mut self.asked, true) {
            // One future both reads and writes, so this wakes the read that was put off.
            cx.waker().wake_by_ref();
        }
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
