use serde_json::json;

use crate::{
    engine::Planned,
    model::{
        instance::{HASH_META, Probe},
        origin::Origin,
        pod::Pod,
        problem::Reason,
    },
    testing::fixtures::{instance, planned, pod},
};

fn every_kind() -> serde_json::Value {
    json!({"name": "${pod.labels.app}-v2", "tags": ["${node.name}"], "meta": {"mode": "${env.MODE}"}, "checks": [
        {"name": "script", "script": {"command": ["check", "${port.http}"]}},
        {"name": "http", "http": {"path": "/up", "headers": {"X-Pod": ["${pod.name}"]}}},
        {"name": "tcp", "tcp": {"port": 9000}, "failuresBeforeCritical": 2},
        {"name": "grpc", "grpc": {"service": "shop.Web", "tls": true}},
    ]})
}

/// A change to any of these makes an upgrade rewrite, or lose track of, what is in Consul.
#[test]
fn what_is_stored_in_consul_keeps_its_format() {
    let service = instance(&pod("web-1"), every_kind()).unwrap().service;
    assert_eq!(service.id.check("script"), "web_web-1_uid-web-1:script");
    assert_eq!(
        json!(service.meta),
        json!({
            "mode": "live",
            "proconsul-hash": "577ce0ab832e652d",
            "proconsul-namespace": "shop",
            "proconsul-owner": "us",
            "proconsul-pod": "web-1",
            "proconsul-pod-uid": "uid-web-1",
            "proconsul-registration": "web",
        })
    );
    assert_eq!(Origin::from_meta(&service.meta).unwrap().service_id(), service.id);
}

#[test]
fn checks_probe_the_pods_own_address() {
    let pod = Pod { ips: vec!["::1".parse().unwrap()], ..pod("web-1") };
    let planned = instance(&pod, every_kind()).unwrap();
    assert_eq!((&*planned.service.name, &*planned.service.address), ("web-v2", "::1"));
    let probe = |name| &planned.check(name).unwrap().probe;
    assert!(matches!(probe("http"), Probe::Http { url, .. } if url == "http://[::1]:8080/up"));
    assert_eq!(*probe("tcp"), Probe::Tcp { address: "[::1]:9000".parse().unwrap() });
    assert!(matches!(probe("script"), Probe::Script { ttl, command, .. }
        if ttl.as_secs() == 315 && *command == ["check", "8080"]));
}

#[test]
fn the_hash_follows_what_consul_is_told() {
    let hash = |check| {
        let planned = instance(&pod("web-1"), json!({"checks": [check]})).unwrap();
        planned.service.meta.get(HASH_META).unwrap().to_owned()
    };
    let script = |program| json!({"name": "a", "script": {"command": [program]}});
    assert_eq!(hash(script("old")), hash(script("new")));
    let http = |path| json!({"name": "a", "http": {"path": path}});
    assert_ne!(hash(http("/old")), hash(http("/new")));
}

