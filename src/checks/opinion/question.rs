//! Decides how much of a check is repeated on the pod's localhost, and repeats that much.
//!
//! A server may trust whatever comes from localhost, and the author of a check may have no right to
//! port-forward. So nothing is sent that asks for a change, and nothing is kept of a reply.

use std::net::{IpAddr, SocketAddr};

use http::StatusCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::{
    forward::Way,
    visit::{Failure, Visit},
};
use crate::{
    checks::probe::{
        dial::Stream,
        fault::Fault,
        http::{REQUESTS, exchange, location},
        request::Request,
        tls::{H2, HTTP1, Handshake, Tls},
    },
    model::{
        instance::{Probe, TlsOptions},
        opinion::{Opinion, OpinionTask},
    },
};

/// What an HTTP/2 client says first: the preface, and settings that change nothing.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

pub async fn put(way: &impl Way, task: &OpinionTask) -> Result<Opinion, Failure> {
    let visit = |address: SocketAddr| Visit::new(way, address.port(), task.check.timeout);
    match &task.check.probe {
        Probe::Tcp { address } => visit(*address).knock().await.map(|()| Opinion::Passes),
        Probe::Grpc { address, .. } if task.host_network => {
            visit(*address).knock().await.map(|()| Opinion::Connects)
        }
        Probe::Grpc { address, use_tls, tls, .. } => {
            let handshake = handshake(address.ip(), use_tls.then_some(tls), &[H2]).await?;
            visit(*address).converse(|socket| greet(socket, handshake)).await
        }
        Probe::Http { url, method, headers, tls, .. } => {
            let request = Request::new(url, method, headers, None)?;
            let mut visit = visit(request.address);
            if task.check.probe.only_reads() && !task.host_network {
                fetch(visit, request, tls).await
            } else {
                visit.knock().await.map(|()| Opinion::Connects)
            }
        }
        _ => Err(Fault::Ours("only HTTP, TCP and gRPC checks can be repeated".into()).into()),
    }
}

async fn fetch(
    mut visit: Visit<'_, impl Way>,
    mut request: Request,
    tls: &TlsOptions,
) -> Result<Opinion, Failure> {
    let address = request.address;
    for _ in 0..REQUESTS {
        let tls = request.is_secure().then_some(tls);
        let (handshake, asked) = (handshake(address.ip(), tls, &[H2, HTTP1]).await?, &request);
        let talk = |socket| async move {
            let (_, reply) = exchange(asked, Stream::over(socket, handshake).await?).await?;
            Ok((reply.status(), location(&reply)))
        };
        let (status, location) = visit.converse(talk).await?;
        let Some(location) = location else {
            let passes = status.is_success() || status == StatusCode::TOO_MANY_REQUESTS;
            return Ok(if passes { Opinion::Passes } else { Opinion::Fails });
        };
        if request.redirect(status, &location).is_err() || request.address != address {
            return Ok(Opinion::Passes);
        }
    }
    Ok(Opinion::Fails)
}

/// The kernel accepts connections for a frozen server, but only one that runs sends its settings.
async fn greet(socket: DuplexStream, handshake: Option<Handshake>) -> Result<Opinion, Fault> {
    let (mut stream, mut header) = (Stream::over(socket, handshake).await?, [0; 9]);
    stream.write_all(PREFACE).await?;
    stream.flush().await?;
    stream.read_exact(&mut header).await?;
    let is_settings = matches!(header, [_, _, _, 4, _, 0, 0, 0, 0]);
    Ok(if is_settings { Opinion::Connects } else { Opinion::Fails })
}

/// The certificate is not verified. The stream is known to lead to the pod, and an agent may trust an
/// authority that the controller does not.
async fn handshake(
    ip: IpAddr,
    options: Option<&TlsOptions>,
    protocols: &[&[u8]],
) -> Result<Option<Handshake>, Fault> {
    let Some(options) = options else { return Ok(None) };
    let options = TlsOptions { skip_verify: true, ..options.clone() };
    Tls::default().prepare(ip, &options, protocols).await.map(Some)
}
