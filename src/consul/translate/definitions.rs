//! Turns the model's services and checks into the definitions that Consul is sent.

use std::time::Duration;

use crate::{
    api::GoDuration,
    consul::client::endpoints::{
        definitions::{
            CheckDefinition, CheckKind, CheckTls, ConnectDefinition, PortDefinition,
            ProxyDefinition, Schedule, ServiceDefinition, ServiceWeights, TaggedAddress,
            UpstreamDefinition, UpstreamType,
        },
        rows::{CONNECT_PROXY, CheckStatus},
    },
    model::{
        health::Status,
        instance::{
            Check, EXTERNAL_SOURCE, Mesh, Probe, Proxy, Service, ServiceId, TlsOptions, Upstream,
        },
    },
};

pub fn service_definition(service: &Service) -> ServiceDefinition<'_> {
    let Service {
        id,
        name: _,
        address,
        port,
        tags,
        meta,
        tagged_addresses,
        weights,
        tag_override,
        mesh,
        ports,
    } = service;
    let tagged_addresses = tagged_addresses
        .iter()
        .map(|(name, at)| (name.as_str(), TaggedAddress { address: &at.host, port: at.port }));
    let (kind, proxy, connect) = match mesh {
        Mesh::Outside => (None, None, None),
        Mesh::Native => (None, None, Some(ConnectDefinition { native: true })),
        Mesh::Proxy(proxy) => (Some(CONNECT_PROXY), Some(proxy_definition(proxy)), None),
    };
    ServiceDefinition {
        id: id.to_string(),
        address,
        port: *port,
        tags,
        ports: (ports.iter().enumerate())
            .map(|(n, it)| PortDefinition { name: &it.name, port: it.port, default: n == 0 })
            .collect(),
        // A pair of the user's own comes later, and so wins.
        meta: [EXTERNAL_SOURCE].into_iter().chain(meta.iter()).collect(),
        tagged_addresses: tagged_addresses.collect(),
        weights: ServiceWeights { passing: weights.passing, warning: weights.warning },
        enable_tag_override: *tag_override,
        kind,
        proxy,
        connect,
    }
}

fn proxy_definition(proxy: &Proxy) -> ProxyDefinition<'_> {
    let Proxy { service_name, service_id, local, config, upstreams } = proxy;
    ProxyDefinition {
        destination_service_name: service_name,
        destination_service_id: service_id.to_string(),
        local_service_address: &local.host,
        local_service_port: local.port,
        config,
        upstreams: upstreams.iter().map(upstream_definition).collect(),
    }
}

fn upstream_definition(upstream: &Upstream) -> UpstreamDefinition<'_> {
    let Upstream { service, port, address, datacenter } = upstream;
    UpstreamDefinition {
        destination_type: UpstreamType::Service,
        destination_name: service,
        datacenter: datacenter.as_deref(),
        local_bind_address: address.as_deref(),
        local_bind_port: *port,
    }
}

/// Defines one check of the service `id` for an agent. The check starts with `status`.
pub fn check_definition<'a>(
    id: &ServiceId,
    check: &'a Check,
    status: Status,
) -> CheckDefinition<'a> {
    let kind = match &check.probe {
        Probe::PodReady => CheckKind::Ttl { ttl: go_duration(GoDuration::MAX) },
        Probe::Alias { of } => CheckKind::Alias { alias_service: of.to_string() },
        Probe::Script { ttl, .. } => CheckKind::Ttl { ttl: go_duration(*ttl) },
        Probe::Http { url, method, headers, body, tls } => CheckKind::Http {
            // An agent would send a space in the query as it is, which no server can parse.
            url: url.replace(' ', "%20"),
            method,
            header: headers,
            body: body.as_deref(),
            tls: check_tls(tls),
            schedule: schedule(check),
        },
        Probe::Tcp { address } => {
            CheckKind::Tcp { address: address.to_string(), schedule: schedule(check) }
        }
        Probe::Grpc { address, service, use_tls, tls } => CheckKind::Grpc {
            target: service
                .as_ref()
                .map_or(address.to_string(), |service| format!("{address}/{service}")),
            use_tls: *use_tls,
            tls: check_tls(tls),
            schedule: schedule(check),
        },
    };
    CheckDefinition {
        id: id.check(&check.name),
        name: &check.name,
        status: status.into(),
        notes: check.notes.as_deref(),
        kind,
    }
}

fn schedule(check: &Check) -> Schedule {
    let positive = |count: u16| Some(count).filter(|&count| count > 0);
    Schedule {
        interval: go_duration(check.interval),
        timeout: go_duration(check.timeout),
        success_before_passing: positive(check.thresholds.passing),
        failures_before_warning: check.thresholds.warning,
        failures_before_critical: positive(check.thresholds.critical),
    }
}

fn check_tls(tls: &TlsOptions) -> CheckTls<'_> {
    CheckTls { skip_verify: tls.skip_verify, server_name: tls.server_name.as_deref() }
}

fn go_duration(duration: Duration) -> String {
    GoDuration(duration).to_string()
}

impl From<Status> for CheckStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Passing => Self::Passing,
            Status::Warning => Self::Warning,
            Status::Critical => Self::Critical,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::fixtures::{instance, pod};

    #[test]
    fn only_what_is_set_is_sent() {
        let checks = json!([
            {"name": "plain", "http": {}},
            {"name": "full", "failuresBeforeWarning": 1, "failuresBeforeCritical": 2, "interval": "1500ms",
             "grpc": {"service": "shop.Web", "tls": true, "tlsServerName": "web.test"}},
        ]);
        let planned = instance(&pod("web-1"), json!({"checks": checks})).unwrap();
        let sent =
            |n: usize| json!(check_definition(&"id".into(), &planned.checks[n], Status::Critical));
        assert_eq!(
            sent(0),
            json!({"CheckID": "id:plain", "Name": "plain", "Status": "critical", "Interval": "10s", "Timeout": "5s",
                   "HTTP": "http://127.0.1.1:8080/", "Method": "GET"})
        );
        assert_eq!(
            sent(1),
            json!({"CheckID": "id:full", "Name": "full", "Status": "critical", "Interval": "1500ms", "Timeout": "5s",
                   "FailuresBeforeWarning": 1, "FailuresBeforeCritical": 2,
                   "GRPC": "127.0.1.1:8080/shop.Web", "GRPCUseTLS": true, "TLSServerName": "web.test"})
        );
    }
}
