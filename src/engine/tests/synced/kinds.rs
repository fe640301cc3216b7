//! Which Services are synced, and what each kind of Service gives.

use serde_json::{Value, json};

use crate::{
    engine::{Change, tests::world::World},
    model::key::Key,
    testing::network::{endpoint, ingress, service, slice},
};

fn balanced(entries: &Value) -> Value {
    json!({"type": "LoadBalancer", "balancer": entries})
}

fn synced(keys: &str, spec: Value) -> Vec<String> {
    World::with_service(keys, spec, &[]).synced()
}

#[test]
fn the_annotation_outranks_the_default_and_the_switch_for_cluster_ips_outranks_both() {
    for (keys, annotation, is_synced) in [
        ("", None, true),
        ("", Some("false"), false),
        ("", Some("0"), false),
        ("default: false", None, false),
        ("default: false", Some("true"), true),
        ("default: false", Some("T"), true),
        ("default: false", Some("yes"), false),
        ("", Some("no"), true),
        ("syncClusterIPServices: false", Some("true"), false),
    ] {
        let annotations: Vec<_> = annotation.map(|it| ("service-sync", it)).into_iter().collect();
        let world = World::with_service(keys, json!({"externalIPs": ["127.0.5.1"]}), &annotations);
        assert_eq!(!world.synced().is_empty(), is_synced, "{keys} {annotation:?}");
    }
    assert_eq!(synced("syncClusterIPServices: false", json!({"type": "NodePort"})).len(), 1);
}

#[test]
fn a_denied_namespace_stays_out_whatever_is_allowed() {
    for (keys, expected) in [
        ("", "bar foo"),
        ("k8sDenyNamespaces: []", "bar foo kube-system"),
        ("k8sAllowNamespaces: [], k8sDenyNamespaces: []", ""),
        ("k8sAllowNamespaces: [foo]", "foo"),
        ("k8sAllowNamespaces: [foo], k8sDenyNamespaces: [foo]", ""),
        ("k8sAllowNamespaces: [foo, bar], k8sDenyNamespaces: [foo]", "bar"),
        ("k8sAllowNamespaces: ['*'], k8sDenyNamespaces: [bar, kube-system]", "foo"),
        ("k8sSourceNamespace: bar, k8sAllowNamespaces: [foo]", "bar"),
        ("k8sSourceNamespace: bar, k8sDenyNamespaces: [bar]", ""),
    ] {
        let mut world = World::syncing(keys);
        for namespace in ["foo", "bar", "kube-system"] {
            let (key, spec) = (format!("{namespace}/web"), json!({"externalIPs": ["127.0.5.1"]}));
            world.api.put_service(service(&key, spec, &[("service-sync", "true")]));
        }
        world.lead();
        let names = world.on_node("k8s-sync").into_iter().map(|it| it.name.replace("web-", ""));
        assert_eq!(names.collect::<Vec<_>>().join(" "), expected, "{keys}");
    }
}

#[test]
fn every_kind_has_the_prefix_and_the_suffix_unless_an_annotation_names_it() {
    let kinds = [
        json!({}),
        json!({"type": "NodePort"}),
        json!({"externalIPs": ["127.0.5.1"]}),
        balanced(&json!([{"ip": "127.0.5.1"}])),
    ];
    for spec in kinds {
        for (keys, annotations, name) in [
            ("", &[][..], "web-shop"),
            ("addK8SNamespaceSuffix: false", &[], "web"),
            ("consulPrefix: eu-", &[], "eu-web-shop"),
            ("consulPrefix: eu-", &[("service-name", " My_Web ")], "My_Web"),
        ] {
            assert_eq!(
                World::with_service(keys, spec.clone(), annotations).only_instance().name,
                name
            );
        }
    }
}

