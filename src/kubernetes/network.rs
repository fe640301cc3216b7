//! Reads Services, `EndpointSlice`s and Ingresses from the API server's JSON, and keeps only the
//! fields that proconsul uses.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{core::v1 as core, discovery::v1 as discovery, networking::v1 as networking},
    apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};
use serde::Deserialize;

use super::stored::metadata;
use crate::{
    api::{PodSelector, Port},
    model::{
        key::Key,
        network::{
            Backend, EndpointSlice, Ingress, KubeService, Route, ServicePort, ServiceType,
            SliceEndpoint,
        },
    },
};

/// The label that ties a slice to its Service.
pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
const ANNOTATION_PREFIX: &str = "consul.hashicorp.com/";

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = core::Service)]
#[serde(default)]
pub struct ApiService {
    #[serde(deserialize_with = "metadata")]
    metadata: ObjectMeta,
    spec: core::ServiceSpec,
    status: BalancerStatus,
}

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = discovery::EndpointSlice)]
#[serde(default)]
pub struct ApiSlice {
    #[serde(deserialize_with = "metadata")]
    metadata: ObjectMeta,
    ports: Option<Vec<discovery::EndpointPort>>,
    endpoints: Option<Vec<discovery::Endpoint>>,
}

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = networking::Ingress)]
#[serde(default)]
pub struct ApiIngress {
    #[serde(deserialize_with = "metadata")]
    metadata: ObjectMeta,
    spec: networking::IngressSpec,
    status: BalancerStatus,
}

/// The part of a Service's status that an Ingress has too.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BalancerStatus {
    load_balancer: Balancer,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Balancer {
    ingress: Vec<BalancerEntry>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct BalancerEntry {
    ip: Option<String>,
    hostname: Option<String>,
}

fn number(port: i32) -> Option<u16> {
    port.try_into().ok().filter(|&port| port > 0)
}

fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

impl From<ApiService> for KubeService {
    fn from(ApiService { metadata, spec, status }: ApiService) -> Self {
        let annotations = metadata.annotations.iter().flatten();
        let ours =
            annotations.filter_map(|(key, it)| Some((key.strip_prefix(ANNOTATION_PREFIX)?, it)));
        let entries = status.load_balancer.ingress.into_iter();
        let mut balancer_addresses: Vec<_> =
            entries.filter_map(|it| non_empty(it.ip).or(non_empty(it.hostname))).collect();
        balancer_addresses.sort();
        balancer_addresses.dedup();
        let kind = match spec.type_.as_deref() {
            Some("NodePort") => ServiceType::NodePort,
            Some("LoadBalancer") => ServiceType::LoadBalancer,
            Some("ExternalName") => ServiceType::ExternalName,
            _ => ServiceType::ClusterIp,
        };
        // Kubernetes ignores the selector of an ExternalName Service.
        let selects =
            |labels: &BTreeMap<_, _>| !labels.is_empty() && kind != ServiceType::ExternalName;
        Self {
            key: Key::of(&metadata),
            annotations: ours.collect(),
            uid: metadata.uid.unwrap_or_default(),
            kind,
            selector: spec.selector.filter(selects).map(PodSelector::matching),
            ports: spec.ports.into_iter().flatten().filter_map(service_port).collect(),
            external_ips: spec.external_ips.unwrap_or_default(),
            balancer_addresses,
            serves_unready: spec.publish_not_ready_addresses.unwrap_or_default(),
        }
    }
}

fn service_port(spec: core::ServicePort) -> Option<ServicePort> {
    let port = number(spec.port)?;
    let target = match spec.target_port {
        Some(IntOrString::String(name)) => Port::Name(name),
        Some(IntOrString::Int(target)) => Port::Number(number(target).unwrap_or(port)),
        None => Port::Number(port),
    };
    let (name, node_port) = (spec.name.unwrap_or_default(), spec.node_port.and_then(number));
    Some(ServicePort { name, port, target, node_port })
}

impl From<ApiSlice> for EndpointSlice {
    fn from(ApiSlice { metadata, ports, endpoints }: ApiSlice) -> Self {
        let port =
            |it: discovery::EndpointPort| Some((it.name.unwrap_or_default(), number(it.port?)?));
        let endpoint = |it: discovery::Endpoint| {
            let (kind, name) = it.target_ref.map(|to| (to.kind, to.name)).unwrap_or_default();
            SliceEndpoint {
                addresses: it.addresses.into_iter().map(Into::into).collect(),
                is_ready: it.conditions.and_then(|conditions| conditions.ready),
                backend: Backend { kind, name, node: it.node_name, zone: it.zone }.into(),
            }
        };
        Self {
            key: Key::of(&metadata),
            service: metadata
                .labels
                .and_then(|mut all| all.remove(SERVICE_NAME))
                .unwrap_or_default(),
            ports: ports.into_iter().flatten().filter_map(port).collect(),
            endpoints: endpoints.into_iter().flatten().map(endpoint).collect(),
        }
    }
}

impl From<ApiIngress> for Ingress {
    fn from(ApiIngress { metadata, spec, status }: ApiIngress) -> Self {
        let secured: Vec<_> =
            spec.tls.into_iter().flatten().filter_map(|it| it.hosts).flatten().collect();
        let route = |rule: networking::IngressRule| {
            let root = rule.http?.paths.into_iter().rfind(|it| it.path.as_deref() == Some("/"))?;
            let host = non_empty(rule.host);
            let has_tls = host.as_ref().is_some_and(|host| secured.contains(host));
            Some(Route { service: root.backend.service?.name, host, has_tls })
        };
        Self {
            key: Key::of(&metadata),
            routes: spec.rules.into_iter().flatten().filter_map(route).collect(),
            ip: status.load_balancer.ingress.into_iter().next().and_then(|it| non_empty(it.ip)),
        }
    }
}
