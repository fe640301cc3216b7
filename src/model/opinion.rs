//! A second opinion on a probe that got no answer. It is taken through `pods/portforward`, which
//! reaches the pod's localhost without crossing the network.

use super::{instance::Check, key::Key};

#[derive(Clone, Debug)]
pub struct OpinionTask {
    pub pod: Key,
    pub pod_uid: String,
    pub check: Check,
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
    /// It had a connection, so the way to the pod was open.
    Connected,
    /// It got no connection, or its output does not say.
    Unreached,
}

impl NoAnswer {
    /// Reads the end of a failed check's output, whether a Consul agent or the controller ran it. Gives
    /// nothing if the pod answered, or the check is no HTTP, TCP or gRPC probe.
    pub fn of(check: &Check, output: &str) -> Option<Self> {
        use super::instance::Probe;
        let is_probe =
            matches!(check.probe, Probe::Http { .. } | Probe::Tcp { .. } | Probe::Grpc { .. });
        if !is_probe {
            None
        } else if output.ends_with("connection refused") {
            Some(Self::Refused)
        } else {
            output.contains("timed out").then_some(Self::Unreached)
        }
    }
}
