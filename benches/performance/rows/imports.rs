//! `imports`: how soon a change of health reaches an `EndpointSlice`, among 1,000 imported services.
//!
//! Each service has two instances with a check each, in one Consul server that has its default limit
//! of 200 connections from an address. Forty times, at a random moment, one check turns critical. The
//! clock starts as that is sent to Consul, and stops when a watch on the API server shows the endpoint
//! as not ready. Most services share their blocking queries, and so do most samples.
//!
//! The server's connections are counted after every sample, the benchmark's own included. Writes are
//! counted as in `idle`, for longer than Consul holds a query.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{
    Api,
    api::{ListParams, WatchParams},
};

use crate::{
    report::{Row, median, most, ms, progress},
    rig::{
        account,
        agents::{Agent, PORT, SERVER},
        controller::{Controller, flags_for},
        http::Connection,
        machine, poll, sleep_within,
    },
    support::{Namespace, api, json, runtime::block_on},
};

const SERVICES: u16 = 1000;
const SAMPLES: u16 = 40;
const REST: Duration = Duration::from_secs(40);

pub fn measure(kubeconfig: &str) -> [Row; 3] {
    progress(format!("Importing {SERVICES} services"));
    let (ns, server) = (Namespace::new("imports"), Agent::lone_server());
    let mut consul = server.connect();
    for service in 0..SERVICES {
        register(&mut consul, service, 1, "passing");
        register(&mut consul, service, 2, "passing");
        ns.import(&format!("s{service}"), &json!({}));
    }
    let mut flags = flags_for(&ns.name);
    flags.extend([
        "--imports".into(),
        "--consul-mode=catalog".into(),
        format!("--consul-address={SERVER}:{PORT}"),
    ]);
    let controller = Controller::start(kubeconfig, &flags);
    poll("every endpoint", Duration::from_secs(1), || {
        Connection::open(controller.address).is_ok()
            && controller.gauge("proconsul_imported_endpoints") == Some(f64::from(2 * SERVICES))
    });
    machine::settle();

    progress("Counting writes");
    let before = account::writes();
    let cpu = controller.millicores_over(REST);
    let writes = account::writes().other - before.other;

    progress("Changing health");
    let sample = |n| (time(&ns, &mut consul, n * (SERVICES / SAMPLES)), connections());
    let (times, counts): (Vec<_>, Vec<_>) = (0..SAMPLES).map(sample).unzip();
    let (middle, peak) = (median(times.iter().copied()), most(counts));
    let row = |what: &str, figure, target: &str, met| Row {
        what: format!("{what}, with {SERVICES} imported services"),
        figure,
        baseline: None,
        target: target.into(),
        met,
    };
    let rows = [
        row(
            &format!("Change of health, to the EndpointSlice, median of {SAMPLES}"),
            format!("{} (worst {})", ms(middle), ms(most(times))),
            "at most 100 ms",
            middle <= 0.1,
        ),
        row("Connections to Consul", format!("{peak}"), "under 200", peak < 200.0),
        row(
            &format!("Writes to Kubernetes in {} s at rest", REST.as_secs()),
            format!("{writes}, using {cpu:.0} millicores and {:.0} MiB", controller.memory()),
            "none but the Lease",
            writes < 1.0,
        ),
    ];
    // Later rows must not share the machine with the removal of these objects.
    drop(controller);
    ns.delete();
    rows
}

fn register(consul: &mut Connection, service: u16, vm: u8, status: &str) {
    let name = format!("s{service}");
    let body = json!({
        "Node": format!("vm-{vm}"), "Address": format!("192.0.2.{vm}"),
        "Service": {"Service": name, "Port": 80},
        "Check": {"Name": name, "ServiceID": name, "Status": status},
    });
    assert_eq!(consul.call("PUT", "/v1/catalog/register", &body.to_string()).unwrap().0, 200);
}

/// The seconds from a check's failure until the API server tells of it.
fn time(ns: &Namespace, consul: &mut Connection, service: u16) -> f64 {
    let slices = Api::<EndpointSlice>::namespaced(api::client(), &ns.name);
    let labels = format!("kubernetes.io/service-name=s{service}");
    let list = block_on(slices.list(&ListParams::default().labels(&labels))).unwrap();
    let (params, version) =
        (WatchParams::default().labels(&labels), list.metadata.resource_version);
    let mut events =
        block_on(slices.watch(&params.disable_bookmarks(), &version.unwrap())).unwrap().boxed();
    sleep(Duration::from_millis(200));
    sleep_within(Duration::from_millis(200));
    let start = Instant::now();
    register(consul, service, 1, "critical");
    let change = block_on(events.try_next()).unwrap();
    let seconds = start.elapsed().as_secs_f64();
    let change = json!(change);
    assert_eq!(change["object"]["endpoints"][0]["conditions"]["ready"], false, "{change}");
    seconds
}

/// How many established connections the server's HTTP port has.
fn connections() -> f64 {
    let local = format!("{:08X}:{PORT:04X}", u32::from_ne_bytes(SERVER.octets()));
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let count = rows.filter(|row| row[1] == local && row[3] == "01").count();
    assert!(count > 1, "the controller's connections were not found");
    count as f64
}
