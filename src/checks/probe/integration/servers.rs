//! Servers to probe, sound and broken. Each lives as long as its test's runtime.

use std::{future::pending, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Path,
    http::{StatusCode, header::LOCATION},
    routing::any,
};
use hyper::server::conn::{http1, http2};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{RootCertStore, ServerConfig, pki_types::PrivatePkcs8KeyDer};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket, TcpStream},
    time::sleep,
};
use tokio_rustls::TlsAcceptor;
use tonic_health::ServingStatus;

use crate::checks::probe::tls::provider;

pub async fn listen<F>(handle: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output: Send> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(handle(socket));
        }
    });
    address
}

/// The port refuses connections, and is nobody else's while the socket lives.
pub fn closed_port() -> (SocketAddr, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    (socket.local_addr().unwrap(), socket)
}

pub async fn read_head(socket: &mut TcpStream) {
    let mut lines = BufReader::new(socket).lines();
    while lines.next_line().await.is_ok_and(|line| line.is_some_and(|line| !line.is_empty())) {}
}

/// Answers any request with these bytes, and hangs up.
pub async fn saying(reply: impl Into<String>) -> SocketAddr {
    let reply: Arc<str> = reply.into().into();
    listen(move |mut socket| {
        let reply = reply.clone();
        async move {
            read_head(&mut socket).await;
            socket.write_all(reply.as_bytes()).await
        }
    })
    .await
}

pub async fn resetting() -> SocketAddr {
    // Closing a socket with unread data resets it.
    listen(|socket| async move { socket.readable().await }).await
}

pub async fn silent() -> SocketAddr {
    listen(|socket| async move {
        let _open = socket;
        pending::<()>().await;
    })
    .await
}

#[derive(Clone, Copy)]
pub enum Version {
    Http1,
    Http2,
}

pub async fn serve(routes: Router, version: Version, tls: Option<ServerConfig>) -> SocketAddr {
    let acceptor = tls.map(|mut config| {
        if let Version::Http2 = version {
            config.alpn_protocols = vec![b"h2".into()];
        }
        TlsAcceptor::from(Arc::new(config))
    });
    listen(move |socket| {
        let (routes, acceptor) = (routes.clone(), acceptor.clone());
        async move {
            match acceptor {
                None => speak(socket, routes, version).await.ok(),
                Some(tls) => speak(tls.accept(socket).await.ok()?, routes, version).await.ok(),
            }
        }
    })
    .await
}

async fn speak<S>(stream: S, routes: Router, version: Version) -> hyper::Result<()>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let (io, service) = (TokioIo::new(stream), TowerToHyperService::new(routes));
    match version {
        Version::Http1 => http1::Builder::new().serve_connection(io, service).await,
        Version::Http2 => {
            http2::Builder::new(TokioExecutor::new()).serve_connection(io, service).await
        }
    }
}

pub fn web() -> Router {
    let code = |code| StatusCode::from_u16(code).unwrap();
    let moved = |to: String| (StatusCode::MOVED_PERMANENTLY, [(LOCATION, to)]);
    let hop = move |left: u16| if left > 1 { format!("/hops/{}", left - 1) } else { "/200".into() };
    Router::new()
        .route("/{code}", any(async move |Path(n)| (code(n), "the body")))
        .route("/moved/{code}", any(async move |Path(n): Path<u16>| moved(format!("/{n}"))))
        .route("/hops/{left}", any(async move |Path(left)| moved(hop(left))))
        // On a busy machine the time for a body runs out at any byte, so this one ends alike wherever it is cut.
        .route("/huge/{code}", any(async move |Path(n)| (code(n), "x".repeat(8 << 20))))
        .route("/long/{code}", any(async move |Path(n)| (code(n), "é".repeat(3000))))
        .route("/slow", any(|| sleep(Duration::from_millis(1500))))
}

/// The server as a whole and `up` are serving, and `down` is not.
pub async fn health() -> Router {
    let (reporter, service) = tonic_health::server::health_reporter();
    reporter.set_service_status("up", ServingStatus::Serving).await;
    reporter.set_service_status("down", ServingStatus::NotServing).await;
    Router::new().fallback_service(service)
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        roots
    }

    /// A server with a certificate for `name` that runs out as `year` begins.
    pub fn certify(&self, name: &str, year: i32) -> ServerConfig {
        let mut params = CertificateParams::new([name.into()]).unwrap();
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &self.0).unwrap();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())
            .unwrap()
    }
}
