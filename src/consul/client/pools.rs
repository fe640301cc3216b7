//! The connection pools that all addresses of one Consul cluster share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use super::error::with_causes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// An agent with no leader holds each write for 7 s, and reads wait behind that write.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);

/// The pools differ in how many idle connections they keep to each address: one, eight, one, none
/// and eight.
#[derive(Clone)]
pub struct Pools {
    pub polls: reqwest::Client,
    pub wide: reqwest::Client,
    pub narrow: reqwest::Client,
    pub fresh: reqwest::Client,
    pub held: reqwest::Client,
    /// Which of a name's addresses is dialled first.
    pub rotation: usize,
    is_spent: Arc<AtomicBool>,
}

/// Resolves a name that lists several servers, as a headless Service does, to each in turn.
struct Rotation(usize);

impl Resolve for Rotation {
    fn resolve(&self, name: Name) -> Resolving {
        let rotation = self.0;
        Box::pin(async move {
            let mut found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            found.sort();
            let first = rotation.checked_rem(found.len()).unwrap_or(0);
            found.rotate_left(first);
            Ok(Box::new(found.into_iter()) as Addrs)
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

    pub fn new(tls: &rustls::ClientConfig, rotation: usize) -> Result<Self, String> {
        let build = |idle| {
            let mut builder = reqwest::Client::builder();
            // The pool of fresh connections keeps the resolver's own order. That is how a name that
            // lists several agents is noticed.
            if idle > 0 {
                builder = builder.dns_resolver(Rotation(rotation));
            }
            builder
                .tls_backend_preconfigured(tls.clone())
                // A proxy or a redirect would carry the token to a host that nobody named.
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .user_agent(concat!("proconsul/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(REQUEST_TIMEOUT)
                .pool_max_idle_per_host(idle)
                .build()
                .map_err(|error| with_causes(&error))
        };
        let (polls, wide, narrow, fresh) = (build(1)?, build(8)?, build(1)?, build(0)?);
        Ok(Self { polls, wide, narrow, fresh, held: build(8)?, rotation, is_spent: Arc::default() })
    }
}
