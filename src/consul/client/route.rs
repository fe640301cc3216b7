//! Carries one request and its reply, over a pool's connection or over the one that is kept for polls.
//!
//! Each of thousands of agents keeps a connection for its polls. In a pool, each would also keep a task and its
//! buffers. So only the socket is kept, and HTTP is set up on it again for each request.

use std::{
    future::poll_fn,
    net::SocketAddr,
    pin::pin,
    sync::{Mutex, MutexGuard, PoisonError},
    task::Poll,
};

use futures::future::maybe_done;
use http::{Extensions, HeaderValue, Response, Uri, Version, header, uri::PathAndQuery};
use http_body_util::Full;
use hyper::{
    body::{Bytes, Incoming},
    client::conn::http1,
};
use hyper_util::client::legacy::connect::{Connection, HttpInfo};
use tower_service::Service;

use super::{
    error::Error,
    pools::{Dialer, Pool, Pools},
};

pub type HttpRequest = http::Request<Full<Bytes>>;
type Socket = <Dialer as Service<Uri>>::Response;

pub enum Route<'a> {
    Pooled(&'a Pool),
    Kept(&'a KeptSocket, &'a Pools),
}

/// With the rotation of the pools that dialled it. It goes when they do, as after a change of certificate.
#[derive(Default)]
pub struct KeptSocket(Mutex<Option<(Socket, usize)>>);

/// Our end of the connection that a reply came over.
pub fn local_address<T>(response: &Response<T>) -> Option<SocketAddr> {
    response.extensions().get().map(HttpInfo::local_addr)
}

impl Route<'_> {
    /// Sends the request, and has `read` take in the reply.
    pub async fn exchange<T, F: Future<Output = Result<T, Error>>>(
        &self,
        request: HttpRequest,
        read: impl FnOnce(Response<Incoming>) -> F,
    ) -> Result<T, Error> {
        match self {
            Self::Pooled(pool) => {
                read(pool.request(request).await.map_err(|it| Error::of_transport(&it))?).await
            }
            Self::Kept(kept, pools) => kept.exchange(pools, request, read).await,
        }
    }
}

impl KeptSocket {
    /// Nothing watches an idle socket, so a request may find that the other end has closed it. It is then sent
    /// again over a new one, which is safe because polls only read.
    async fn exchange<T, F: Future<Output = Result<T, Error>>>(
        &self,
        pools: &Pools,
        mut request: HttpRequest,
        read: impl FnOnce(Response<Incoming>) -> F,
    ) -> Result<T, Error> {
        let address = to_origin_form(&mut request);
        let mut kept = self.slot().take().filter(|(_, rotation)| *rotation == pools.rotation);
        loop {
            let is_new = kept.is_none();
            let socket = match kept.take() {
                Some((socket, _)) => socket,
                None => (pools.dialer.clone().call(address.clone()).await)
                    .map_err(|error| Error::of_transport(&*error))?,
            };
            let mut about = Extensions::new();
            socket.connected().get_extras(&mut about);
            let (mut sender, connection) =
                http1::handshake(socket).await.map_err(|error| Error::of_transport(&error))?;
            // It ends once the sender and the reply have been dropped, or the socket has failed.
            let mut driver = pin!(maybe_done(connection.without_shutdown()));
            let mut response = match driven(&mut driver, sender.send_request(request.clone())).await
            {
                Ok(response) => response,
                Err(error) if is_new => return Err(Error::of_transport(&error)),
                Err(_) => continue,
            };
            response.extensions_mut().extend(about);
            let is_last = ends_connection(&response);
            let reply = eagerly(driven(&mut driver, read(response))).await;
            // A refusal leaves the socket as good as any other reply does.
            if !is_last && !reply.as_ref().is_err_and(Error::is_of_transport) {
                drop(sender);
                driver.as_mut().await;
                let parts = driver.take_output().and_then(Result::ok);
                *self.slot() =
                    parts.filter(|it| it.read_buf.is_empty()).map(|it| (it.io, pools.rotation));
            }
            return reply;
        }
    }

