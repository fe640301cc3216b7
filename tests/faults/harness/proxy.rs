//! What both proxies do: serve HTTP on loopback, record each call, and drop connections on demand.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Instant,
};

use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio_util::sync::CancellationToken;

use crate::support::{await_that, runtime::listen};

/// An error closes the connection with no answer.
pub type Reply = io::Result<Response<UnsyncBoxBody<Bytes, io::Error>>>;

pub fn reply(code: u16, body: impl Into<Bytes>) -> Reply {
    let body = Full::new(body.into()).map_err(io::Error::other).boxed_unsync();
    Response::builder()
        .status(code)
        .header("Content-Type", "application/json")
        .body(body)
        .map_err(io::Error::other)
}

#[derive(Clone, Debug)]
pub struct Call {
    pub at: Instant,
    pub method: Method,
    /// With the query.
    pub path: String,
    pub body: String,
}

impl Call {
    /// Anything that changes something, but for the Lease, the opening of an exec stream, and a question
    /// about a token's rights.
    pub fn is_write(&self) -> bool {
        let is_exempt = ["/leases", "/exec?", "/acl/authorize", "/selfsubjectaccessreviews"]
            .iter()
            .any(|it| self.path.contains(it));
        self.method != Method::GET && !is_exempt
    }

    /// A write other than a script's result.
    pub fn is_change(&self) -> bool {
        self.is_write() && !self.path.starts_with("/v1/agent/check/update/")
    }

    pub fn deletes_a_pod(&self) -> bool {
        self.path.contains("/pods/")
            && (self.method == Method::DELETE || self.path.contains("/eviction"))
            && ![&self.path, &self.body].iter().any(|text| text.contains("dryRun"))
    }
}

/// A signal that reaches those who were listening when it was given, and nobody later.
#[derive(Default)]
pub struct Signal(Mutex<CancellationToken>);

impl Signal {
    pub fn listen(&self) -> CancellationToken {
        self.0.lock().unwrap().clone()
    }

    pub fn give(&self) {
        std::mem::take(&mut *self.0.lock().unwrap()).cancel();
    }
}

pub struct Proxy {
    pub address: SocketAddr,
    calls: Arc<Mutex<Vec<Call>>>,
    hang_up: Arc<Signal>,
}

impl Proxy {
    pub fn start<F>(handle: impl Fn(Request<Bytes>) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let (calls, hang_up) = (Arc::<Mutex<Vec<Call>>>::default(), Arc::<Signal>::default());
        let (record, signal) = (calls.clone(), hang_up.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let (handle, record) = (handle.clone(), record.clone());
            async move {
                let (mut head, body) = request.into_parts();
                let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
                record.lock().unwrap().push(Call {
                    at: Instant::now(),
                    method: head.method.clone(),
                    path: head.uri.to_string(),
                    body: String::from_utf8_lossy(&body).into(),
                });
                head.headers.remove(http::header::HOST);
                handle(Request::from_parts(head, body)).await
            }
        });
        let address = listen(move |connection| {
            let serving =
                http1::Builder::new().serve_connection(TokioIo::new(connection), service.clone());
            signal.listen().run_until_cancelled_owned(serving.with_upgrades())
        });
        Self { address, calls, hang_up }
    }

    /// Closes every open connection but those that became exec streams.
    pub fn hang_up(&self) {
        self.hang_up.give();
    }

    pub fn calls(&self, wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        self.calls.lock().unwrap().iter().filter(|call| wanted(call)).cloned().collect()
    }

    /// Waits for `count` more calls whose path contains `part`.
    #[track_caller]
    pub fn await_calls(&self, count: usize, part: &str) {
        let since = Instant::now();
        let seen = || self.calls(|call| call.at >= since && call.path.contains(part)).len();
        await_that(&format!("{count} more calls to {part}"), seen, |seen| *seen >= count);
    }

    #[track_caller]
    pub fn assert_none(&self, what: &str, wanted: impl Fn(&Call) -> bool) {
        let calls = self.calls(wanted);
        assert!(calls.is_empty(), "{what}: {calls:#?}");
    }
}
