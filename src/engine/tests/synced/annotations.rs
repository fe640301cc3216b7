//! The annotations, good and bad.

use std::sync::Arc;

use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::{
    engine::tests::world::World,
    model::{instance::Service, settings::Allowance},
    testing::network::{endpoint, service},
};

fn whole() -> [Value; 2] {
    [
        json!({"externalIPs": ["127.0.5.1"]}),
        json!({"type": "LoadBalancer", "balancer": [{"ip": "127.0.5.1"}]}),
    ]
}

fn instance(spec: &Value, annotations: &[(&str, &str)]) -> Service {
    World::with_service("", spec.clone(), annotations).only_instance()
}

#[test]
fn the_port_is_a_literal_number_or_is_found_by_name() {
    let specs = [whole()[1].clone(), json!({"type": "NodePort"}), json!({})];
    for (annotation, ports) in [
        (None, [80, 30080, 8080]),
        (Some("rpc"), [85, 30085, 2000]),
        (Some("4141"), [4141; 3]),
        (Some("0x50"), [80; 3]),
        (Some("010"), [8; 3]),
        (Some("unknown"), [80, 30080, 80]),
    ] {
        let annotations: Vec<_> = annotation.map(|it| ("service-port", it)).into_iter().collect();
        let found = specs.each_ref().map(|spec| instance(spec, &annotations).port.unwrap());
        assert_eq!(found, ports, "{annotation:?}");
    }
}

#[test]
fn an_unnamed_port_is_used_and_a_service_with_no_ports_ignores_the_annotation() {
    let unnamed =
        instance(&json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30001}]}), &[]);
    assert_eq!((unnamed.port, unnamed.meta.get("port-")), (Some(30001), Some("80")));
    let portless = json!({"externalIPs": ["127.0.5.1"], "ports": []});
    assert_eq!(instance(&portless, &[("service-port", "99")]).port, None);
}

#[test]
fn multi_port_lists_every_port_with_the_default_first() {
    let unnamed = json!({"externalIPs": ["127.0.5.1"], "ports": [{"port": 80}]});
    for (spec, annotation, expected) in [
        (json!({}), "", "http:8080 rpc:2000"),
        (json!({}), "rpc", "rpc:2000 http:8080"),
        (json!({}), "unknown", "http:8080 rpc:2000"),
        (json!({"type": "NodePort"}), "99", "default:99 http:30080 rpc:30085"),
        (unnamed, "", "port1:80"),
    ] {
        let annotations = [("service-port", annotation)];
        let annotations = if annotation.is_empty() { &[][..] } else { &annotations };
        let instance = World::with_service("multiPort: true", spec, annotations).only_instance();
        let ports: Vec<_> =
            instance.ports.iter().map(|it| format!("{}:{}", it.name, it.port)).collect();
        assert_eq!((instance.port, &*ports.join(" ")), (None, expected));
    }
}