#[test]
fn what_cannot_be_built_names_its_field() {
    let mut pod = pod("web-1");
    pod.annotations.set("long", &"é".repeat(300));
    pod.annotations.set("host", "@elsewhere");
    let check = |kind: &str, body| json!({"checks": [{"name": "a", kind: body}]});
    for (fields, reason, field) in [
        (json!({"name": "${pod.annotations.host}"}), Reason::InvalidValue, "spec.name:"),
        (json!({"name": "${pod.name}."}), Reason::InvalidValue, "spec.name:"),
        (json!({"port": null, "connect": {"native": true}}), Reason::InvalidSpec, "spec.port:"),
        (check("http", json!({"path": "/50%"})), Reason::InvalidValue, "spec.checks[a].http.path:"),
        (
            check("http", json!({"path": "/?a#%z1"})),
            Reason::InvalidValue,
            "spec.checks[a].http.path:",
        ),
        (
            check("http", json!({"headers": {"X": ["a\u{7}"]}})),
            Reason::InvalidValue,
            "spec.checks[a].http.headers.X:",
        ),
        (
            check("http", json!({"headers": {"host": ["a b"]}})),
            Reason::InvalidValue,
            "spec.checks[a].http.headers.host:",
        ),
        (json!({"tags": ["a", "${pod.labels.no}"]}), Reason::MissingValue, "spec.tags[1]:"),
        (json!({"meta": {"k": "${pod.annotations.long}"}}), Reason::InvalidValue, "spec.meta.k:"),
        (json!({"port": "grpc"}), Reason::PortNotFound, "spec.port:"),
        (json!({"container": "db"}), Reason::ContainerNotFound, "spec.container:"),
        (
            check("http", json!({"path": "${pod.annotations.host}"})),
            Reason::InvalidValue,
            "spec.checks[a].http.path:",
        ),
        (
            check("script", json!({"command": ["${env.NO:-}"]})),
            Reason::InvalidValue,
            "spec.checks[a].script.command:",
        ),
        (
            check("script", json!({"command": ["x"], "container": "db"})),
            Reason::ContainerNotFound,
            "spec.checks[a].script.container:",
        ),
        (check("notes", json!("no kind")), Reason::InvalidSpec, "spec.checks[a].script, http"),
    ] {
        let problem = instance(&pod, fields).unwrap_err();
        assert!(problem.reason == reason && problem.message.starts_with(field), "{problem:?}");
    }
}

#[test]
fn check_names_that_differ_only_in_case_are_refused_in_consul() {
    for names in [["db", "DB"], ["db", "Pod-Ready"]] {
        let checks = names.map(|name| json!({"name": name, "tcp": {}}));
        let problem = instance(&pod("web-1"), json!({"checks": checks})).unwrap_err();
        assert!(
            problem.message.starts_with(&format!("spec.checks[{}].name", names[1])),
            "{problem}"
        );
        instance(&pod("web-1"), json!({"provider": "Kubernetes", "checks": checks})).unwrap();
    }
}

#[test]
fn names_and_paths_that_consul_takes_are_taken() {
    for name in ["order_queue", "shop.v1.Cart", "_x", "${pod.ip}"] {
        let check = json!({"name": "a", "http": {"path": "/a%2Fb c?rate=50%"}});
        instance(&pod("web-1"), json!({"name": name, "checks": [check]})).expect(name);
    }
}

#[test]
fn a_spec_that_comes_to_too_much_is_refused_in_a_short_message_that_names_the_field() {
    let mut pod = pod("web-1");
    pod.containers[0].env.set("A", &"x".repeat(100_000));
    let http = |http| json!({"checks": [{"name": "a", "http": http}]});
    let config =
        |config| json!({"connect": {"sidecarService": {"port": 1, "proxy": {"config": config}}}});
    let deep = (0..40).fold(json!(1), |inner, _| json!({"a": inner}));
    instance(&pod, json!({"tags": ["${env.A}", "${env.A}"]})).unwrap();
    for (fields, words) in [
        (
            json!({"tags": ["${env.A}", "${env.A}", "${env.A}"]}),
            "spec.tags[2]: with ${...} filled in",
        ),
        (http(json!({"headers": {"X": ["${env.A}".repeat(400)]}})), "over 256 KiB"),
        (http(json!({"headers": {"X": vec![""; 9000]}})), "over 256 KiB"),
        (config(json!({"a": vec![0; 9000]})), "proxy.config: with"),
        (config(deep), "proxy.config: may be nested"),
        (json!({"name": "${env.A}"}), "must be at most 63"),
        (json!({"address": "${env.A}:1"}), "with no port"),
    ] {
        let message = instance(&pod, fields).unwrap_err().message;
        assert!(message.starts_with("spec.") && message.contains(words), "{message}");
        assert!(message.len() <= 1000);
    }
}

