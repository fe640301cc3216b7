//! Opens a connection to a pod. The connection is always direct, whatever proxy the environment names.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::{
    fault::Fault,
    tls::{H2, Handshake},
};

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// Reads nothing until something is written. A server as simple as `nc -l` replies before it is
/// asked, which hyper would take for an error.
pub struct Stream {
    io: Box<dyn Io>,
    asked: bool,
    pub agreed_on_h2: bool,
}

pub async fn tcp(address: SocketAddr) -> Result<TcpStream, Fault> {
    Ok(TcpStream::connect(address).await?)
}

pub async fn stream(address: SocketAddr, tls: Option<Handshake>) -> Result<Stream, Fault> {
    let socket = tcp(address).await?;
    // This only saves time, and a socket that is already broken says so when it is used.
    let _ = socket.set_nodelay(true);
    let Some(tls) = tls else {
        return Ok(Stream { io: Box::new(socket), asked: false, agreed_on_h2: false });
    };
    let secured = tls.over(socket).await?;
    let agreed_on_h2 = secured.get_ref().1.alpn_protocol() == Some(H2);
    Ok(Stream { io: Box::new(secured), asked: false, agreed_on_h2 })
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
