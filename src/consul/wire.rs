//! The JSON that Consul is sent. Old versions refuse a field that they do not know, even a null
//! one, so only what is set is sent.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use crate::{
    api::GoDuration,
    model::{
        health::Status,
        instance::{Check, Mesh, Probe, Proxy, Service, ServiceId, TlsOptions, Upstream},
    },
};

pub fn agent_service(service: &Service, checks: Vec<Value>) -> Value {
    let checks = Some(checks).filter(|checks| !checks.is_empty());
    only_set([definition(service), json!({"Name": service.name, "Checks": checks})])
}

pub fn catalog_service(service: &Service) -> Value {
    only_set([definition(service), json!({"Service": service.name})])
}

fn definition(service: &Service) -> Value {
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
    } = service;
    let tagged = tagged_addresses
        .iter()
        .map(|(name, at)| (name, only_set([json!({"Address": at.host, "Port": at.port})])));
    let tagged = Some(tagged.collect::<BTreeMap<_, _>>()).filter(|tagged| !tagged.is_empty());
    let plain = json!({
        "ID": id, "Address": address, "Port": port, "Tags": tags, "Meta": meta,
        "TaggedAddresses": tagged, "EnableTagOverride": tag_override,
        "Weights": {"Passing": weights.passing, "Warning": weights.warning},
    });
    let mesh = match mesh {
        Mesh::Outside => Value::Null,
        Mesh::Native => json!({"Connect": {"Native": true}}),
        Mesh::Proxy(settings) => json!({"Kind": "connect-proxy", "Proxy": proxy(settings)}),
    };
    only_set([plain, mesh])
}

fn proxy(Proxy { service_name, service_id, local, config, upstreams }: &Proxy) -> Value {
    let upstream = |Upstream { service, port, address, datacenter }: &Upstream| {
        only_set([json!({
            "DestinationType": "service", "DestinationName": service, "Datacenter": datacenter,
            "LocalBindPort": port, "LocalBindAddress": address,
        })])
    };
    only_set([json!({
        "DestinationServiceName": service_name, "DestinationServiceID": service_id,
        "LocalServiceAddress": local.host, "LocalServicePort": local.port,
        "Config": config, "Upstreams": upstreams.iter().map(upstream).collect::<Vec<_>>(),
    })])
}

pub fn check(id: &ServiceId, check: &Check, status: Status) -> Value {
    let go = |duration: Duration| GoDuration(duration).to_string();
    let positive = |count: u16| Some(count).filter(|&count| count > 0);
    let common = json!({"CheckID": id.check(&check.name), "Name": check.name, "Status": status, "Notes": check.notes});
    let schedule = json!({
        "Interval": go(check.interval),
        "Timeout": go(check.timeout),
        "SuccessBeforePassing": positive(check.thresholds.passing),
        "FailuresBeforeWarning": check.thresholds.warning,
        "FailuresBeforeCritical": positive(check.thresholds.critical),
    });
    let tls_of = |tls: &TlsOptions| json!({"TLSSkipVerify": tls.skip_verify, "TLSServerName": tls.server_name});
    match &check.probe {
        Probe::PodReady => only_set([common, json!({"TTL": go(GoDuration::MAX)})]),
        Probe::Alias { of } => only_set([common, json!({"AliasService": of})]),
        Probe::Script { ttl, .. } => only_set([common, json!({"TTL": go(*ttl)})]),
        Probe::Http { url, method, headers, body, tls } => {
            let headers = Some(headers).filter(|headers| !headers.is_empty());
            // An agent would send a space in the query as it is, which no server can parse.
            let url = url.replace(' ', "%20");
            only_set([
                common,
                schedule,
                tls_of(tls),
                json!({"HTTP": url, "Method": method, "Header": headers, "Body": body}),
            ])
        }
        Probe::Tcp { address } => only_set([common, schedule, json!({"TCP": address})]),
        Probe::Grpc { address, service, use_tls, tls } => {
            let target = service
                .as_ref()
                .map_or(address.to_string(), |service| format!("{address}/{service}"));
            only_set([
                common,
                schedule,
                tls_of(tls),
                json!({"GRPC": target, "GRPCUseTLS": use_tls}),
            ])
        }
    }
}

/// Joins objects, and leaves out what is null or false.
fn only_set<const N: usize>(parts: [Value; N]) -> Value {
    let objects = parts
        .into_iter()
        .filter_map(|part| if let Value::Object(fields) = part { Some(fields) } else { None });
    objects
        .flatten()
        .filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)))
        .collect()
}

#[cfg(test)]
mod tests {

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
        let sent = |n: usize| check(&"id".into(), &planned.checks[n], Status::Critical);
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
