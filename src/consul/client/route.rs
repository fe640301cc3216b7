//! Carries one request and its reply, over a pool's connection or over the one that is kept for polls.
//!
//! Each of thousands of agents keeps a connection for its polls. In a pool, each would also keep a task and its
//! buffers. So only the socket is kept, and HTTP is set up on it again for each request.

use std::{
    net::SocketAddr,
    pin::pin,
    sync::{Mutex, MutexGuard, PoisonError},
};

use futures::future::maybe_done;
use http::{Extensions, HeaderValue, Response, Uri, header, uri::PathAndQuery};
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
            let reply = driven(&mut driver, read(response)).await?;
            drop(sender);
            driver.as_mut().await;
            let parts = driver.take_output().and_then(Result::ok);
            *self.slot() =
                parts.filter(|it| it.read_buf.is_empty()).map(|it| (it.io, pools.rotation));
            return Ok(reply);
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

/// Moves the host from the request's URI to its header, as a pool would. Gives the whole URI.
fn to_origin_form(request: &mut HttpRequest) -> Uri {
    let path = request.uri().path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
    let whole = std::mem::replace(request.uri_mut(), path.into());
    if let Some(Ok(host)) = whole.authority().map(|it| HeaderValue::from_str(it.as_str())) {
        request.headers_mut().insert(header::HOST, host);
    }
    whole
}
