//! The JSON that Consul answers with. Versions differ in what they omit and what they null.

use std::{collections::BTreeMap, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{
    api::Weights,
    model::{
        health::Status,
        instance::{Endpoint, Kind, Mesh, Proxy, Service, ServiceId, Upstream},
        registry::{ListedCheck, ObservedCheck, Snapshot},
    },
};

/// The values of a JSON object. Each `Row` becomes a `T` as it is read, so that a long list is
/// never in memory in both forms.
pub struct Values<Row, T = Row>(pub Vec<T>, PhantomData<Row>);

impl<'de, Row: Deserialize<'de> + Into<T>, T> Deserialize<'de> for Values<Row, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new(), PhantomData))
    }
}

impl<'de, Row: Deserialize<'de> + Into<T>, T> Visitor<'de> for Values<Row, T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((IgnoredAny, row)) = map.next_entry::<_, Row>()? {
            self.0.push(row.into());
        }
        Ok(self)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AgentService {
    #[serde(rename = "ID")]
    id: String,
    service: String,
    #[serde(default)]
    address: String,
    #[serde(default)]
    port: i64,
    tags: Option<Vec<String>>,
    meta: Option<BTreeMap<String, String>>,
    tagged_addresses: Option<BTreeMap<String, AgentAddress>>,
    weights: Option<AgentWeights>,
    #[serde(default)]
    enable_tag_override: bool,
    kind: Option<String>,
    proxy: Option<AgentProxy>,
    connect: Option<AgentConnect>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct AgentAddress {
    address: String,
    port: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct AgentWeights {
    passing: i64,
    warning: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct AgentConnect {
    native: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct AgentProxy {
    destination_service_name: String,
    #[serde(rename = "DestinationServiceID")]
    destination_service_id: String,
    local_service_address: String,
    local_service_port: i64,
    /// Text, since someone else's may be nested deeper than can be parsed.
    config: Option<Box<RawValue>>,
    upstreams: Option<Vec<AgentUpstream>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct AgentUpstream {
    destination_name: String,
    datacenter: String,
    local_bind_address: String,
    local_bind_port: i64,
}

/// Someone else's service may have any number here, and must not spoil the list.
fn port(number: i64) -> Option<u16> {
    number.try_into().ok().filter(|&port| port > 0)
}

fn weight(number: i64) -> u16 {
    number.try_into().unwrap_or(u16::MAX)
}

impl From<AgentAddress> for Endpoint {
    fn from(listed: AgentAddress) -> Self {
        Self { host: listed.address, port: port(listed.port) }
    }
}

impl From<AgentService> for Service {
    fn from(listed: AgentService) -> Self {
        let mesh = match listed.proxy.filter(|_| listed.kind.as_deref() == Some("connect-proxy")) {
            Some(proxy) => Mesh::Proxy(Box::new(proxy.into())),
            None if listed.connect.is_some_and(|connect| connect.native) => Mesh::Native,
            None => Mesh::Outside,
        };
        Self {
            id: listed.id.as_str().into(),
            name: listed.service,
            address: listed.address,
            port: port(listed.port),
            tags: listed.tags.unwrap_or_default(),
            meta: listed.meta.into_iter().flatten().collect(),
            tagged_addresses: listed
                .tagged_addresses
                .into_iter()
                .flatten()
                .map(|(name, at)| (name, at.into()))
                .collect(),
            weights: listed
                .weights
                .map(|AgentWeights { passing, warning }| Weights {
                    passing: weight(passing),
                    warning: weight(warning),
                })
                .unwrap_or_default(),
            tag_override: listed.enable_tag_override,
            mesh,
        }
    }
}

impl From<AgentProxy> for Proxy {
    fn from(listed: AgentProxy) -> Self {
        let set = |text: String| Some(text).filter(|text| !text.is_empty());
        let upstream = |listed: AgentUpstream| Upstream {
            service: listed.destination_name,
            port: port(listed.local_bind_port).unwrap_or(0),
            address: set(listed.local_bind_address),
            datacenter: set(listed.datacenter),
        };
        Self {
            service_name: listed.destination_service_name,
            service_id: listed.destination_service_id.as_str().into(),
            local: Endpoint {
                host: listed.local_service_address,
                port: port(listed.local_service_port),
            },
            config: (listed.config.and_then(|text| serde_json::from_str(text.get()).ok()))
                .unwrap_or_default(),
            upstreams: listed.upstreams.into_iter().flatten().map(upstream).collect(),
        }
    }
}

/// A node of the catalog.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct NodeRow {
    /// An agent always has one, and we never give one.
    #[serde(rename = "ID", default)]
    pub id: String,
    pub node: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct NodeServices {
    pub node: Option<NodeRow>,
    pub services: Option<Values<AgentService, Service>>,
}

/// A check as both an agent and the catalog list it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct CheckRow {
    #[serde(default)]
    pub node: String,
    #[serde(rename = "CheckID")]
    pub id: String,
    #[serde(rename = "ServiceID", default)]
    pub service_id: String,
    pub status: Status,
    #[serde(default)]
    pub output: String,
    #[serde(rename = "Type", default)]
    pub kind: String,
}

/// The check that the servers keep for each real agent.
pub const AGENT_CHECK: &str = "serfHealth";
pub const NODE_MAINTENANCE: &str = "_node_maintenance";

pub fn snapshot(checks: impl IntoIterator<Item = CheckRow>) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for CheckRow { id, service_id, status, output, kind, .. } in checks {
        let service = ServiceId::from(service_id.as_str());
        if id == NODE_MAINTENANCE {
            snapshot.node_in_maintenance = true;
        } else if id.starts_with("_service_maintenance:") {
            snapshot.services_in_maintenance.insert(service);
        } else if !service_id.is_empty() {
            let kind = match kind.as_str() {
                "" => None,
                "ttl" => Some(Kind::Ttl),
                "http" => Some(Kind::Http),
                "tcp" => Some(Kind::Tcp),
                "grpc" => Some(Kind::Grpc),
                "alias" => Some(Kind::Alias),
                _ => Some(Kind::Other),
            };
            let reading = ObservedCheck::of(kind, status, &output);
            snapshot.checks.push(ListedCheck { service, id, reading });
        }
    }
    snapshot
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AgentSelf {
    pub config: AgentConfig,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AgentConfig {
    pub node_name: String,
    /// Agents of two clusters may well share a name.
    #[serde(rename = "NodeID", default)]
    pub node_id: String,
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::model::registry::StatusSource;

    #[test]
    fn no_value_in_one_service_spoils_the_list() {
        let deep = format!("{}1{}", "[".repeat(500), "]".repeat(500));
        let list = format!(
            r#"{{"a": {{"ID": "a", "Service": "a", "Port": -1, "Weights": {{"Passing": 99999}},
                      "Kind": "connect-proxy", "Proxy": {{"Config": {{"deep": {deep}}}}}}}}}"#
        );
        assert_eq!(
            serde_json::from_str::<Values<AgentService, Service>>(&list).unwrap().0.len(),
            1
        );
    }

    #[test]
    fn a_current_agents_lists_are_read() {
        let listed: AgentService = from_value(json!({
            "ID": "a", "Service": "web", "Tags": null, "Meta": null, "SocketPath": "/run/web",
            "Weights": {"Passing": 1, "Warning": 1}, "Datacenter": "dc1",
            "TaggedAddresses": {"consul-virtual": {"Address": "240.0.0.1", "Port": 0}}, "Locality": null,
        }))
        .unwrap();
        let service = Service::from(listed).comparable();
        assert_eq!((service.port, service.tagged_addresses.len()), (None, 0));

        let rows = [
            ("_service_maintenance:a", "maintenance", "critical", ""),
            ("a:1", "ttl", "critical", "TTL expired (last output before timeout follows): ok"),
            ("a:2", "http", "critical", ""),
            ("a:3", "h2ping", "warning", "slow"),
        ];
        let snapshot = snapshot(rows.map(|(id, kind, status, output)| {
            from_value(json!({
                "CheckID": id, "ServiceID": "a", "Type": kind, "Status": status, "Output": output, "ExposedPort": 0,
            }))
            .unwrap()
        }));
        assert_eq!(snapshot.services_in_maintenance, ["a".into()].into());
        let read: Vec<_> =
            snapshot.checks.iter().map(|c| (c.reading.kind.unwrap(), c.reading.source)).collect();
        assert_eq!(
            read,
            [
                (Kind::Ttl, StatusSource::Expired),
                (Kind::Http, StatusSource::Initial),
                (Kind::Other, StatusSource::Result)
            ]
        );
    }
}
