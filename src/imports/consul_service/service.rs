//! The Service of a `ConsulService`, and the marks that make an object its own.

use k8s_openapi::{
    api::core::v1::{ServicePort, ServiceSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde_json::{Value, json};

use crate::imports::objects::{Import, SYNC_ANNOTATION, Service};

/// Holds the name of the `ConsulService`. Only objects with this label are watched.
pub const LABEL: &str = "proconsul.dev/consul-service";
/// If the Service is ever given a selector, Kubernetes makes an Endpoints object with the Service's
/// labels, and leaves it behind. This label keeps it from being mirrored into slices.
const SKIP_MIRROR: &str = "endpointslice.kubernetes.io/skip-mirror";
const NO_CLUSTER_IP: &str = "None";

/// Kubernetes deletes an object with this metadata when the import is deleted.
pub fn owned_by(import: &Import, name: String) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        namespace: import.namespace(),
        labels: Some([(LABEL.into(), import.name_any())].into()),
        owner_references: import.controller_owner_ref(&()).map(|mut owner| {
            // Setting this needs a right on the owner's finalizers in some clusters.
            owner.block_owner_deletion = None;
            vec![owner]
        }),
        ..ObjectMeta::default()
    }
}

/// A label can be copied, so only the owner's UID counts.
pub fn is_owned_by(import: &Import, object: &impl Resource) -> bool {
    object.owner_references().iter().any(|owner| Some(&owner.uid) == import.metadata.uid.as_ref())
}

/// The name that ties the Service's port to the ports of its slices.
pub fn port_name(import: &Import) -> String {
    import.spec.protocol.to_string().to_lowercase()
}

pub fn desired(import: &Import) -> Service {
    let port = ServicePort {
        name: Some(port_name(import)),
        port: import.spec.port.into(),
        protocol: Some(import.spec.protocol.to_string()),
        target_port: Some(IntOrString::Int(import.spec.port.into())),
        ..ServicePort::default()
    };
    let mut metadata = owned_by(import, import.name_any());
    metadata.labels.get_or_insert_default().insert(SKIP_MIRROR.into(), "true".into());
    metadata.annotations = Some([(SYNC_ANNOTATION.into(), "false".into())].into());
    Service {
        metadata,
        spec: ServiceSpec {
            type_: Some("ClusterIP".into()),
            cluster_ip: import.spec.headless.then(|| NO_CLUSTER_IP.into()),
            ip_family_policy: Some("PreferDualStack".into()),
            ports: Some(vec![port]),
            ..ServiceSpec::default()
        },
    }
}

pub fn is_headless(service: &Service) -> bool {
    service.spec.cluster_ip.as_deref() == Some(NO_CLUSTER_IP)
}

/// The IP families that the Service can lead to.
pub fn families(service: &Service) -> Vec<String> {
    let own = service.spec.ip_families.clone().filter(|_| !is_headless(service));
    own.unwrap_or_else(|| vec!["IPv4".into(), "IPv6".into()])
}

/// The merge patch that puts back what differs, if anything does. Other fields are left to the user.
pub fn repair(import: &Import, actual: &Service) -> Option<Value> {
    let desired = desired(import);
    let is_right = actual.spec.ports == desired.spec.ports
        && actual.spec.type_ == desired.spec.type_
        && actual.spec.selector.is_none()
        && desired.labels().iter().all(|(key, value)| actual.labels().get(key) == Some(value))
        && actual.annotations().get(SYNC_ANNOTATION) == desired.annotations().get(SYNC_ANNOTATION);
    (!is_right).then(|| {
        json!({
            "metadata": {
                "resourceVersion": actual.metadata.resource_version,
                "labels": desired.metadata.labels,
                "annotations": desired.metadata.annotations,
            },
            "spec": {
                "type": desired.spec.type_, "ports": desired.spec.ports,
                "selector": null, "externalName": null,
            },
        })
    })
}
