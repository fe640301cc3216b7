//! A second opinion on a probe that got no answer. It is taken through `pods/portforward`, which
//! reaches the pod's localhost without crossing the network.

use arcstr::ArcStr;

use super::{
    instance::{Check, Probe},
    key::Key,
    text::EXCERPT,
};

/// How a timeout of the controller's own probes ends, before there is a connection and after.
pub const NO_CONNECTION: &str = "with no connection";
pub const NO_REPLY: &str = "with a connection but no reply";
/// One failure shows as a reset, a broken pipe or an early end, depending on who wrote last.
pub const CLOSED: &str = "the connection was closed without a reply";

/// Words for a connection that stayed silent. Without one, Go says "canceled while waiting for connection".
const SILENT: [&str; 3] = [NO_REPLY, "TLS handshake timeout", "request canceled (Client.Timeout"];
/// Words for a connection that was broken off. Ours come first, then those of Go and its gRPC.
const HUNG_UP: [&str; 16] = [
    CLOSED,
    "TLS: ",
    "invalid HTTP",
    "http2 error",
    "read tcp ",
    "write tcp ",
    "EOF",
    "tls: ",
    "malformed HTTP",
    "server gave HTTP response",
    "server closed idle connection",
    "transport is closing",
    "connection closed",
    "server preface",
    "authentication handshake failed",
    "error reading from server",
];
/// Failures that come of what the pod answered, though they hold no status.
const ANSWERED: [&str; 4] =
    ["stopped after 10 redirects", "x509: ", "TLS: the certificate", "invalid peer certificate"];
/// How Go's gRPC client starts the description of an `Unavailable` that no server sent.
const GRPC_TRANSPORT: [&str; 8] = [
    "all SubConns",
    "connection error",
    "connection closed",
    "last connection error",
    "transport",
    "error reading from server",
    "read tcp ",
    "write tcp ",
];

#[derive(Clone, Debug)]
pub struct OpinionTask {
    pub pod: Key,
    pub pod_uid: ArcStr,
    /// The pod's localhost is its node's.
    pub host_network: bool,
    pub check: Check,
    /// False under `secondOpinion: false`, where only an advertised check is repeated.
    pub may_forward: bool,
}

/// What the pod did when it was asked on its localhost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opinion {
    /// The check would pass.
    Passes,
    /// It answered with a failure, hung up, or said nothing until the check's timeout.
    Fails,
    /// It took a connection. The check could not be repeated, so that is all that is known.
    Connects,
    /// Nothing listens on localhost. The server may still listen on the pod's IP.
    Refuses,
}

/// How far a probe that got no answer came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoAnswer {
    Refused,
    /// It had a connection that stayed silent, so the way to the pod was open.
    Connected,
    /// Its connection was broken off, which a mesh's proxy does as readily as the pod.
    HungUp,
    /// It got no connection, or its output does not say.
    Unreached,
}

impl NoAnswer {
    /// Reads the end of a failed check's output, whether a Consul agent or the controller ran it. Gives
    /// nothing if the pod answered, or the check is no HTTP, TCP or gRPC probe.
    pub fn of(check: &Check, output: &str) -> Option<Self> {
        match &check.probe {
            Probe::Http { url, method, .. } => Self::of_http(url, method, output),
            Probe::Tcp { .. } => Some(Self::of_error(output).unwrap_or(Self::Unreached)),
            Probe::Grpc { .. } => Self::of_grpc(output),
            _ => None,
        }
    }

    fn of_http(url: &str, method: &str, output: &str) -> Option<Self> {
        // The URL comes before the first colon and space, and may hold any words.
        let (subject, said) = output.split_once(": ").unwrap_or(("", output));
        let has_status = said.get(..3).is_some_and(|code| code.parse::<u16>().is_ok());
        if has_status || output.contains(" Output:") {
            return None;
        }
        let mut words = subject.split(' ');
        let has_subject = match words.next() {
            Some("HTTP") => words.next() == Some(method),
            first => first.is_some_and(|first| first.eq_ignore_ascii_case(method)),
        };
        // An error is short, so only a long URL or a body pushes the subject out of the excerpt.
        let is_cut = output.len() + size_of::<char>() > EXCERPT;
        if has_subject || (is_cut && url.len() > EXCERPT / 2 && Self::ends_as_error(output)) {
            return Self::of_error(said);
        }
        // A second opinion repeats these two methods, so it settles any doubt.
        let is_in_doubt = !is_cut || url.len() > EXCERPT / 2 || Self::ends_as_error(output);
        (matches!(method, "GET" | "HEAD") && is_in_doubt).then_some(Self::Unreached)
    }

    fn ends_as_error(output: &str) -> bool {
        let ends = [NO_CONNECTION, NO_REPLY, CLOSED, "awaiting headers)", "i/o timeout", ": EOF"];
        let causes = ["connection refused", "unreachable", "no route to host", "reset by peer"];
        ends.iter().chain(&causes).any(|end| output.ends_with(end))
    }

