//! Runs an HTTP check. The status of the last reply decides the result, even if its body is cut off.

use std::time::Duration;

use http::{Response, StatusCode, header::LOCATION};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

use super::{
    as_consul::{OUTPUT, SUBJECT},
    dial::{Dialer, Stream},
    fault::Fault,
    request::Request,
    session::Session,
    tls::{H2, HTTP1, Tls},
};
use crate::model::{
    health::{CheckResult, Status},
    instance::TlsOptions,
    text::tail,
};

/// Where Go's client gives up too.
pub const REQUESTS: usize = 10;
const BODY_BYTES: usize = 1 << 20;
const BODY_TIME: Duration = Duration::from_millis(500);
/// What is left of the output after the subject and the status.
const KEPT: usize = OUTPUT - SUBJECT - 64;

pub async fn check(
    dialer: &Dialer,
    mut request: Request,
    tls: &Tls,
    options: &TlsOptions,
    timeout: Duration,
) -> Result<CheckResult, Fault> {
    let ip = request.address.ip();
    let prepare = || tls.prepare(ip, options, &[H2, HTTP1]);
    // Loading the roots is our own work, so it comes before the timeout starts.
    let mut handshake = if request.is_secure() { Some(prepare().await?) } else { None };
    let start = Instant::now();
    let follow = async {
        for _ in 0..REQUESTS {
            let stream = dialer.stream(request.address, handshake.take()).await?;
            let (session, reply) = exchange(&request, stream).await?;
            let Some(location) = location(&reply) else { return Ok((session, reply)) };
            request.redirect(reply.status(), &location).map_err(|why| {
                Fault::Target(format!("{}, which is not followed, since {why}", reply.status()))
            })?;
            if request.is_secure() {
                handshake = Some(prepare().await?);
            }
        }
        Err(Fault::Target(format!("stopped after {REQUESTS} redirects")))
    };
    let (mut session, reply) = dialer.within(timeout, follow).await?;
    let (status, mut end) = (reply.status(), Vec::new());
    let due = Instant::now() + BODY_TIME.min(timeout.saturating_sub(start.elapsed()));
    // A passing body is read too, since many servers log an error when a client leaves early.
    let _ = timeout_at(due, session.drive(read_end(reply.into_body(), &mut end))).await;
    Ok(result(status, &end))
}

/// The reply's body arrives only while the session is driven.
pub async fn exchange(
    request: &Request,
    stream: Stream,
) -> Result<(Session, Response<Incoming>), Fault> {
    let request = request.build(stream.agreed_on_h2)?;
    let mut session = Session::default();
    let reply = if stream.agreed_on_h2 {
        let mut sender = session.http2(stream).await?;
        session.drive(sender.send_request(request)).await?
    } else {
        let mut sender = session.http1(stream).await?;
        session.drive(sender.send_request(request)).await?
    };
    Ok((session, reply))
}

/// Where a redirect leads.
pub fn location(reply: &Response<Incoming>) -> Option<String> {
    let location = reply.headers().get(LOCATION).filter(|to| !to.is_empty())?;
    matches!(reply.status().as_u16(), 301..=303 | 307 | 308)
        .then(|| String::from_utf8_lossy(location.as_bytes()).into())
}

/// What was read stays in `end` when the time runs out.
async fn read_end(mut body: Incoming, end: &mut Vec<u8>) {
    let mut room = BODY_BYTES;
    while room > 0
        && let Some(Ok(frame)) = body.frame().await
    {
        let Some(data) = frame.data_ref() else { continue };
        // Cut at the very byte, so that the output does not depend on how the body was split.
        let data = &data[..data.len().min(room)];
        room -= data.len();
        end.extend_from_slice(&data[data.len().saturating_sub(OUTPUT)..]);
        end.drain(..end.len().saturating_sub(OUTPUT));
    }
}

fn result(code: StatusCode, body: &[u8]) -> CheckResult {
    let line = match code.canonical_reason() {
        Some(reason) => format!("{} {reason}", code.as_str()),
        None => code.as_str().into(),
    };
    let status = match code.as_u16() {
        200..=299 => return Status::Passing.saying(line),
        429 => Status::Warning,
        _ => Status::Critical,
    };
    match tail(&String::from_utf8_lossy(body), KEPT) {
        "" => status.saying(line),
        body => status.saying(format!("{line} Output: {body}")),
    }
}
