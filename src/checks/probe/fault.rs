//! Decides whether a failed probe is the pod's fault or ours. The message for a failure is the same
//! each time, so that a repeat of it is not taken for news.

use std::{
    error::Error,
    io::{self, ErrorKind},
};

use rustls::CertificateError;

use crate::model::{opinion::CLOSED, text::with_causes};

#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    /// The check is critical.
    Target(String),
    /// There is no result.
    Ours(String),
}

impl Fault {
    /// For an error of a connection, from whichever layer.
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |&error| error.source());
        if let Some(error) = causes().find_map(|cause| cause.downcast_ref::<io::Error>()) {
            return Self::of_io(error);
        }
        match causes().find_map(|cause| cause.downcast_ref::<hyper::Error>()) {
            Some(error) if error.is_parse_too_large() => {
                Self::Ours("the reply's headers are more than the controller reads".into())
            }
            Some(error)
                if error.is_incomplete_message() || error.is_canceled() || error.is_closed() =>
            {
                Self::Target(CLOSED.into())
            }
            _ => Self::Target(with_causes(error)),
        }
    }

    /// Lists what a pod can cause, so that an error that nobody foresaw deletes no pod.
    fn of_io(error: &io::Error) -> Self {
        if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
            return Self::of_tls(error);
        }
        match error.kind() {
            ErrorKind::ConnectionRefused => Self::Target("connection refused".into()),
            ErrorKind::HostUnreachable => Self::Target("host unreachable".into()),
            ErrorKind::TimedOut => Self::Target("the connection timed out".into()),
            ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe
            | ErrorKind::NotConnected
            | ErrorKind::UnexpectedEof => Self::Target(CLOSED.into()),
            // The system never reports these. A protocol does, about what it was sent.
            ErrorKind::InvalidData | ErrorKind::Other => Self::Target(error.to_string()),
            _ => Self::Ours(format!("the controller cannot use the network: {error}")),
        }
    }

    fn of_tls(error: &rustls::Error) -> Self {
        use rustls::Error::{FailedToGetCurrentTime, FailedToGetRandomBytes, InvalidCertificate};
        match error {
            // The library's words for these two hold the time of day.
            InvalidCertificate(CertificateError::ExpiredContext { .. }) => {
                Self::Target("TLS: the certificate has expired".into())
            }
            InvalidCertificate(CertificateError::NotValidYetContext { .. }) => {
                Self::Target("TLS: the certificate is not valid yet".into())
            }
            InvalidCertificate(CertificateError::UnknownIssuer) => {
                Self::Target("TLS: the certificate is signed by an unknown authority".into())
            }
            FailedToGetCurrentTime | FailedToGetRandomBytes => Self::Ours(format!("TLS: {error}")),
            _ => Self::Target(format!("TLS: {error}")),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::of_io(&error)
    }
}

impl From<hyper::Error> for Fault {
    fn from(error: hyper::Error) -> Self {
        Self::of(&error)
    }
}

impl From<http::Error> for Fault {
    fn from(error: http::Error) -> Self {
        Self::Ours(format!("cannot make the request: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortage_a_missing_route_or_a_local_firewall_is_no_result() {
        // EPERM, ENOMEM, EACCES, ENFILE and EMFILE on any Unix, and Linux's ENOBUFS.
        let numbered = [1, 12, 13, 23, 24, 105].map(io::Error::from_raw_os_error);
        let named = [
            ErrorKind::AddrNotAvailable,
            ErrorKind::AddrInUse,
            ErrorKind::NetworkUnreachable,
            ErrorKind::NetworkDown,
        ];
        for error in numbered.into_iter().chain(named.map(io::Error::from)) {
            assert!(matches!(Fault::of(&error), Fault::Ours(_)), "{error}");
        }
    }

    #[test]
    fn a_target_that_refuses_resets_or_cannot_be_reached_is_at_fault() {
        for kind in [
            ErrorKind::ConnectionRefused,
            ErrorKind::ConnectionReset,
            ErrorKind::HostUnreachable,
            ErrorKind::TimedOut,
        ] {
            assert!(matches!(Fault::from(io::Error::from(kind)), Fault::Target(_)), "{kind}");
        }
    }
}
