//! `gates`: until the readiness gates of 1,500 new pods are all open, against the real API server.
//!
//! The pods run, and lack only their gate. The time runs from the start of the process, so it takes in
//! listing them, winning the Lease and adding finalizers. Their registrations have `pod-ready` alone,
//! since a gate would wait for any other check's interval. The baseline sends the same PATCH to each pod,
//! as many at a time as the controller does. One watch tells the end of each.

use std::{net::Ipv4Addr, pin::pin, thread, time::Instant};

use futures::{AsyncBufReadExt, StreamExt, stream};
use http::{Method, Request};
use serde_json::{Value, json};

use crate::{
    report::{Row, progress},
    rig::{
        agents::{self, Agents},
        controller::Controller,
        fleet::{self, Fleet},
        machine, manifests,
    },
    support::{Namespace, api, merged, runtime::block_on, text},
};

const GATE: &str = "proconsul.dev/healthy";
const IN_FLIGHT: usize = 24;
const PODS_PER_APP: usize = 50;

/// It takes the fleet only for its nodes.
pub fn measure(_fleet: &Fleet, kubeconfig: &str, count: usize) -> [Row; 2] {
    progress(format!("Gates: creating {count} pods"));
    let ns = fleet::lasting_namespace("gates");
    let pods = create(&ns, count);
    let shut = || patch_all(&pods, &json!({"type": GATE, "$patch": "delete"}));
    let open = json!({"type": GATE, "status": "True", "reason": "Healthy", "message": "its checks were acceptable"});
    let bare = time_to_open(&ns, count, || patch_all(&pods, &open));

    [("Kubernetes", "with provider: Kubernetes"), ("Consul", "on ten real agents")].map(|(provider, how)| {
        progress(format!("Gates: {how}"));
        shut();
        let _agents = (provider == "Consul").then(Agents::start);
        for app in (0..count.div_ceil(PODS_PER_APP)).map(app_name) {
            let mut registration = manifests::registration(&app);
            registration["spec"] = json!({"selector": {"matchLabels": {"app": app}}, "port": "http", "provider": provider});
            if provider == "Kubernetes" {
                ns.create(&registration);
            } else {
                ns.object("ServiceRegistration", &app).edit(&registration["spec"]);
            }
        }
        let took = time_to_open(&ns, count, || Controller::start(kubeconfig, &fleet::flags_for(&ns.name)));
        Row {
            what: format!("Until the gates of {count} new pods are open, {how}"),
            figure: format!("{took:.1} s ({:.2} times)", took / bare),
            baseline: Some(format!("{bare:.1} s for bare PATCHes, {IN_FLIGHT} at a time")),
            target: "at most 1.5 times".into(),
            met: took <= 1.5 * bare,
        }
    })
}

fn app_name(app: usize) -> String {
    format!("gated-{app}")
}

/// Gives the path of each pod's status.
fn create(ns: &Namespace, count: usize) -> Vec<String> {
    let create = |number: usize| {
        let (app, node) = (app_name(number / PODS_PER_APP), number % agents::COUNT);
        let name = format!("{app}-7d9c6b5f48-{number:05}");
        let gated = json!({"metadata": {"ownerReferences": []}, "spec": {"readinessGates": [{"conditionType": GATE}]}});
        let pod =
            ns.create(&merged(manifests::pod(&name, &app, "", &fleet::node_name(node)), &gated));
        let ip = Ipv4Addr::new(127, 88, 0, 1).to_bits() + u32::try_from(number).unwrap();
        let status =
            manifests::running(&"2025-01-01T00:00:00Z".into(), ip.into(), agents::ip(node));
        let path = format!("{}/status", pod.path);
        api::send(Method::PATCH, &path, &status).unwrap();
        path
    };
    thread::scope(|scope| {
        let share = |worker| {
            scope.spawn(move || (worker..count).step_by(8).map(create).collect::<Vec<_>>())
        };
        let workers: Vec<_> = (0..8).map(share).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}

fn patch_all(pods: &[String], condition: &Value) {
    let body = json!({"status": {"conditions": [condition]}}).to_string();
    let patch = |path| {
        let request = Request::patch(format!("{path}?fieldManager=proconsul"))
            .header("Content-Type", "application/strategic-merge-patch+json")
            .body(body.clone().into_bytes());
        async { drop(api::client().request_text(request.unwrap()).await.unwrap()) }
    };
    block_on(stream::iter(pods).for_each_concurrent(IN_FLIGHT, patch));
}

/// What `begin` returns is kept until the end.
fn time_to_open<T>(ns: &Namespace, count: usize, begin: impl FnOnce() -> T) -> f64 {
    machine::settle();
    let pods = api::collection("Pod", Some(&ns.name));
    let version =
        api::get(&format!("{pods}?limit=1")).unwrap()["metadata"]["resourceVersion"].take();
    let watcher = thread::spawn(move || block_on(await_opens(&pods, version, count)));
    let (start, _kept) = (Instant::now(), begin());
    (watcher.join().unwrap() - start).as_secs_f64()
}

/// The API server ends a watch that falls behind, so it is taken up again where it ended.
async fn await_opens(pods: &str, mut version: Value, count: usize) -> Instant {
    let (start, mut opens) = (Instant::now(), 0);
    while start.elapsed().as_secs() < 120 {
        let watch =
            format!("{pods}?watch=true&timeoutSeconds=30&resourceVersion={}", text(&version));
        let events =
            api::client().request_stream(Request::get(watch).body(Vec::new()).unwrap()).await;
        let (mut lines, mut last) = (pin!(events.unwrap().lines()), None);
        while let Some(line) = lines.next().await {
            let line = last.insert(line.unwrap());
            // The status comes last, and the search is slow in this build.
            let end = &line[line.floor_char_boundary(line.len().saturating_sub(2000))..];
            opens += usize::from(end.contains("\"Healthy\""));
            if opens == count {
                return Instant::now();
            }
        }
        eprintln!("    the watch ended after {opens} gates, and is taken up again");
        if let Some(mut event) = last.map(|line| serde_json::from_str::<Value>(&line).unwrap()) {
            version = event["object"]["metadata"]["resourceVersion"].take();
        }
    }
    panic!("{opens} of {count} gates opened");
}
