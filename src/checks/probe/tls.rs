//! Sets up TLS for probes. A pod's certificate is checked against the system's roots, or not at all.

use std::{net::IpAddr, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        Resumption, WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use tokio::{sync::OnceCell, task::spawn_blocking};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::fault::Fault;
use crate::{checks::websocket::Socket, model::instance::TlsOptions};

pub const H2: &[u8] = b"h2";
pub const HTTP1: &[u8] = b"http/1.1";

#[derive(Default)]
pub struct Tls {
    /// Loaded on first use, since most installations never verify a pod's certificate.
    roots: OnceCell<Arc<RootCertStore>>,
}

/// All that a handshake needs but the socket.
pub struct Handshake {
    connector: TlsConnector,
    name: ServerName<'static>,
}

impl Tls {
    #[cfg(test)]
    pub fn trusting(roots: RootCertStore) -> Self {
        Self { roots: Arc::new(roots).into() }
    }

    pub async fn prepare(
        &self,
        ip: IpAddr,
        options: &TlsOptions,
        protocols: &[&[u8]],
    ) -> Result<Handshake, Fault> {
        let name = match options.server_name.as_deref() {
            None | Some("") => ip.into(),
            Some(name) => ServerName::try_from(name.to_owned()).map_err(|_| {
                Fault::Ours(format!("tlsServerName: {name:?} must be a domain name or an IP"))
            })?,
        };
        let provider = provider();
        let verifier: Arc<dyn ServerCertVerifier> = if options.skip_verify {
            Arc::new(Unverified(provider.signature_verification_algorithms.supported_schemes()))
        } else {
            let load = async || spawn_blocking(system_roots).await.map_err(unusable)?;
            let roots = self.roots.get_or_try_init(load).await?.clone();
            let builder = WebPkiServerVerifier::builder_with_provider(roots, provider.clone());
            builder.build().map_err(unusable)?
        };
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
        config.resumption = Resumption::disabled();
        Ok(Handshake { connector: Arc::new(config).into(), name })
    }
}

impl Handshake {
    pub async fn over<S: Socket>(self, socket: S) -> Result<TlsStream<S>, Fault> {
        Ok(self.connector.connect(self.name, socket).await?)
    }
}

#[allow(deprecated, reason = "`kube` uses ring too, and the binary needs only one provider")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// A failure is not kept, so a passing shortage of file descriptors does no lasting harm.
fn system_roots() -> Result<Arc<RootCertStore>, Fault> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err(Fault::Ours(
            "the controller has no root certificates; set its SSL_CERT_FILE, or tlsSkipVerify"
                .into(),
        ));
    }
    Ok(Arc::new(roots))
}

fn unusable(error: impl std::fmt::Display) -> Fault {
    Fault::Ours(format!("cannot set up TLS: {error}"))
}

/// Skips signatures too. One by an unknown key proves nothing, and checking it would fail on
/// certificates that Consul accepts, such as the X.509 version 1 that `openssl x509 -req` can make.
#[derive(Debug)]
struct Unverified(Vec<SignatureScheme>);

impl ServerCertVerifier for Unverified {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.iter().copied().chain([SignatureScheme::ECDSA_NISTP521_SHA512]).collect()
    }
}
