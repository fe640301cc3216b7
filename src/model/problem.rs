//! Why something is not as specified, in the words that status shows.

use std::fmt;

use super::text::abridge;

/// One word for a kind of problem. Its name is what conditions, problems and Events show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    // The gravest come first, which is the order of `status.problems`.
    NamespaceNotWatched,
    InvalidSpec,
    InvalidStatus,
    MissingValue,
    InvalidValue,
    ServiceNotFound,
    ServicesForbidden,
    InvalidAnnotation,
    PortNotFound,
    ContainerNotFound,
    AddressNotFound,
    NodeNotFound,
    ClusterNotFound,
    ConsulDisabled,
    NameNotAllowed,
    TargetNotAllowed,
    FinalizerMissing,
    PodsForbidden,
    ConsulCredentialsInvalid,
    ConsulLoadBalanced,
    ConsulTlsFailed,
    ConsulLoginFailed,
    ConsulForbidden,
    ConsulUnreachable,
    ConsulRateLimited,
    ConsulUnsupported,
    ConsulRejected,
    ConsulError,
    OwnedByAnother,
    NodeTaken,
    CatalogOutOfSync,
    Registering,
    Deregistering,
    SelectorMismatch,
    FormerRegistry,
    GateForbidden,
    GateNotWritten,
    GateMissing,
    TrafficNotGated,
    UnmarkedInstances,
    InstanceShared,
    ExecForbidden,
    ExecFailed,
    ProbeFailed,
    CheckFailing,
    CheckSilent,
    Maintenance,
    AgentUnidentified,
    CatalogHidden,
    NameNotInDns,

    // An import is not ready, or leaves an instance out.
    ConsulStale,
    ServiceTaken,
    WriteFailed,
    AddressUnusable,
    OwnInstance,

    // A policy is not ready.
    RegistrationNotFound,
    CheckNotFound,
    Conflict,

    // A policy lacks a right.
    DeleteForbidden,
    EvictForbidden,
    PatchForbidden,
    PortForwardForbidden,

    // A due pod waits.
    RestartRefused,
    ProbeBlocked,
    BudgetExhausted,
    TooManyUnhealthy,
    BackingOff,
    RateLimited,
    MaxConcurrent,
    Paused,
    NodeNotReady,
    ConsulUnreadable,
    Unconfirmed,
    UnmanagedPod,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Reason {
    /// A message may quote what a user or a server sent, so it is cut to fit an Event.
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem { reason: self, message: abridge(message.into(), 1000) }
    }
}

impl Problem {
    /// Names the field or the thing that the problem is about.
    pub fn at(self, place: impl fmt::Display) -> Self {
        self.reason.because(format!("{place}: {}", self.message))
    }
}

#[cfg(test)]
mod tests {
    /// The names in this file's enum, and the words of the conditions that are no problem.
    #[test]
    fn every_reason_is_in_the_troubleshooting_page() {
        let page = std::fs::read_to_string("docs/troubleshooting.md").unwrap();
        let body = include_str!("problem.rs").split(['{', '}']).nth(1).unwrap();
        let problems: Vec<_> =
            body.lines().filter_map(|line| line.trim().strip_suffix(',')).collect();
        assert!(problems.contains(&"InvalidSpec") && problems.contains(&"UnmanagedPod"));
        let conditions = [
            include_str!("../engine/report/gate_rules.rs"),
            include_str!("../engine/report/registrations.rs"),
            include_str!("../engine/report/status.rs"),
            include_str!("../engine/report/policies.rs"),
        ];
        let is_reason = |word: &&str| {
            word.starts_with(char::is_uppercase) && word.chars().all(char::is_alphabetic)
        };
        let events = ["InstancesLeft", "ServiceNameShared"];
        let quoted = conditions.iter().flat_map(|source| source.split('"')).filter(is_reason);
        for reason in quoted.chain(problems).filter(|reason| !events.contains(reason)) {
            assert!(page.contains(&format!("`{reason}`")), "{reason} is not explained");
        }
    }
}
