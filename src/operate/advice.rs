//! What to do about each reason whose message does not already say so.

use serde::Serialize;

use crate::model::account::Cause;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Advised {
    #[serde(flatten)]
    pub cause: Cause,
    pub fix: Option<String>,
}

impl From<Cause> for Advised {
    fn from(cause: Cause) -> Self {
        Self { fix: fix_for(&cause.reason).map(String::from), cause }
    }
}

impl Advised {
    pub fn new(reason: &str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: Cause::new(reason, message), fix: Some(fix.into()) }
    }
}

const FIXES: &[(&str, &str)] = &[
    ("InvalidSpec", "correct the field that is named"),
    ("InvalidValue", "correct the field that is named, or the label that it uses"),
    (
        "MissingValue",
        "give the pod that value, or write a default, as in ${pod.labels.track:-stable}",
    ),
    ("ServiceNotFound", "correct spec.serviceRef.name, or create that Service"),
    ("PortNotFound", "use the name or the number of a port that the pod has"),
    ("ContainerNotFound", "name one of the pod's containers"),
    ("ClusterNotFound", "name one of those clusters, or add this one to the chart's clusters"),
    ("NameNotAllowed", "rename the service, or extend the allow list in the chart's values"),
    ("FinalizerMissing", "let the controller patch serviceregistrations"),
    (
        "PodsForbidden",
        "if the namespace exists, run helm upgrade, which restores the controller's RoleBindings",
    ),
    ("ConsulCredentialsInvalid", "mend the Secret in consul.tokenSecret or consul.tlsSecret"),
    ("ConsulLoadBalanced", "put ${node.ip} in consul.address, or set consul.mode=catalog"),
    (
        "ConsulTlsFailed",
        "check the scheme of consul.address, consul.tlsSecret and consul.tlsServerName",
    ),
    ("ConsulLoginFailed", "check the auth method and its binding rules in Consul"),
    (
        "ConsulForbidden",
        "give the controller a token with the ACL policy in docs/security.md, in consul.tokenSecret",
    ),
    (
        "ConsulUnreachable",
        "start Consul at that address, or correct consul.address; with no agents on the nodes, set consul.mode=catalog",
    ),
    ("ConsulRateLimited", "raise the servers' request_limits, or lengthen --poll-interval"),
    ("ConsulUnsupported", "upgrade Consul, or remove that field"),
    ("ConsulError", "check that Consul has a leader, and that consul.address leads to Consul"),
    (
        "CatalogOutOfSync",
        "read the agent's log; it needs a way to the servers' port 8300, and a valid token",
    ),
    (
        "GateNotWritten",
        "add the namespace to the chart's rbac.gates, which grants patch on pods/status",
    ),
    ("ExecForbidden", "add the namespace to the chart's rbac.scripts, which grants pods/exec"),
    ("ExecFailed", "see whether kubectl exec works on this pod"),
    ("CheckFailing", "mend the pod or the check; proconsul test runs the checks now"),
    ("Maintenance", "end it with consul maint -disable"),
    ("AgentUnidentified", "give the token agent:read"),
    ("CatalogHidden", "give the token node:read"),
    ("RegistrationNotFound", "correct the policy's spec.serviceRegistration"),
    ("CheckNotFound", "correct the policy's spec.checks"),
    ("RestartRefused", "grant the right that is named, or lift what else refuses"),
    ("BudgetExhausted", "wait for that time, or raise the policy's budget.attempts"),
    ("TooManyUnhealthy", "look for what the pods share, or raise the policy's maxUnhealthy"),
    ("BackingOff", "look for what restarts do not cure, or set the policy's backoff.max to 0s"),
    ("RateLimited", "wait, or raise the chart's maxRestartsPerMinute"),
    ("MaxConcurrent", "wait, or raise the policy's maxConcurrent"),
    (
        "Paused",
        "end it with proconsul resume pod NAME, policy NAME or installation; if every new pod is paused, remove the annotation from the template",
    ),
    ("NodeNotReady", "mend the node; Kubernetes evicts the pods of one that stays so"),
    ("ConsulUnreadable", "mend Consul, since no pod is restarted on old information"),
];

fn fix_for(reason: &str) -> Option<&'static str> {
    FIXES.iter().find(|(known, _)| *known == reason).map(|(_, fix)| *fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_fix_is_for_a_reason_that_exists() {
        let reasons = include_str!("../model/problem.rs");
        for (reason, _) in FIXES {
            assert!(reasons.contains(&format!("    {reason},\n")), "{reason}");
        }
    }
}
