//! A certificate authority with one server and one client, all as PEM.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Identity {
    pub certificate: String,
    pub key: String,
}

pub struct Pki {
    pub ca: String,
    pub server: Identity,
    pub client: Identity,
}

impl Pki {
    /// The only name in the server's certificate, so a client that dials an IP has to be told it.
    pub const SERVER_NAME: &str = "server.dc1.consul";

    pub fn generate() -> Self {
        Self::for_server(&[Self::SERVER_NAME])
    }

    /// One whose server has these names.
    pub fn for_server(names: &[&str]) -> Self {
        let params_for = |names: &[&str]| {
            let all: Vec<_> = names.iter().map(|&name| name.to_owned()).collect();
            let mut params = CertificateParams::new(all).unwrap();
            params.distinguished_name.push(DnType::CommonName, names[0]);
            params
        };
        let mut params = params_for(&["authority.test"]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let issue = |names: &[&str]| {
            let key = KeyPair::generate().unwrap();
            Identity {
                certificate: params_for(names).signed_by(&key, &issuer).unwrap().pem(),
                key: key.serialize_pem(),
            }
        };
        Self { ca: issuer.pem(), server: issue(names), client: issue(&["client.dc1.consul"]) }
    }
}
