//! Why a request failed. Consul's versions report one cause in different ways, and this module
//! gives each cause one kind.

use std::{fmt::Display, io};

use http::StatusCode;

/// What Consul answers when it does not know a token at all.
pub const UNKNOWN_TOKEN: &str = "ACL not found";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The message is written for an operator, and names the fix if one is known.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The token's file or the TLS files cannot be used.
    CredentialsInvalid,
    TlsFailed,
    /// The token is unknown, or it lacks a right.
    Forbidden,
    /// The connection failed, or no answer came in time.
    Unreachable,
    RateLimited,
    /// This version of Consul does not know a field of the request.
    Unsupported,
    /// Consul found the request invalid.
    Rejected,
    /// Consul failed in another way, or the reply did not come from Consul.
    Other,
}

impl ErrorKind {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }
}

impl Error {
    /// Whether Consul does not know the token at all, as opposed to denying it a right.
    pub fn is_unknown_token(&self) -> bool {
        self.kind == ErrorKind::Forbidden && self.message.contains(UNKNOWN_TOKEN)
    }

    /// Whether an ACL endpoint refused because the cluster does not use ACLs.
    pub fn is_acl_disabled(&self) -> bool {
        self.message.contains("ACL support disabled")
    }

    /// Whether the connection may be at fault, as opposed to Consul having refused.
    pub(super) fn is_of_transport(&self) -> bool {
        matches!(self.kind, ErrorKind::Unreachable | ErrorKind::TlsFailed)
    }

    /// Adds the fix to a refusal by ACL. Any other error stays as it is.
    pub(super) fn for_lack_of(self, right: impl FnOnce() -> Option<String>) -> Self {
        if self.kind != ErrorKind::Forbidden {
            return self;
        }
        let right = right().filter(|_| self.message.contains("Permission denied"));
        self.kind.because(match right {
            Some(right) => format!("{self}; the token needs {right}"),
            None => format!("{self}; check the token and its policy"),
        })
    }

    pub(super) fn not_an_agent(url: &str, why: &dyn Display) -> Self {
        ErrorKind::Other.because(format!("{url} does not answer as a Consul agent does: {why}"))
    }

    pub(super) fn of_silence() -> Self {
        ErrorKind::Unreachable.because("no answer in time")
    }

    /// Explains a request that got no complete reply.
    pub(super) fn of_transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |&cause| cause.source());
        let mut from_system = causes.clone().filter_map(|cause| cause.downcast_ref::<io::Error>());
        if from_system.any(|cause| cause.kind() == io::ErrorKind::TimedOut) {
            return Self::of_silence();
        }
        // The outermost error alone says very little, and some repeat their causes.
        let cause =
            causes.skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| {
                if text.contains(&cause) { text } else { format!("{text}: {cause}") }
            });
        // rustls's error is buried in an `io::Error` that hides it from `source`.
        if ["certificate", "fatal alert", "corrupt message", "tls handshake"]
            .iter()
            .any(|sign| cause.contains(sign))
        {
            return ErrorKind::TlsFailed.because(format!(
                "{cause}; check the scheme, the CA, the server name and the client certificate"
            ));
        }
        ErrorKind::Unreachable.because(cause)
    }

    /// Explains a reply other than 2xx. A reply that only says "no such thing" is not an error.
    pub(super) fn of_refusal(status: StatusCode, text: &str) -> Option<Self> {
        let says = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        let forbidden = || ErrorKind::Forbidden.because(text);
        Some(match status.as_u16() {
            404 => return None,
            409 if says(&["doesn't exist"]) => return None,
            500 if says(&["does not have associated TTL", "Unknown check", "Unknown service"]) => {
                return None;
            }
            500 if says(&["Missing service registration", "Missing node registration"]) => {
                return None;
            }
            401 | 403 => forbidden(),
            500 if says(&[UNKNOWN_TOKEN, "Permission denied"]) => forbidden(),
            400 if says(&["HTTP request to an HTTPS server"]) => {
                ErrorKind::TlsFailed.because("this port speaks HTTPS; use https:// in the address")
            }
            400 if says(&["unknown field"]) => ErrorKind::Unsupported.because(format!(
                "this version lacks a field that the spec uses; upgrade it, or remove the field \
                 ({text})"
            )),
            429 => ErrorKind::RateLimited.because(format!("{status}: {text}")),
            500 | 503 if says(&["rate limit exceeded"]) => ErrorKind::RateLimited.because(text),
            400 => ErrorKind::Rejected.because(text),
            _ => ErrorKind::Other.because(format!("{status}: {text}")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_and_new_versions_are_understood_alike() {
        for (status, text, expected) in [
            (500, r#"CheckID "a:b" does not have associated TTL"#, None),
            (500, r#"Unknown check "a:b""#, None),
            (500, r#"Unknown service "a""#, None),
            (500, "failed inserting check: Missing service registration", None),
            (
                404,
                r#"Unknown check ID "a:b". Ensure that the check ID is passed, not the check name."#,
                None,
            ),
            (
                404,
                r#"Unknown service ID "a". Ensure that the service ID is passed, not the service name."#,
                None,
            ),
            (403, "ACL not found", Some(ErrorKind::Forbidden)),
            (
                403,
                "Permission denied: token with AccessorID 'x' lacks permission 'service:write' on \"web\"",
                Some(ErrorKind::Forbidden),
            ),
            (500, "rpc error making call: ACL not found", Some(ErrorKind::Forbidden)),
            (
                400,
                r#"Request decode failed: json: unknown field "TLSServerName""#,
                Some(ErrorKind::Unsupported),
            ),
            (400, "Invalid Service Meta: Value is too long", Some(ErrorKind::Rejected)),
            (400, "Client sent an HTTP request to an HTTPS server.", Some(ErrorKind::TlsFailed)),
            (
                429,
                "Your IP is issuing too many concurrent connections",
                Some(ErrorKind::RateLimited),
            ),
            (429, "", Some(ErrorKind::RateLimited)),
            (
                503,
                "rate limit exceeded for operation that can only be performed by the leader",
                Some(ErrorKind::RateLimited),
            ),
            (500, "No cluster leader", Some(ErrorKind::Other)),
        ] {
            let meaning = Error::of_refusal(StatusCode::from_u16(status).unwrap(), text);
            assert_eq!(meaning.map(|error| error.kind), expected, "{status} {text}");
        }
    }
}
