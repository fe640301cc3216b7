//! The key `syncCatalog`, which has the keys and the defaults of consul-k8s's chart.

use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::checked::{Check, Checked};
use crate::{
    api::DEFAULT_CLUSTER,
    model::sync_catalog::{IngressAddress, NodeAddress, SyncCatalog, ToConsul, ToKubernetes},
};

/// Each key may be null, which in that chart means its default.
#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map with keys such as `enabled`"
)]
pub struct Section {
    enabled: Option<bool>,
    cluster: Option<String>,
    to_consul: Option<bool>,
    #[serde(rename = "toK8S")]
    to_k8s: Option<bool>,
    default: Option<bool>,
    k8s_allow_namespaces: Option<Vec<Checked<Namespaces>>>,
    k8s_deny_namespaces: Option<Vec<Checked<Label>>>,
    k8s_source_namespace: Option<Checked<SourceNamespace>>,
    #[serde(rename = "syncClusterIPServices")]
    sync_cluster_ip_services: Option<bool>,
    sync_load_balancer_endpoints: Option<bool>,
    node_port_sync_type: Option<NodeAddress>,
    node_port_health: Option<bool>,
    multi_port: Option<bool>,
    ingress: Option<Ingress>,
    consul_prefix: Option<String>,
    #[serde(rename = "addK8SNamespaceSuffix")]
    add_k8s_namespace_suffix: Option<bool>,
    k8s_tag: Option<String>,
    consul_node_name: Option<Checked<NodeName>>,
    cleanup_node_on_removal: Option<bool>,
    k8s_prefix: Option<String>,
    write_namespace: Option<Checked<Label>>,
    consul_domain: Option<String>,

    #[serde(default, rename = "consulNamespaces", deserialize_with = "enterprise")]
    _consul_namespaces: (),
    #[serde(default, rename = "aclSyncToken", deserialize_with = "token")]
    _acl_sync_token: (),