    fn of_grpc(output: &str) -> Option<Self> {
        if let Some(status) = output.strip_prefix("rpc error: code = ") {
            let (code, why) = status.split_once(" desc = ")?;
            let is_transport = GRPC_TRANSPORT.iter().any(|start| why.starts_with(start));
            return match code {
                "DeadlineExceeded" => Some(Self::Unreached),
                "Unavailable" if is_transport => Self::of_error(why),
                _ => None,
            };
        }
        match output.split_once(": ") {
            Some((_, said)) if said.starts_with("code ") || said.starts_with("serving status") => {
                None
            }
            Some((subject, said)) if subject.starts_with("gRPC check ") => Self::of_error(said),
            // A long name of a service can push the subject out of the excerpt.
            Some((_, said)) if Self::ends_as_error(said) && !said.contains(": ") => {
                Self::of_error(said)
            }
            _ => (output == "context deadline exceeded").then_some(Self::Unreached),
        }
    }

    fn of_error(error: &str) -> Option<Self> {
        let says = |words: &[&str]| words.iter().any(|words| error.contains(words));
        if says(&ANSWERED) {
            None
        } else if says(&["proxyconnect"]) {
            // What an agent's HTTP proxy did says nothing of the pod.
            Some(Self::Unreached)
        } else if says(&SILENT) {
            Some(Self::Connected)
        } else if says(&HUNG_UP) {
            Some(Self::HungUp)
        } else if says(&["connection refused"]) {
            Some(Self::Refused)
        } else {
            Some(Self::Unreached)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{NoAnswer::*, *};
    use crate::{
        model::text::excerpt,
        testing::fixtures::{instance, pod},
    };

    fn read(mut check: Value, output: &str) -> Option<NoAnswer> {
        check["name"] = "up".into();
        let mut checks = instance(&pod("web-1"), json!({"checks": [check]})).unwrap().checks;
        checks.retain(|check| check.name == "up");
        NoAnswer::of(&checks[0], &excerpt(output))
    }

    fn http(method: &str, path: &str) -> Value {
        json!({"http": {"method": method, "path": path}})
    }

    /// The integration tests have the words of the agent that they run. These are those of later ones.
    #[test]
    fn the_http_errors_of_newer_agents_are_read() {
        for (error, expected) in [
            ("dial tcp 10.0.0.1:80: connect: connection refused", Some(Refused)),
            ("dial tcp 10.0.0.1:80: connect: no route to host", Some(Unreached)),
            (
                "dial tcp 10.0.0.1:80: i/o timeout (Client.Timeout exceeded while awaiting headers)",
                Some(Unreached),
            ),
            (
                "context deadline exceeded (Client.Timeout exceeded while awaiting headers)",
                Some(Unreached),
            ),
            (
                "net/http: request canceled while waiting for connection (Client.Timeout exceeded while awaiting headers)",
                Some(Unreached),
            ),
            (
                "proxyconnect tcp: dial tcp 10.0.0.2:3128: connect: connection refused",
                Some(Unreached),
            ),
            ("read tcp 10.0.0.2:4000->10.0.0.1:80: read: connection reset by peer", Some(HungUp)),
            ("tls: failed to verify certificate: x509: certificate has expired", None),
        ] {
            for (method, verb) in [("GET", "Get"), ("POST", "Post")] {
                let output = format!(r#"{verb} "http://10.0.0.1:80/EOF": {error}"#);
                assert_eq!(read(http(method, "/EOF"), &output), expected, "{output}");
            }
        }
    }

    #[test]
    fn the_grpc_errors_of_newer_agents_are_read() {
        for (status, expected) in [
            (
                r#"Unavailable desc = connection error: desc = "transport: Error while dialing: dial tcp 10.0.0.1:80: connect: connection refused""#,
                Some(Refused),
            ),
            (
                r#"Unavailable desc = connection error: desc = "error reading server preface: EOF""#,
                Some(HungUp),
            ),
            ("DeadlineExceeded desc = context deadline exceeded", Some(Unreached)),
            ("Unavailable desc = database: connection refused", None),
        ] {
            let output = format!("rpc error: code = {status}");
            assert_eq!(read(json!({"grpc": {}}), &output), expected, "{output}");
        }
        assert_eq!(read(json!({"grpc": {}}), "gRPC 10.0.0.1:80 serving status: NOT_SERVING"), None);
    }

    #[test]
    fn doubt_calls_for_an_opinion_only_if_the_request_can_be_repeated() {
        let body =
            |end| format!("HTTP GET http://10.0.0.1/: 503 Oops Output: {}{end}", "x".repeat(600));
        for output in [body("connection refused"), "unheard of".into(), String::new()] {
            assert_eq!(read(http("GET", "/"), &output), Some(Unreached), "{output}");
            assert_eq!(read(http("POST", "/"), &output), None, "{output}");
        }
        assert_eq!(read(http("GET", "/"), &body("</html>")), None);
    }

    #[test]
    fn a_long_url_hides_neither_an_error_nor_a_status() {
        let path = "/a".repeat(300);
        for (said, expected) in [("connection refused", Some(Refused)), ("503 Oops", None)] {
            let output = format!("HTTP POST http://10.0.0.1{path}: {said}");
            assert_eq!(read(http("POST", &path), &output), expected);
        }
    }

    #[test]
    fn a_script_needs_no_opinion() {
        assert_eq!(read(json!({"script": {"command": ["nc"]}}), "connection refused"), None);
    }
}
