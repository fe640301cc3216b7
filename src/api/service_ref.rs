//! A registration's reference to a Kubernetes Service, and the rules that go with it.

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::{check::NO_CHECK_HAS_TAGS, schema::field_rule, values::Port};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct ServiceRef {
    /// The name of a Service in this namespace. Its selector picks the pods.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,

    /// One of the Service's ports, by name or by number. Its targetPort is the default of spec.port.
    /// Defaults to the Service's only port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<Port>,
}

/// Refuses what cannot go with an address that Kubernetes assigns.
pub(super) fn assigned_address_rules(schema: &mut Schema) {
    let no_sidecar = "!has(self.connect) || !has(self.connect.sidecarService)";
    let assigned = "with addressMode: NodePort or LoadBalancer";
    for (field, holds, message) in [
        ("serviceRef", "has(self.serviceRef)", format!("must be set {assigned}")),
        ("address", "!has(self.address)", format!("cannot be set {assigned}; remove one of them")),
        (
            "advertisedPort",
            "!has(self.advertisedPort)",
            format!("cannot be set {assigned}; choose the port with serviceRef.port"),
        ),
        (
            "mirrorReadiness",
            "self.mirrorReadiness",
            format!("must be true {assigned}, since only a Ready pod gets that traffic"),
        ),
        (
            "connect",
            no_sidecar,
            format!("cannot have a sidecarService {assigned}; use addressMode: Pod or Host"),
        ),
    ] {
        let rule = format!("!(self.addressMode in ['NodePort', 'LoadBalancer']) || {holds}");
        field_rule(&format!(".{field}"), &rule, &message)(schema);
    }
    for (field, is_unused, what) in [
        ("canary", "!has(self.canary)", "remove it"),
        ("enableTagOverride", "!self.enableTagOverride", "remove it"),
        ("checks", NO_CHECK_HAS_TAGS, "remove the check that has tags"),
    ] {
        field_rule(
            &format!(".{field}"),
            &format!("self.addressMode != 'LoadBalancer' || {is_unused}"),
            &format!(
                "with addressMode: LoadBalancer, all pods share one instance and its tags; {what}"
            ),
        )(schema);
    }
}