    // These are about the syncer's own pod and pace, and mean nothing here.
    #[serde(rename = "consulWriteInterval")]
    _consul_write_interval: Option<IgnoredAny>,
    #[serde(rename = "image")]
    _image: Option<IgnoredAny>,
    #[serde(rename = "metrics")]
    _metrics: Option<IgnoredAny>,
    #[serde(rename = "priorityClassName")]
    _priority_class_name: Option<IgnoredAny>,
    #[serde(rename = "nodeSelector")]
    _node_selector: Option<IgnoredAny>,
    #[serde(rename = "affinity")]
    _affinity: Option<IgnoredAny>,
    #[serde(rename = "tolerations")]
    _tolerations: Option<IgnoredAny>,
    #[serde(rename = "serviceAccount")]
    _service_account: Option<IgnoredAny>,
    #[serde(rename = "resources")]
    _resources: Option<IgnoredAny>,
    #[serde(rename = "logLevel")]
    _log_level: Option<IgnoredAny>,
    #[serde(rename = "extraLabels")]
    _extra_labels: Option<IgnoredAny>,
    #[serde(rename = "annotations")]
    _annotations: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with `enabled` and `loadBalancerIPs`")]
struct Ingress {
    enabled: Option<bool>,
    #[serde(rename = "loadBalancerIPs")]
    load_balancer_ips: Option<bool>,
}

impl From<Section> for SyncCatalog {
    fn from(section: Section) -> Self {
        let text = |text: Option<String>| text.filter(|text| !text.is_empty());
        let is_on =
            |direction: Option<bool>| section.enabled == Some(true) && direction != Some(false);
        let cluster = text(section.cluster).unwrap_or(DEFAULT_CLUSTER.into());
        let tag = text(section.k8s_tag).unwrap_or("k8s".into());
        let ingress = section.ingress.unwrap_or_default();
        let allowed =
            section.k8s_allow_namespaces.map(|it| it.into_iter().map(|it| it.0.0).collect());
        let denied =
            section.k8s_deny_namespaces.map(|it| it.into_iter().map(|it| it.0.0).collect());
        let source = section.k8s_source_namespace.and_then(|it| it.0.0);
        let to_consul = ToConsul {
            cluster: cluster.clone(),
            node: section.consul_node_name.map_or("k8s-sync".into(), |name| name.0.0),
            tag: tag.clone(),
            by_default: section.default.unwrap_or(true),
            allowed_namespaces: (source.map(|name| vec![name]))
                .or(allowed)
                .unwrap_or(vec!["*".into()]),
            denied_namespaces: denied.unwrap_or(vec!["kube-system".into(), "kube-public".into()]),
            prefix: section.consul_prefix.unwrap_or_default(),
            adds_namespace_suffix: section.add_k8s_namespace_suffix.unwrap_or(true),
            cluster_ip_services: section.sync_cluster_ip_services.unwrap_or(true),
            load_balancer_endpoints: section.sync_load_balancer_endpoints.unwrap_or(false),
            node_address: section.node_port_sync_type.unwrap_or_default(),
            node_port_health: section.node_port_health.unwrap_or(true),
            multi_port: section.multi_port.unwrap_or(false),
            ingress: (ingress.enabled == Some(true)).then_some(match ingress.load_balancer_ips {
                Some(true) => IngressAddress::LoadBalancerIp,
                _ => IngressAddress::Host,
            }),
        };
        let to_kubernetes = ToKubernetes {
            cluster,
            tag,
            prefix: section.k8s_prefix.unwrap_or_default(),
            namespace: section.write_namespace.map(|name| name.0.0),
            domain: text(section.consul_domain).unwrap_or("consul".into()),
        };
        Self {
            to_consul: is_on(section.to_consul).then_some(to_consul),
            to_kubernetes: is_on(section.to_k8s).then_some(to_kubernetes),
            cleans_up: section.cleanup_node_on_removal.unwrap_or(false),
        }
    }
}

/// The name of a namespace.
struct Label(String);

impl Check for Label {
    fn check(text: &str) -> Result<Self, String> {
        let is_valid = (1..=63).contains(&text.len())
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        is_valid
            .then(|| Self(text.into()))
            .ok_or(format!("{text:?} is not a namespace's name; write each name in full"))
    }
}

/// The name of a namespace, or `*`.
struct Namespaces(String);

impl Check for Namespaces {
    fn check(text: &str) -> Result<Self, String> {
        if text == "*" { Ok(Self(text.into())) } else { Label::check(text).map(|it| Self(it.0)) }
    }
}

/// As [`Namespaces`], but empty text means none.
struct SourceNamespace(Option<String>);

impl Check for SourceNamespace {
    fn check(text: &str) -> Result<Self, String> {
        let name = (!text.is_empty()).then(|| Namespaces::check(text)).transpose()?;
        Ok(Self(name.map(|it| it.0)))
    }
}

struct NodeName(String);

impl Check for NodeName {
    fn check(text: &str) -> Result<Self, String> {
        let is_valid = (1..=63).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if text.to_ascii_lowercase().starts_with("proconsul-") {
            return Err("names that begin with proconsul- are taken; choose another".into());
        }
        is_valid
            .then(|| Self(text.into()))
            .ok_or(format!("{text:?} cannot name a node; use at most 63 letters, digits and -"))
    }
}

fn enterprise<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    refuse(deserializer, |key| {
        format!(
            "consulNamespaces.{key} is for Consul Enterprise's namespaces, which proconsul does \
             not support; if you use none, remove consulNamespaces"
        )
    })
}

fn token<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    refuse(deserializer, |key| {
        format!(
            "aclSyncToken.{key} is not used, since the sync has the token of its cluster; \
             remove aclSyncToken, and give the token by --consul-token-file"
        )
    })
}

/// Takes a map in which nothing is set.
fn refuse<'de, D: Deserializer<'de>>(
    deserializer: D,
    why: fn(&str) -> String,
) -> Result<(), D::Error> {
    type Keys = std::collections::BTreeMap<String, Option<IgnoredAny>>;
    let keys = Option::<Keys>::deserialize(deserializer)?.unwrap_or_default();
    let set = keys.iter().find(|(_, value)| value.is_some());
    set.map_or(Ok(()), |(key, _)| Err(serde::de::Error::custom(why(key))))
}
