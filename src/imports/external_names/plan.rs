//! Compares Consul's names with the Services of one namespace, and says what to do about each.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::ServiceSpec;
use kube::{ResourceExt, api::ObjectMeta};

use crate::{
    consul::Names,
    imports::objects::{SYNC_ANNOTATION, Service},
    model::sync_catalog::ToKubernetes,
};

const LABEL: &str = "consul";

#[derive(Debug)]
pub enum Step {
    Keep,
    /// The Service is missing. It is made if the named service has an instance that is not proconsul's.
    Create(String, Box<Service>),
    Replace(Box<Service>),
    /// Consul lists the service, and it must not have this Service.
    Delete(Arc<Service>),
    /// Consul does not list the named service, which may only be hidden.
    DeleteIfGone(String, Arc<Service>),
    Skip(&'static str),
}

/// Gives a step for each name of a Service that is wanted or is ours.
pub fn plan(
    sync: &ToKubernetes,
    names: &Names,
    services: &[Arc<Service>],
) -> BTreeMap<String, Step> {
    let actual: BTreeMap<_, _> = services.iter().map(|it| (it.name_any(), it)).collect();
    let mut steps = BTreeMap::new();
    for (source, _) in names.tags.iter().filter(|(_, tags)| !tags.contains(&sync.tag)) {
        let mut desired = desired(sync, source);
        let name = desired.name_any();
        let step = match actual.get(&name) {
            _ if !is_valid(&name) => Step::Skip("Kubernetes allows no Service of this name"),
            None => Step::Create(source.clone(), desired.into()),
            Some(actual) if !is_ours(actual) => Step::Skip("another Service has this name"),
            Some(actual) if target(actual) == target(&desired) => Step::Keep,
            Some(actual) => {
                desired.metadata = actual.metadata.clone();
                Step::Replace(desired.into())
            }
        };
        steps.insert(name, step);
    }
    for (name, service) in actual {
        if !steps.contains_key(&name)
            && is_ours(service)
            && let Some((source, _)) = target(service).and_then(|it| it.rsplit_once(".service."))
        {
            let step = if lists(names, source) {
                Step::Delete(service.clone())
            } else {
                Step::DeleteIfGone(source.into(), service.clone())
            };
            steps.insert(name, step);
        }
    }
    steps
}

pub fn lists(names: &Names, source: &str) -> bool {
    names.tags.keys().any(|name| name.eq_ignore_ascii_case(source))
}

/// The Service that consul-k8s makes for a name.
fn desired(sync: &ToKubernetes, source: &str) -> Service {
    Service {
        metadata: ObjectMeta {
            name: Some(format!("{}{source}", sync.prefix).to_lowercase()),
            labels: Some([(LABEL.into(), "true".into())].into()),
            annotations: Some([(SYNC_ANNOTATION.into(), "false".into())].into()),
            ..ObjectMeta::default()
        },
        spec: ServiceSpec {
            type_: Some("ExternalName".into()),
            external_name: Some(format!("{source}.service.{}", sync.domain).to_lowercase()),
            ..ServiceSpec::default()
        },
    }
}

/// Anyone might use the label alone, so a Service must have both of the marks, and no owner.
pub fn is_ours(service: &Service) -> bool {
    service.labels().get(LABEL).is_some_and(|it| it == "true")
        && service.annotations().get(SYNC_ANNOTATION).is_some_and(|it| it == "false")
        && service.owner_references().is_empty()
}

fn target(service: &Service) -> Option<&str> {
    let is_external = service.spec.type_.as_deref() == Some("ExternalName");
    service.spec.external_name.as_deref().filter(|_| is_external)
}

fn is_valid(name: &str) -> bool {
    name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
