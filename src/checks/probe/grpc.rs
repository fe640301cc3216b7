//! Runs a gRPC check, which is one call of the standard health protocol. Only `SERVING` passes.

use std::{
    error::Error,
    net::SocketAddr,
    task::{Context, Poll},
    time::Duration,
};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderMap, HeaderValue, Request, Response, Uri, header};
use http_body_util::{BodyExt, Limited};
use hyper::{
    body::{Bytes, Frame, Incoming},
    client::conn::http2::SendRequest,
};
use tonic::{body::Body, codegen::Service};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{
    as_consul::USER_AGENT,
    dial::Dialer,
    fault::Fault,
    session::Session,
    tls::{H2, Tls},
};
use crate::model::{
    health::{CheckResult, Status},
    instance::TlsOptions,
};

/// A real reply has seven bytes.
const REPLY_BYTES: usize = 64 << 10;

/// With `options`, the call is made over TLS.
pub async fn check(
    dialer: &Dialer,
    address: SocketAddr,
    service: Option<&str>,
    tls: &Tls,
    options: Option<&TlsOptions>,
    timeout: Duration,
) -> Result<CheckResult, Fault> {
    let handshake = match options {
        Some(options) => Some(tls.prepare(address.ip(), options, &[H2]).await?),
        None => None,
    };
    let origin = origin(address, options)?;
    let call = async {
        let mut session = Session::default();
        let sender = session.http2(dialer.stream(address, handshake).await?).await?;
        let mut client = HealthClient::with_origin(Channel(sender), origin)
            .max_decoding_message_size(REPLY_BYTES);
        let request = HealthCheckRequest { service: service.unwrap_or_default().into() };
        let reply = session.drive(client.check(request)).await.map_err(|status| fault(&status))?;
        Ok(match reply.get_ref().status() {
            ServingStatus::Serving => Status::Passing.saying("success"),
            other => Status::Critical.saying(format!("serving status: {}", other.as_str_name())),
        })
    };
    dialer.within(timeout, call).await
}

fn fault(status: &tonic::Status) -> Fault {
    // Only a status that the client made up for a broken connection has a source.
    match status.source() {
        Some(cause) => Fault::of(cause),
        None => Fault::Target(format!("code {:?}: {}", status.code(), status.message())),
    }
}

/// As in Go's client, a TLS server name is also the call's authority.
fn origin(address: SocketAddr, tls: Option<&TlsOptions>) -> Result<Uri, http::Error> {
    let name = tls.and_then(|tls| tls.server_name.as_deref());
    let origin = match (tls, name.filter(|name| !name.is_empty() && !name.contains(':'))) {
        (None, _) => format!("http://{address}"),
        (Some(_), None) => format!("https://{address}"),
        (Some(_), Some(name)) => format!("https://{name}"),
    };
    Ok(origin.parse()?)
}

/// What tonic calls through: one connection, where its own channel would pool and reconnect.
struct Channel(SendRequest<Body>);

impl Service<Request<Body>> for Channel {
    type Response = Response<Body>;
    type Error = hyper::Error;
    type Future = BoxFuture<'static, hyper::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        // A closed connection fails the call instead, with an error that keeps its cause.
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        request.headers_mut().insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        self.0.send_request(request).map_ok(made_safe).boxed()
    }
}

/// Bounds a reply, and drops the details of its status. We never show them, and tonic panics on
/// those that are not base64.
fn made_safe(mut reply: Response<Incoming>) -> Response<Body> {
    let drop_details = |headers: &mut HeaderMap| drop(headers.remove("grpc-status-details-bin"));
    drop_details(reply.headers_mut());
    reply.map(|body| {
        Body::new(Limited::new(body, REPLY_BYTES).map_frame(move |mut frame: Frame<Bytes>| {
            frame.trailers_mut().map(drop_details);
            frame
        }))
    })
}
