//! `sync`: how soon the catalog sync shows a change of readiness in Consul, among `PODS` endpoints.
//!
//! It runs twice: with Services of ten endpoints, and with one Service that has them all, in slices of
//! a hundred as Kubernetes would make them. The slices are hand-written, and nothing dials their
//! addresses. The Services are headless, which keeps kube-proxy's work out of the figures.
//!
//! Forty times, at a random moment, one endpoint turns unready. The clock starts as that is sent to the
//! API server, and stops when the Consul server lists one more critical check. That list is polled every
//! millisecond, because a blocking query on a large service would time Consul's own reply.
//!
//! Writes are counted as in `idle`, for longer than one resync.

use std::{
    fs,
    net::Ipv4Addr,
    thread::sleep,
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

use super::scaling::RESYNC;
use crate::{
    report::{Row, median, most, ms, progress},
    rig::{
        account,
        agents::{Agent, PORT, SERVER},
        controller::{Controller, flags_for},
        http::Connection,
        machine, poll,
        requests::Requests,
        sleep_within,
    },
    support::{Namespace, Object, Value, items, json, manifests, text},
};

const SAMPLES: usize = 40;
const SLICE: usize = 100;
/// The start of 198.18.0.0/15, which is set aside for benchmarks. A slice may not hold loopback addresses.
const FIRST: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

pub fn measure(kubeconfig: &str, endpoints: usize) -> Vec<Row> {
    [10, endpoints].into_iter().flat_map(|each| measure_with(kubeconfig, endpoints, each)).collect()
}

fn measure_with(kubeconfig: &str, endpoints: usize, each: usize) -> [Row; 2] {
    let layout = match endpoints.div_ceil(each) {
        1 => format!("{endpoints} endpoints in one synced Service"),
        services => format!("{endpoints} endpoints in {services} synced Services"),
    };
    progress(format!("Creating {layout}"));
    let (ns, server) = (Namespace::new("sync"), Agent::lone_server());
    let (slices, mut consul) = (create_services(&ns, endpoints, each), server.connect());
    let config = NamedTempFile::new().unwrap();
    fs::write(&config, "syncCatalog: {enabled: true, toK8S: false}").unwrap();
    let mut flags = flags_for(&ns.name);
    flags.extend([
        format!("--config={}", config.path().display()),
        "--consul-mode=catalog".into(),
        format!("--consul-address={SERVER}:{PORT}"),
    ]);
    let controller = Controller::start(kubeconfig, &flags);
    poll("every instance", Duration::from_secs(1), || {
        let checks = consul.call("GET", "/v1/health/state/passing", "").unwrap().1;
        checks.matches("Kubernetes Readiness Check").count() == endpoints
    });
    provoke_an_event(&ns);
    machine::settle();

    progress("Counting writes");
    let rest = RESYNC + Duration::from_secs(10);
    let (before, requests) = (account::writes(), Requests::follow(&server));
    let cpu = controller.millicores_over(rest);
    let (to_kubernetes, to_consul) = (account::writes().other - before.other, requests.count());

    progress("Changing readiness");
    let sample = |n| time(&slices[n * slices.len() / SAMPLES], &mut consul);
    let times: Vec<_> = (0..SAMPLES).map(sample).collect();
    let middle = median(times.iter().copied());
    let rows = [
        Row {
            what: format!("Change of readiness, to Consul, median of {SAMPLES}, with {layout}"),
            figure: format!("{} (worst {})", ms(middle), ms(most(times))),
            baseline: None,
            target: "at most 100 ms".into(),
            met: middle <= 0.1,
        },
        Row {
            what: format!("Writes in {} s at rest, with {layout}", rest.as_secs()),
            figure: format!(
                "{to_kubernetes} to Kubernetes; {} to Consul beside {} reads, using {cpu:.0} millicores and {:.0} MiB",
                to_consul.writes,
                to_consul.reads,
                controller.memory()
            ),
            baseline: None,
            target: "none but the Lease".into(),
            met: to_kubernetes < 1.0 && to_consul.writes == 0,
        },
    ];
    // Later rows must not share the machine with the removal of these objects.
    drop(controller);
    ns.delete();
    rows
}

/// The sync writes nothing else to Kubernetes, and the API server has no count before the first write.
fn provoke_an_event(ns: &Namespace) {
    let annotations = json!({"consul.hashicorp.com/service-name": ""});
    let metadata = json!({"name": "misnamed", "annotations": annotations});
    ns.create(&json!({"kind": "Service", "metadata": metadata, "spec": {"clusterIP": "None"}}));
    ns.await_warnings("InvalidAnnotation", "Service", "misnamed", 1);
}

/// Returns their slices, in which every endpoint is ready.
fn create_services(ns: &Namespace, endpoints: usize, each: usize) -> Vec<Object> {
    let endpoint = |number: usize| {
        let address = Ipv4Addr::from_bits(FIRST.to_bits() + u32::try_from(number).unwrap());
        json!({
            "addresses": [address], "conditions": {"ready": true},
            "targetRef": {"kind": "Pod", "name": format!("pod-{number}")},
        })
    };
    let all: Vec<_> = (0..endpoints).map(endpoint).collect();
    let (ports, mut slices) = (json!([{"name": "http", "port": 80}]), Vec::new());
    for (number, own) in all.chunks(each).enumerate() {
        let name = format!("s{number}");
        let spec = json!({"clusterIP": "None", "ports": ports});
        ns.create(&manifests::resource("Service", &name, &spec));
        slices.extend(own.chunks(SLICE).enumerate().map(|(part, endpoints)| {
            let labels = json!({"kubernetes.io/service-name": name});
            ns.create(&json!({
                "kind": "EndpointSlice", "metadata": {"name": format!("{name}-{part}"), "labels": labels},
                "addressType": "IPv4", "ports": ports, "endpoints": endpoints,
            }))
        }));
    }
    slices
}

/// The seconds from the loss of one endpoint's readiness until Consul shows it.
fn time(slice: &Object, consul: &mut Connection) -> f64 {
    let mut critical = || consul.get("/v1/health/state/critical");
    let before = items(&critical()).len();
    let mut endpoints = slice.get()["endpoints"].take();
    let is_ready = |endpoint: &Value| endpoint["conditions"]["ready"] == true;
    let index = items(&endpoints).iter().position(is_ready).unwrap();
    endpoints[index]["conditions"]["ready"] = false.into();
    let patch = json!({"endpoints": endpoints});
    sleep(Duration::from_millis(200));
    sleep_within(Duration::from_millis(200));

    let start = Instant::now();
    let end = std::thread::scope(|scope| {
        // The controller may hear of the change before this client has read its reply.
        scope.spawn(|| slice.patch(&patch));
        poll("a critical check", Duration::from_millis(1), || items(&critical()).len() > before)
    });

    let checks = critical();
    let newest = items(&checks).iter().max_by_key(|check| check["ModifyIndex"].as_u64()).unwrap();
    let service = text(&slice.get()["metadata"]["labels"]["kubernetes.io/service-name"]).to_owned();
    assert!(text(&newest["ServiceName"]).starts_with(&format!("{service}-")), "{newest}");
    (end - start).as_secs_f64()
}