#[test]
fn what_is_advertised_follows_the_mode_the_family_and_the_overrides() {
    let mut pod = pod("web-1");
    pod.ips.push("::1".parse().unwrap());
    for (fields, host_network, expected) in [
        (json!({}), false, Ok(("127.0.1.1", 8080))),
        (json!({"ipFamily": "IPv6"}), false, Ok(("::1", 8080))),
        (json!({"ipFamily": "IPv6", "address": "[${pod.ip}]"}), false, Ok(("::1", 8080))),
        (json!({"addressMode": "Host"}), false, Ok(("127.0.0.1", 30080))),
        (json!({"addressMode": "Host", "port": 81}), true, Ok(("127.0.0.1", 81))),
        (
            json!({"address": "${node.name}.test", "advertisedPort": 443}),
            false,
            Ok(("node-1.test", 443)),
        ),
        (json!({"addressMode": "Host", "port": 81}), false, Err(Reason::PortNotFound)),
        (json!({"addressMode": "Host", "ipFamily": "IPv6"}), false, Err(Reason::AddressNotFound)),
        (json!({"address": "web.test:80"}), false, Err(Reason::InvalidValue)),
    ] {
        let service =
            instance(&Pod { host_network, ..pod.clone() }, fields.clone()).map(|i| i.service);
        let advertised =
            service.as_ref().map(|s| (&*s.address, s.port.unwrap())).map_err(|p| p.reason);
        assert_eq!(advertised, expected, "{fields}");
    }
}

#[test]
fn a_tagged_address_takes_the_advertised_port_unless_it_has_its_own() {
    let tagged = json!({"a": "::2", "b": "[::2]:1", "c": "web.test:2", "d": "${node.ip}"});
    let service = instance(&pod("web-1"), json!({"taggedAddresses": tagged})).unwrap().service;
    let listed: Vec<_> =
        service.tagged_addresses.values().map(|at| (&*at.host, at.port.unwrap())).collect();
    assert_eq!(listed, [("::2", 8080), ("::2", 1), ("web.test", 2), ("127.0.0.1", 8080)]);
}

#[test]
fn a_canarys_fields_each_replace_the_plain_one_only_if_set_and_its_sidecar_inherits_them() {
    let canary = json!({"selector": {"matchLabels": {"app": "web"}}, "tags": []});
    let connect = json!({"sidecarService": {"port": 21000}});
    let fields =
        json!({"tags": ["stable"], "meta": {"k": "v"}, "canary": canary, "connect": connect});
    let Planned { instance, sidecar } = planned(&pod("web-1"), fields).unwrap();
    for service in [instance.service, sidecar.unwrap().service] {
        assert_eq!((service.tags.len(), service.meta.get("k").unwrap()), (0, "v"));
    }

    let canary = json!({"selector": {"matchLabels": {"app": "web"}}, "meta": {"c": "1"}});
    let service =
        planned(&pod("web-1"), json!({"tags": ["stable"], "meta": {"k": "v"}, "canary": canary}))
            .unwrap()
            .instance
            .service;
    assert_eq!(
        (&*service.tags[0], service.meta.get("c").unwrap(), service.meta.get("k")),
        ("stable", "1", None)
    );
}

#[test]
fn a_sidecar_always_has_its_alias_and_dials_the_pod_unless_told_otherwise() {
    let sidecar = |mut fields: serde_json::Value| {
        fields["port"] = 21000.into();
        planned(&pod("web-1"), json!({"connect": {"sidecarService": fields}}))
            .unwrap()
            .sidecar
            .unwrap()
    };
    let names =
        |fields| sidecar(fields).checks.into_iter().map(|check| check.name).collect::<Vec<_>>();
    assert_eq!(names(json!({})), ["sidecar-listening", "sidecar-alias"]);
    assert_eq!(names(json!({"disableDefaultTCPCheck": true})), ["sidecar-alias"]);
    let custom = json!({"checks": [{"name": "own", "tcp": {}}]});
    assert_eq!(names(custom.clone()), ["own", "sidecar-alias"]);
    for fields in [json!({}), custom] {
        assert_eq!(
            sidecar(fields).checks[0].probe,
            Probe::Tcp { address: "127.0.1.1:21000".parse().unwrap() }
        );
    }
    assert_eq!(sidecar(json!({})).service.id, "web_web-1_uid-web-1-sidecar-proxy".into());
}
