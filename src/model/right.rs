//! The rights on pods that an installation may lack, and which resource needs which.

use super::problem::{Problem, Reason};
use crate::api::{
    Action, Check, CheckRestartSpec, CheckTarget, Provider, SIDECAR_LISTENING,
    ServiceRegistrationSpec,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Right {
    Exec,
    SetGate,
    Delete,
    Evict,
    Patch,
    PortForward,
}

impl Right {
    /// The verb and the resource. A stream is opened as a WebSocket, which is a get.
    pub fn access(self) -> (&'static str, &'static str) {
        match self {
            Self::Exec => ("get", "pods/exec"),
            Self::SetGate => ("patch", "pods/status"),
            Self::Delete => ("delete", "pods"),
            Self::Evict => ("create", "pods/eviction"),
            Self::Patch => ("patch", "pods"),
            Self::PortForward => ("get", "pods/portforward"),
        }
    }

    /// The chart's value that grants it.
    pub fn chart_value(self) -> &'static str {
        match self {
            Self::Exec => "rbac.scripts",
            Self::SetGate => "rbac.gates",
            Self::Delete | Self::Evict | Self::PortForward => "rbac.restarts",
            Self::Patch => "rbac.inPlace",
        }
    }

    pub fn reason(self) -> Reason {
        match self {
            Self::Exec => Reason::ExecForbidden,
            Self::SetGate => Reason::GateForbidden,
            Self::Delete => Reason::DeleteForbidden,
            Self::Evict => Reason::EvictForbidden,
            Self::Patch => Reason::PatchForbidden,
            Self::PortForward => Reason::PortForwardForbidden,
        }
    }

    /// Says what cannot be done without it, and what grants it.
    pub fn missing_in(self, namespace: &str) -> Problem {
        let (loss, grant) = match self {
            Self::Exec => ("no script check can run", "get and create on pods/exec"),
            Self::SetGate => ("no readiness gate can open or shut", "patch on pods/status"),
            Self::Delete => ("no pod can be deleted", "delete on pods"),
            Self::Evict => ("no pod can be evicted", "create on pods/eviction"),
            Self::Patch => ("no container can be restarted in place", "patch on pods"),
            Self::PortForward => {
                ("no pod can give a second opinion", "get and create on pods/portforward")
            }
        };
        self.reason().because(format!(
            "{loss}; grant the controller {grant} in the namespace {namespace}, as the chart's {} does",
            self.chart_value()
        ))
    }

    /// What a registration needs, given whether any of its pods lists the readiness gate.
    pub fn of_registration(spec: &ServiceRegistrationSpec, has_gates: bool) -> Vec<Self> {
        let runs_scripts = all_checks(spec).any(|check| check.script.is_some());
        let sets_gates = has_gates || spec.provider == Provider::Kubernetes;
        those([(Self::Exec, runs_scripts), (Self::SetGate, sets_gates)])
    }

    /// What a policy needs, given the spec of its registration.
    pub fn of_policy(spec: &CheckRestartSpec, of: Option<&ServiceRegistrationSpec>) -> Vec<Self> {
        if !spec.may_restart() {
            return Vec::new();
        }
        let asks_again = spec.second_opinion && of.is_some_and(|of| watches_a_probe(spec, of));
        those([
            (Self::Delete, spec.action == Action::Delete),
            (Self::Evict, spec.action == Action::Evict),
            (Self::Patch, spec.in_place.attempts > 0),
            (Self::PortForward, asks_again),
        ])
    }
}

fn those<const N: usize>(rights: [(Right, bool); N]) -> Vec<Right> {
    rights.into_iter().filter_map(|(right, is_needed)| is_needed.then_some(right)).collect()
}

fn all_checks(spec: &ServiceRegistrationSpec) -> impl Iterator<Item = &Check> {
    spec.checks.iter().chain(spec.sidecar().into_iter().flat_map(|sidecar| &sidecar.checks))
}

fn watches_a_probe(policy: &CheckRestartSpec, registration: &ServiceRegistrationSpec) -> bool {
    let probes_the_pod = |check: &Check| check.script.is_none() && check.target == CheckTarget::Pod;
    if policy.checks.is_empty() {
        return registration.checks.iter().any(probes_the_pod);
    }
    policy.checks.iter().any(|name| name == SIDECAR_LISTENING)
        || all_checks(registration).any(|it| policy.checks.contains(&it.name) && probes_the_pod(it))
}
