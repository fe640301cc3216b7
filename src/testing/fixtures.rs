//! Small objects for tests: the pods, the registration and the policies of the app `shop/web`.

use std::{sync::Arc, time::Duration};

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json, value::to_raw_value};

use crate::{
    api::FINALIZER,
    engine::{Inputs, Planned, plan},
    model::{
        health::Status,
        instance::Instance,
        key::Key,
        origin::Origin,
        pairs::Pairs,
        pod::{Container, ContainerPort, ManagedBy, Node, Pod, PodPhase, Run},
        problem::Problem,
        registry_key::{RegistryKey, RegistryTemplate},
        resource::{Document, Policy, Registration},
        settings::{Destination, Settings},
        sync_catalog::SyncCatalog,
        time::Timestamp,
    },
};

pub const OWNER: &str = "us";

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn at(seconds: f64) -> Timestamp {
    Timestamp::default() + Duration::from_secs_f64(seconds + 1e-6)
}

pub fn status(letter: char) -> Status {
    match letter {
        'P' => Status::Passing,
        'W' => Status::Warning,
        'C' => Status::Critical,
        _ => panic!("{letter} is no status"),
    }
}

pub fn node(name: &str) -> Node {
    let labels = [("zone".into(), "a".into())].into();
    let ip = "127.0.0.1".parse().unwrap();
    Node {
        name: name.into(),
        ips: vec![ip],
        internal_ip: Some(ip),
        external_ip: None,
        labels,
        ready: true,
    }
}

pub fn pod(name: &str) -> Pod {
    Pod {
        key: Key::new("shop", name),
        uid: format!("uid-{name}").into(),
        labels: Pairs::from_iter([("app", "web")]),
        annotations: Pairs::default(),
        service_account: "default".into(),
        node: "node-1".into(),
        ips: vec!["127.0.1.1".parse().unwrap()],
        host_network: false,
        gate: None,
        phase: PodPhase::Alive,
        seconds_to_stop: 30,
        ready: true,
        managed_by: ManagedBy::Controller,
        workload: None,
        containers: vec![Container {
            name: "app".into(),
            ports: [ContainerPort {
                name: Some("http".into()),
                number: 8080,
                on_host: Some(30080),
            }]
            .into(),
            env: Pairs::from_iter([("MODE", "live")]),
            image: "web:1".into(),
            restart_count: 0,
            run: Some(Run { restarts: 0, since: at(0.0) }),
            started: true,
            ready: true,
            readiness_port: None,
        }],
    }
}

pub fn registration(fields: Value) -> Registration {
    object("web", json!({"selector": {"matchLabels": {"app": "web"}}, "port": "http"}), fields)
        .into()
}

pub fn policy(name: &str, fields: Value) -> Policy {
    object(
        name,
        json!({"serviceRegistration": "web", "limit": 3, "grace": "0s", "secondOpinion": true}),
        fields,
    )
    .into()
}

fn object(name: &str, mut spec: Value, fields: Value) -> Document {
    let Value::Object(fields) = fields else { panic!("{fields} is no object") };
    spec.as_object_mut().unwrap().extend(fields);
    spec.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    let metadata = json!({
        "namespace": "shop", "name": name, "uid": format!("uid-{name}"),
        "generation": 1, "resourceVersion": "1", "finalizers": [FINALIZER],
    });
    let metadata = serde_json::from_value(metadata).unwrap();
    Document { metadata, spec: to_raw_value(&spec).ok(), status: None }
}

pub fn origin(pod: &Pod) -> Origin {
    Origin::of(&Key::new("shop", "web"), pod)
}

pub fn planned(pod: &Pod, fields: Value) -> Result<Planned, Problem> {
    let (origin, spec) = (&origin(pod), &registration(fields).spec?);
    plan(&Inputs {
        owner: OWNER,
        origin,
        spec,
        pod,
        node: &node("node-1"),
        service: None,
        may_probe: &[],
    })
}

pub fn instance(pod: &Pod, fields: Value) -> Result<Instance, Problem> {
    planned(pod, fields).map(|planned| planned.instance)
}

/// Settings for clusters at these addresses, and the address for `node-1` in the first. A cluster
/// named `catalog` is in that mode.
pub fn settings(clusters: &[(&str, &str)]) -> (Arc<Settings>, RegistryKey) {
    let cluster = |(name, url): &(&str, &str)| {
        let address = RegistryTemplate::new(name, url, false).unwrap();
        let address = if *name == "catalog" { address.catalog().unwrap() } else { address };
        Destination { address, allow: None }
    };
    let first = cluster(&clusters[0]).address.of(&node("node-1")).unwrap();
    let clusters = clusters.iter().map(|named| (named.0.into(), cluster(named))).collect();
    let (poll_interval, resync_interval) = (Duration::from_secs(1), Duration::from_secs(10));
    (
        Arc::new(Settings {
            owner: OWNER.into(),
            namespaces: Vec::new(),
            clusters,
            switched_off: ["off".into()].into(),
            poll_interval,
            resync_interval,
            max_restarts_per_minute: 60,
            metrics_by_service: 0,
            sync_catalog: SyncCatalog::default(),
            importable: None,
            advertised_checks: Vec::new(),
        }),
        first,
    )
}
