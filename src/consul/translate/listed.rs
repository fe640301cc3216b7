//! Turns the services and checks that Consul lists into the model's.

use crate::{
    api::Weights,
    consul::client::endpoints::rows::{
        AgentAddress, AgentProxy, AgentService, AgentUpstream, AgentWeights, CONNECT_PROXY,
        CheckRow, CheckStatus, NODE_MAINTENANCE, SERVICE_MAINTENANCE,
    },
    model::{
        health::Status,
        instance::{Endpoint, Kind, Mesh, NamedPort, Proxy, Service, ServiceId, Upstream},
        registry::{ListedCheck, ObservedCheck, Snapshot},
    },
};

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
        let mesh = match listed.proxy.filter(|_| listed.kind.as_deref() == Some(CONNECT_PROXY)) {
            Some(proxy) => Mesh::Proxy(Box::new(proxy.into())),
            None if listed.connect.is_some_and(|connect| connect.native) => Mesh::Native,
            None => Mesh::Outside,
        };
        Self {
            id: listed.id.as_str().into(),
            name: listed.service,
            address: listed.address,
            // Consul may repeat the default one of several ports here.
            port: port(listed.port).filter(|_| listed.ports.as_ref().is_none_or(Vec::is_empty)),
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
            ports: (listed.ports.into_iter().flatten())
                .map(|it| NamedPort { name: it.name, port: port(it.port).unwrap_or(0) })
                .collect(),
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

impl From<CheckStatus> for Status {
    fn from(listed: CheckStatus) -> Self {
        match listed {
            CheckStatus::Passing => Self::Passing,
            CheckStatus::Warning => Self::Warning,
            CheckStatus::Critical => Self::Critical,
        }
    }
}

/// Sorts a list of checks into the checks of services and the marks of maintenance mode.
pub fn snapshot(checks: impl IntoIterator<Item = CheckRow>) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for CheckRow { id, service_id, status, output, kind, .. } in checks {
        let service = ServiceId::from(service_id.as_str());
        if id == NODE_MAINTENANCE {
            snapshot.node_in_maintenance = true;
        } else if id.starts_with(SERVICE_MAINTENANCE) {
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
            let reading = ObservedCheck::of(kind, status.into(), &output);
            snapshot.checks.push(ListedCheck { service, id, reading });
        }
    }
    snapshot
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::{consul::client::endpoints::values::Values, model::registry::StatusSource};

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