#[test]
fn external_ips_come_before_a_balancers_addresses_and_neither_has_a_check() {
    let entries = json!([{"ip": "127.0.5.2", "hostname": "unused"}, {"hostname": "lb.test"}, {"ip": "127.0.5.2"}, {}]);
    let mut spec = balanced(&entries);
    assert_eq!(synced("", spec.clone()), ["web-shop 127.0.5.2:80", "web-shop lb.test:80"]);
    assert_eq!(
        synced("syncLoadBalancerEndpoints: true", spec.clone()),
        ["web-shop 127.0.1.1:8080 passing"]
    );
    assert_eq!(synced("", balanced(&json!([]))), [""; 0]);
    spec["externalIPs"] = json!(["127.0.5.3", "127.0.5.4"]);
    assert_eq!(synced("", spec), ["web-shop 127.0.5.3:80", "web-shop 127.0.5.4:80"]);
    assert_eq!(synced("", json!({"type": "ExternalName"})), [""; 0]);
}

#[test]
fn a_node_port_is_advertised_once_for_each_endpoint_at_the_address_of_its_node() {
    let on = |address, node: Value, is_ready| {
        let mut endpoint = endpoint(address, is_ready);
        endpoint["nodeName"] = node;
        endpoint
    };
    let endpoints = [
        on("127.0.1.1", json!("node-1"), true),
        on("127.0.1.2", json!("node-1"), false),
        on("127.0.1.3", json!("node-2"), true),
        on("127.0.1.4", json!(null), true),
    ];
    for (keys, expected) in [
        (
            "",
            &["127.0.0.2:30080 passing", "127.0.9.1:30080 critical", "127.0.9.1:30080 passing"][..],
        ),
        (
            "nodePortSyncType: ExternalOnly",
            &["127.0.9.1:30080 critical", "127.0.9.1:30080 passing"],
        ),
        (
            "nodePortSyncType: InternalOnly, nodePortHealth: false",
            &["127.0.0.1:30080", "127.0.0.1:30080", "127.0.0.2:30080"],
        ),
    ] {
        let mut world = World::with_service(keys, json!({"type": "NodePort"}), &[]);
        assert_eq!(world.synced().len(), 1, "only the node with an endpoint");
        world.edit_slice("web.1", &endpoints);
        assert_eq!(
            world.synced(),
            expected.iter().map(|it| format!("web-shop {it}")).collect::<Vec<_>>()
        );
    }
}

#[test]
fn an_endpoint_passes_only_while_it_is_said_to_be_ready_and_carries_what_its_slice_says() {
    let mut world = World::with_service("", json!({}), &[]);
    let described = json!({
        "addresses": ["127.0.1.2"], "conditions": {"ready": false}, "nodeName": "node-2", "zone": "b",
        "targetRef": {"kind": "Pod", "name": "web-2"},
    });
    world.edit_slice(
        "web.2",
        &[described, json!({"addresses": ["fd00::7"]}), endpoint("127.0.1.1", false)],
    );
    assert_eq!(
        world.synced(),
        [
            "web-shop 127.0.1.1:8080 passing",
            "web-shop 127.0.1.2:8080 critical",
            "web-shop fd00::7:8080 critical"
        ]
    );
    let instance =
        world.on_node("k8s-sync").into_iter().find(|it| it.address == "127.0.1.2").unwrap();
    let meta = instance.meta.iter().filter(|(key, _)| !key.starts_with("proconsul-"));
    assert_eq!(
        meta.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>(),
        [
            "external-k8s-node-name=node-2",
            "external-k8s-ns=shop",
            "external-k8s-ref-kind=Pod",
            "external-k8s-ref-name=web-2",
            "external-k8s-topology-zone=b",
            "external-source=kubernetes",
            "port-http=80",
            "port-rpc=85",
        ]
    );
}

#[test]
fn an_endpoint_that_does_not_say_whether_it_is_ready_is_told() {
    let mut world = World::with_service("", json!({}), &[]);
    for (silent, events) in
        [(endpoint("127.0.1.2", false), 0), (json!({"addresses": ["127.0.1.2"]}), 1)]
    {
        world.edit_slice("web.2", &[silent]);
        world.wait(2.0);
        assert_eq!(world.told("MissingValue").len(), events);
    }
}