#[test]
fn tags_follow_the_syncs_own_in_the_order_given() {
    for (text, tags) in [
        ("one, two ,one", &["one", "two", "one"][..]),
        ("a,,b,", &["a", "b"]),
        ("a, ,b", &["a", "", "b"]),
        (r"a\,b,c\,", &["a,b", "c,"]),
        (r"a\b,c\", &[r"a\b", r"c\"]),
    ] {
        let world = World::with_service("k8sTag: eu", json!({}), &[("service-tags", text)]);
        assert_eq!(world.only_instance().tags, [&["eu"], tags].concat(), "{text}");
    }
}

#[test]
fn meta_overrides_the_services_pairs_but_neither_the_endpoints_nor_ours() {
    let keys =
        ["team", "external-source", "port-http", "external-k8s-node-name", "proconsul-owner"];
    let annotations = keys.map(|key| format!("service-meta-{key}"));
    let meta = instance(&json!({}), &annotations.each_ref().map(|key| (&**key, "mine"))).meta;
    assert_eq!(keys.map(|key| meta.get(key).unwrap()), ["mine", "mine", "mine", "node-1", "us"]);
}

#[test]
fn a_weight_above_one_counts_only_for_an_address_of_the_whole_service() {
    let weights = |spec: &Value, text| {
        let weights = instance(spec, &[("service-weight", text)]).weights;
        (weights.passing, weights.warning)
    };
    for spec in whole() {
        assert_eq!(["22", "1000"].map(|text| weights(&spec, text)), [(22, 0), (1000, 0)]);
        assert_eq!(["non-int", "1", "0", "-2"].map(|text| weights(&spec, text)), [(1, 1); 4]);
    }
    assert_eq!(
        [json!({}), json!({"type": "NodePort"})].map(|spec| weights(&spec, "22")),
        [(1, 1); 2]
    );
}

#[test]
fn a_bad_annotation_is_told_with_its_fix_and_endpoints_are_still_followed_under_any_leader() {
    let (long_name, long_value) = ("n".repeat(256), "v".repeat(513));
    let good = [("service-sync", "true"), ("service-name", "cart"), ("service-port", "rpc")];
    for (annotation, value, fix) in [
        ("service-sync", "yes", "write \"true\" or \"false\""),
        ("service-name", " ", "1 to 255 bytes"),
        ("service-name", &long_name, "1 to 255 bytes"),
        ("service-name", "Consul", "other than consul"),
        ("service-port", "rcp", "one of the names [\"http\", \"rpc\"]"),
        ("service-port", "70000", "from 1 to 65535"),
        ("service-tag", "a", "no such annotation"),
        ("service-weight", "heavy", "from 1 to 65535"),
        ("service-weight", "5", "remove it"),
        ("service-meta-a.b", "c", "letters, digits"),
        ("service-meta-consul-x", "c", "reserved"),
        ("service-meta-big", &long_value, "512 bytes"),
    ] {
        let mut world = World::with_service("default: false", json!({}), &good);
        let writes = world.writes.len();
        world.edit_service(service(
            "web",
            json!({}),
            &[&good[..], &[(annotation, value)]].concat(),
        ));
        let [note] = world.told("InvalidAnnotation").try_into().unwrap();
        assert!(note.contains(annotation) && note.contains(fix), "{note}");
        world.lead();
        world.wait(30.0);
        assert_eq!(world.writes.len(), writes, "{annotation}: {:?}", world.writes.last());

        world.edit_slice("web.1", &[endpoint("127.0.1.2", false)]);
        assert_eq!(world.synced(), ["cart 127.0.1.2:2000 critical"], "{annotation}");
    }
}

#[test]
fn a_name_of_the_greatest_length_is_taken_and_meta_past_consuls_limit_is_told() {
    let name = "n".repeat(255);
    let keys: Vec<_> = (0..70).map(|n| format!("service-meta-k{n}")).collect();
    let annotations = keys.iter().map(|key| (&**key, "v")).chain([("service-name", &*name)]);
    let world = World::with_service("", json!({}), &annotations.collect::<Vec<_>>());
    assert_eq!(world.only_instance().name, name);
    assert!(world.only_instance().meta.iter().count() <= 64);
    assert!(world.told("InvalidAnnotation")[0].contains("no room"));
}

#[test]
fn the_allow_list_applies_and_an_edit_to_a_refused_name_leaves_the_old() {
    let mut world = World::syncing("");
    let globs = |glob| vec![WildMatch::new(glob)];
    let allow = vec![Allowance { namespaces: globs("shop"), services: globs("*-shop") }];
    Arc::make_mut(&mut world.settings).clusters.get_mut("default").unwrap().allow = Some(allow);
    for key in ["web", "ops/web"] {
        world.api.put_service(service(key, whole()[0].clone(), &[]));
    }
    world.lead();
    assert_eq!(world.synced(), ["web-shop 127.0.5.1:80"]);

    world.edit_service(service("web", whole()[0].clone(), &[("service-name", "bank")]));
    assert_eq!(world.synced(), ["web-shop 127.0.5.1:80"]);
    assert_eq!(world.told("NameNotAllowed").len(), 2);
}

#[test]
fn a_renamed_port_and_a_mistyped_weight_leave_what_is_registered_under_any_leader() {
    let spec = |port| json!({"externalIPs": ["127.0.5.1"], "ports": [{"name": "a", "port": 1}, {"name": port, "port": 2}]});
    let annotations = |weight| [("service-port", "b"), ("service-weight", weight)];
    let mut world = World::with_service("", spec("b"), &annotations("22"));
    world.edit_service(service("web", spec("renamed"), &annotations("2w")));
    for _ in 0..2 {
        let Service { port, weights, .. } = world.only_instance();
        assert_eq!((port, weights.passing), (Some(2), 22));
        world.lead();
    }
}
