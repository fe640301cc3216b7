//! Sets up TLS towards Consul, with an optional private CA, client certificate and server name.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

#[derive(Clone, Debug, Default)]
pub struct TlsFiles {
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// A mounted Secret, with any of `ca.crt`, `tls.crt` and `tls.key`. Named files outrank it.
    pub dir: Option<PathBuf>,
    pub server_name: Option<ServerName<'static>>,
}

#[derive(PartialEq, Eq)]
pub struct TlsMaterial {
    ca: Option<Pem>,
    cert: Option<Pem>,
    key: Option<Pem>,
}

#[derive(PartialEq, Eq)]
struct Pem {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl TlsFiles {
    pub(super) fn read(&self) -> Result<TlsMaterial, String> {
        let read = |named: &Option<PathBuf>, in_dir: &str| {
            let Some(path) = named.clone().or_else(|| Some(self.dir.as_ref()?.join(in_dir))) else {
                return Ok(None);
            };
            match std::fs::read(&path) {
                Ok(bytes) => {
                    let bytes =
                        bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec();
                    Ok(Some(Pem { path, bytes }))
                }
                Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => Ok(None),
                Err(error) => Err(format!("cannot read {}: {error}", path.display())),
            }
        };
        let (ca, cert, key) =
            (read(&self.ca, "ca.crt")?, read(&self.cert, "tls.crt")?, read(&self.key, "tls.key")?);
        // A certificate with no key cannot be ours. Consul's own chart keeps its CA in `tls.crt`.
        if ca.is_none() && key.is_none() && self.cert.is_none() && cert.is_some() {
            return Ok(TlsMaterial { ca: cert, cert: None, key });
        }
        match &self.dir {
            Some(dir) if ca.is_none() && cert.is_none() => {
                Err(format!("{} holds neither ca.crt nor tls.crt", dir.display()))
            }
            _ => Ok(TlsMaterial { ca, cert, key }),
        }
    }
}

impl TlsMaterial {
    pub fn config(&self, files: &TlsFiles) -> Result<ClientConfig, String> {
        let roots = OnceLock::new();
        if let Some(ca) = &self.ca {
            let mut own = RootCertStore::empty();
            (ca.certificates()?.into_iter())
                .try_for_each(|certificate| own.add(certificate))
                .map_err(|error| unusable(&ca.path, "certificate", &error))?;
            roots.get_or_init(|| own);
        }
        #[allow(
            deprecated,
            reason = "`kube` uses ring too, and the binary needs only one provider"
        )]
        let provider = Arc::new(ring::default_provider());
        let verifier = Verifier {
            roots,
            name: files.server_name.clone(),
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        match (&self.cert, &self.key) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(cert), Some(Pem { path, bytes })) => {
                let key = PrivateKeyDer::from_pem_slice(bytes)
                    .map_err(|_| unusable(path, "private key", &"none found"))?;
                builder.with_client_auth_cert(cert.certificates()?, key).map_err(|error| {
                    format!(
                        "{} and {} do not make a pair: {error}",
                        cert.path.display(),
                        path.display()
                    )
                })
            }
            (Some(half), None) | (None, Some(half)) => Err(format!(
                "{} needs its other half; give both a certificate and a key",
                half.path.display()
            )),
        }
    }
}

impl Pem {
    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        match CertificateDer::pem_slice_iter(&self.bytes).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if certificates.is_empty() => {
                Err(unusable(&self.path, "certificate", &"none found"))
            }
            parsed => parsed.map_err(|error| unusable(&self.path, "certificate", &error)),
        }
    }
}

fn unusable(path: &Path, what: &str, why: &dyn std::fmt::Display) -> String {
    format!("{} must hold a {what} in PEM form: {why}", path.display())
}

/// The usual verification, but against a name that need not be the address's. Agents are dialled
/// by their node's IP, which their certificates seldom list.
#[derive(Debug)]
struct Verifier {
    /// With no CA, the system's roots are read at the first handshake, so plain HTTP keeps none in memory.
    roots: OnceLock<RootCertStore>,
    name: Option<ServerName<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

type Verified<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Verified<ServerCertVerified> {
        let certificate = ParsedCertificate::try_from(end_entity)?;
        verify_server_cert_signed_by_trust_anchor(
            &certificate,
            self.roots.get_or_init(system_roots),
            intermediates,
            now,
            self.algorithms.all,
        )?;
        verify_server_name(&certificate, self.name.as_ref().unwrap_or(dialled))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls12_signature(message, cert, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls13_signature(message, cert, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