#[test]
fn a_slice_that_lacks_the_port_is_told_unless_the_service_has_no_ports_either() {
    for (spec, events) in [(json!({}), 1), (json!({"ports": []}), 0)] {
        let mut world = World::with_service("", spec, &[]);
        let mut portless = slice("web.2", &[endpoint("127.0.1.2", true)]);
        portless.ports.clear();
        world.api.put_slice(portless);
        world.wait(2.0);
        assert_eq!(world.synced()[1], "web-shop 127.0.1.2:0 passing");
        assert_eq!(world.told("PortNotFound").len(), events);
    }
}

#[test]
fn an_endpoints_default_port_is_the_first_of_its_slice_and_not_of_the_service() {
    let ports = json!([{"name": "rpc", "port": 85}, {"name": "http", "port": 80}]);
    assert_eq!(synced("", json!({"ports": ports})), ["web-shop 127.0.1.1:8080 passing"]);
}

fn rules(path: &str, backend: &Value) -> Value {
    let paths = json!([{"path": path, "pathType": "Prefix", "backend": backend}]);
    json!({"rules": [{"host": "no-http.test"}, {"host": "shop.test", "http": {"paths": paths}}]})
}

#[test]
fn an_ingress_replaces_the_endpoints_of_the_service_behind_its_root() {
    let to_web = json!({"service": {"name": "web", "port": {"number": 85}}});
    let (plain, mut secured) = (rules("/", &to_web), rules("/", &to_web));
    secured["tls"] = json!([{"hosts": ["shop.test"]}]);
    let (by_host, by_ip) =
        ("ingress: {enabled: true}", "ingress: {enabled: true, loadBalancerIPs: true}");
    let (ip, endpoints) = (json!([{"ip": "127.0.5.1"}]), "127.0.1.1:8080");
    for (keys, spec, status, expected) in [
        (by_host, &plain, &ip, "shop.test:80"),
        (by_host, &secured, &ip, "shop.test:443"),
        (by_ip, &plain, &ip, "127.0.5.1:80"),
        (by_ip, &secured, &ip, "127.0.5.1:443"),
        (by_ip, &plain, &json!([]), endpoints),
        (by_ip, &plain, &json!([{"hostname": "lb.test"}]), endpoints),
        ("", &plain, &ip, endpoints),
        (by_host, &rules("/api", &to_web), &ip, endpoints),
        (
            by_host,
            &rules("/", &json!({"resource": {"kind": "Bucket", "name": "web"}})),
            &ip,
            endpoints,
        ),
    ] {
        let mut world = World::with_service(keys, json!({}), &[]);
        world.edit_ingress(Change::Applied(ingress("edge", spec, status)));
        assert_eq!(world.synced(), [format!("web-shop {expected} passing")], "{keys} {spec}");
    }
}

#[test]
fn an_ingress_is_as_healthy_as_its_healthiest_endpoint_and_ends_with_its_rule() {
    let mut world = World::with_service("ingress: {enabled: true}", json!({}), &[]);
    let edge = ingress("edge", &rules("/", &json!({"service": {"name": "web"}})), &json!([]));
    for ending in [
        Change::Deleted(Key::new("shop", "edge")),
        Change::Applied(ingress("edge", &json!({}), &json!([]))),
    ] {
        world.edit_ingress(Change::Applied(edge.clone()));
        for (second_is_ready, status) in [(true, "passing"), (false, "critical")] {
            world.edit_slice(
                "web.1",
                &[endpoint("127.0.1.1", false), endpoint("127.0.1.2", second_is_ready)],
            );
            assert_eq!(world.synced(), [format!("web-shop shop.test:80 {status}")]);
        }
        world.edit_slice("web.1", &[]);
        assert_eq!(world.synced(), [""; 0]);
        world.api.put_slice(slice("web.1", &[endpoint("127.0.1.1", true)]));
        world.edit_ingress(ending);
        assert_eq!(world.synced(), ["web-shop 127.0.1.1:8080 passing"]);
    }
}