    fn slot(&self) -> MutexGuard<'_, Option<(Socket, usize)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Awaits `work`, which needs the connection's `driver` to be polled meanwhile.
async fn driven<T>(driver: impl Future<Output = ()>, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    tokio::select! {
        biased;
        () = driver => work.await,
        done = &mut work => done,
    }
}

/// The driver and the reader hand over one piece at a time, and each turn would go to the back of the runtime's
/// queue. All the polls of a beat would then be half read at once, each with buffers of its own. So this
/// takes several turns in a row, which is enough for a reply that has already arrived.
async fn eagerly<T>(work: impl Future<Output = T>) -> T {
    const TURNS: usize = 8;
    let mut work = pin!(work);
    poll_fn(|context| {
        let mut turns = (0..TURNS).map(|_| work.as_mut().poll(context));
        turns.find(Poll::is_ready).unwrap_or(Poll::Pending)
    })
    .await
}

fn ends_connection<T>(response: &Response<T>) -> bool {
    let values = response.headers().get_all(header::CONNECTION).iter();
    let mut options = values.flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    response.version() < Version::HTTP_11
        || options.any(|it| it.trim_ascii().eq_ignore_ascii_case(b"close"))
}

/// Moves the host from the request's URI to its header, as a pool would. Gives the whole URI.
fn to_origin_form(request: &mut HttpRequest) -> Uri {
    let path = request.uri().path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
    let whole = std::mem::replace(request.uri_mut(), path.into());
    if let Some(Ok(host)) = whole.authority().map(|it| HeaderValue::from_str(it.as_str())) {
        request.headers_mut().insert(header::HOST, host);
    }
    whole
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
        task::yield_now,
    };

    use super::eagerly;
    use crate::consul::client::{
        Access, Connection, ConsulClient, Credentials, ErrorKind, Lanes, Target, request::Get,
    };

    const EMPTY: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}";

    /// Polls three times. The server gives `second` as its second reply, and closes that connection if
    /// `closes`. Gives that poll's failure, and whether the third came over the same connection as the first.
    async fn poll_around(second: &'static str, closes: bool) -> (Option<ErrorKind>, bool) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            for replies in [[EMPTY, second, EMPTY], [EMPTY; 3]] {
                let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
                tokio::spawn(async move {
                    for reply in replies {
                        while lines.next_line().await.unwrap().is_some_and(|it| !it.is_empty()) {}
                        drop(lines.get_mut().write_all(reply.as_bytes()).await);
                        if closes && reply != EMPTY {
                            return;
                        }
                    }
                    tokio::time::sleep(Duration::from_mins(1)).await;
                });
            }
        });
        let (lane, config) = (Lanes::new(100).open(), Access::new(Credentials::default()).config());
        let client =
            ConsulClient::new(Target { url: &url, fails_over: false }, &lane, config.unwrap());
        let poll = Get::<serde_json::Value>::new(&["agent", "checks"]).over(Connection::Poll);
        let first = client.get(&poll).await.unwrap().connection;
        let failure = client.get(&poll).await.err().map(|error| error.kind);
        (failure, client.get(&poll).await.unwrap().connection.unwrap() == first.unwrap())
    }

    #[test]
    fn a_short_reply_is_read_in_one_go_and_a_long_one_lets_other_tasks_run() {
        let read = |pieces| async move {
            for _ in 0..pieces {
                yield_now().await;
            }
        };
        assert_eq!([4, 100].map(|pieces| eagerly(read(pieces)).now_or_never()), [Some(()), None]);
    }

    #[tokio::test]
    async fn a_polls_socket_is_kept_for_as_long_as_the_server_keeps_it() {
        let refusal = "HTTP/1.1 403 No\r\nContent-Length: 2\r\n\r\nno";
        let last = "HTTP/1.1 200 OK\r\nConnection: x, Close\r\nContent-Length: 2\r\n\r\n{}";
        let cut_short = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n{}";
        assert_eq!(poll_around(EMPTY, false).await, (None, true));
        assert_eq!(poll_around(refusal, false).await, (Some(ErrorKind::Forbidden), true));
        assert_eq!(poll_around(last, false).await, (None, false));
        assert_eq!(poll_around("", true).await, (None, false));
        assert_eq!(poll_around(cut_short, true).await, (Some(ErrorKind::Unreachable), false));
    }
}
