//! The connection pools that all addresses of one Consul cluster share.
//!
//! They use no proxy and follow no redirect, since either would carry the token to a host that nobody named.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
    vec,
};

use futures::future::BoxFuture;
use http_body_util::Full;
use hyper::body::Bytes;
use hyper_rustls::HttpsConnector;
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy::{
        Client,
        connect::{HttpConnector, dns::Name},
    },
    rt::{TokioExecutor, TokioTimer},
};

/// It covers the name's lookup and the TLS handshake too.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// An agent with no leader holds each write for 7 s, and reads wait behind that write.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);
const KEEPALIVE: Duration = Duration::from_secs(15);
/// An idle connection in a pool takes about 50 kB, which adds up over thousands of agents.
const NARROW_IDLE: Duration = Duration::from_secs(5);
const WIDE_IDLE: Duration = Duration::from_secs(90);

pub type Dialer = TimeoutConnector<HttpsConnector<HttpConnector<Rotation>>>;
pub type Pool = Client<Dialer, Full<Bytes>>;

/// The pools differ in how many idle connections they keep to each address, and for how long.
#[derive(Clone)]
pub struct Pools {
    /// For the connections of polls, which are in no pool.
    pub dialer: Dialer,
    pub wide: Pool,
    pub narrow: Pool,
    pub fresh: Pool,
    pub held: Pool,
    /// Which of a name's addresses is dialled first. It rises each time that the pools are replaced.
    pub rotation: usize,
    is_spent: Arc<AtomicBool>,
}

/// Resolves a name that lists several servers, as a headless Service does, to each in turn. Without a
/// number, it keeps the resolver's own order.
#[derive(Clone)]
pub struct Rotation(Option<usize>);

impl tower_service::Service<Name> for Rotation {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let rotation = self.0;
        Box::pin(async move {
            let mut found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if let Some(first) = rotation.and_then(|it| it.checked_rem(found.len())) {
                found.sort();
                found.rotate_left(first);
            }
            Ok(found.into_iter())
        })
    }
}

impl Pools {
    /// Asks for these pools to be replaced, so that later requests dial the next server first.
    pub fn spend(&self) {
        self.is_spent.store(true, Ordering::Relaxed);
    }

    pub fn is_spent(&self) -> bool {
        self.is_spent.load(Ordering::Relaxed)
    }

    pub fn new(tls: rustls::ClientConfig, rotation: usize) -> Self {
        let tls = Arc::new(tls);
        let dialer = |rotation| {
            let mut tcp = HttpConnector::new_with_resolver(Rotation(rotation));
            tcp.enforce_http(false);
            tcp.set_nodelay(true);
            // It is divided among a name's addresses, so that a dead one leaves time for the next.
            tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
            tcp.set_keepalive(Some(KEEPALIVE));
            tcp.set_keepalive_interval(Some(KEEPALIVE));
            tcp.set_keepalive_retries(Some(3));
            #[cfg(target_os = "linux")]
            tcp.set_tcp_user_timeout(Some(KEEPALIVE * 2));
            let mut connector = TimeoutConnector::new(HttpsConnector::from((tcp, tls.clone())));
            connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
            connector
        };
        let pool = |rotation, idle, time| {
            Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .pool_max_idle_per_host(idle)
                .pool_idle_timeout(time)
                .build(dialer(rotation))
        };
        Self {
            dialer: dialer(Some(rotation)),
            wide: pool(Some(rotation), 8, WIDE_IDLE),
            narrow: pool(Some(rotation), 1, NARROW_IDLE),
            // It does not rotate. That is how a name that lists several agents is noticed.
            fresh: pool(None, 0, Duration::ZERO),
            held: pool(Some(rotation), 8, WIDE_IDLE),
            rotation,
            is_spent: Arc::default(),
        }
    }
}
