//! `imports`: how soon a change of health reaches an `EndpointSlice`, among 1,000 imported services.
//!
//! Each service has two instances with a check each, in one Consul server that has its default limit
//! of 200 connections from an address. In one service of every ten, at a random moment, one check turns
//! critical. The clock starts as that is sent to Consul, and stops when a watch on the API server shows
//! the change. Most services share their blocking queries, and so do most samples.
//!
//! Every fifth import follows the tag `primary`. Before the checks fail, the tag moves in twenty of
//! them and back, each time to the new instance before it leaves the old one. On the way out the
//! instances are registered with their checks, and on the way back without, which only a sweep notices.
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
    support::{Namespace, api, items, json, runtime::block_on, text},
};

const SERVICES: u16 = 1000;
const BY_TAG: u16 = SERVICES / 5;
const SAMPLES: u16 = 100;
const MOVES: u16 = 20;
const REST: Duration = Duration::from_secs(40);

pub fn measure(kubeconfig: &str) -> [Row; 5] {
    progress(format!("Importing {SERVICES} services"));
    let (ns, server) = (Namespace::new("imports"), Agent::lone_server());
    let mut consul = server.connect();
    for service in 0..SERVICES {
        register(&mut consul, service, 1, true, Some("passing"));
        register(&mut consul, service, 2, false, Some("passing"));
        let tags = (service % (SERVICES / BY_TAG) == 0).then_some(["primary"]);
        ns.import(&format!("s{service}"), &json!({"tags": tags}));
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
            && controller.gauge("proconsul_imported_endpoints")
                == Some(f64::from(2 * SERVICES - BY_TAG))
    });
    machine::settle();

    progress("Counting writes");
    let before = account::writes();
    let cpu = controller.millicores_over(REST);
    let writes = account::writes().other - before.other;

    progress("Moving tags");
    let [checked, bare] = [(1, 2, Some("passing")), (2, 1, None)].map(|(from, to, status)| {
        let sample = |n| {
            let service = n * (SERVICES / MOVES);
            let change = || {
                register(&mut consul, service, to, true, status);
                register(&mut consul, service, from, false, status);
            };
            time(&ns, service, change, &[to])
        };
        (0..MOVES).map(sample).collect::<Vec<_>>()
    });
    // The last sweep must not help the samples that follow.
    sleep(Duration::from_secs(20));

    progress("Changing health");
    let sample = |service| {
        let change = || register(&mut consul, service, 1, true, Some("critical"));
        let left: &[u8] = if service % (SERVICES / BY_TAG) == 0 { &[] } else { &[2] };
        (time(&ns, service, change, left), connections())
    };
    // The place within each ten varies, or every sample would be an import that follows a tag.
    let stride = SERVICES / SAMPLES;
    let sampled = (0..SAMPLES).map(|n| n * stride + n % stride);
    let (times, counts): (Vec<_>, Vec<_>) = sampled.map(sample).unzip();
    let (middle, peak) = (median(times.iter().copied()), most(counts));
    let row = |what: &str, figure, target: &str, met| Row {
        what: format!("{what}, with {SERVICES} imported services"),
        figure,
        baseline: None,
        target: target.into(),
        met,
    };
    let moved = |how: &str, times: Vec<f64>, limit: f64| {
        let (middle, worst) = (median(times.iter().copied()), most(times));
        row(
            &format!("Move of a tag {how}, median of {MOVES}"),
            format!("{} (worst {})", ms(middle), ms(worst)),
            &format!("at most {}", ms(limit)),
            middle <= limit,
        )
    };
    let rows = [
        row(
            &format!("Change of health, to the EndpointSlice, median of {SAMPLES}"),
            format!("{} (worst {})", ms(middle), ms(most(times))),
            "at most 100 ms",
            middle <= 0.1,
        ),
        moved("with its checks", checked, 0.1),
        moved("that waits for a sweep", bare, 2.5),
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

fn register(consul: &mut Connection, service: u16, vm: u8, is_primary: bool, status: Option<&str>) {
    // A second tag would come and go during a move, and so show in the list of all names.
    let (name, tags) = (format!("s{service}"), is_primary.then_some(["primary"]));
    let body = json!({
        "Node": format!("vm-{vm}"), "Address": format!("192.0.2.{vm}"),
        "Service": {"Service": name, "Port": 80, "Tags": tags},
        "Check": status.map(|status| json!({"Name": name, "ServiceID": name, "Status": status})),
    });
    assert_eq!(consul.call("PUT", "/v1/catalog/register", &body.to_string()).unwrap().0, 200);
}

/// The seconds from a change until the API server tells that just these VMs get traffic.
fn time(ns: &Namespace, service: u16, change: impl FnOnce(), vms: &[u8]) -> f64 {
    let slices = Api::<EndpointSlice>::namespaced(api::client(), &ns.name);
    let labels = format!("kubernetes.io/service-name=s{service}");
    let list = block_on(slices.list(&ListParams::default().labels(&labels))).unwrap();
    let (params, version) =
        (WatchParams::default().labels(&labels), list.metadata.resource_version);
    let mut events =
        block_on(slices.watch(&params.disable_bookmarks(), &version.unwrap())).unwrap().boxed();
    sleep(Duration::from_millis(50));
    sleep_within(Duration::from_millis(50));
    let expected: Vec<_> = vms.iter().map(|vm| format!("192.0.2.{vm}")).collect();
    let start = Instant::now();
    change();
    loop {
        let event = json!(block_on(events.try_next()).unwrap().expect("the change never came"));
        let all = items(&event["object"]["endpoints"]).iter();
        let ready = all.filter(|it| it["conditions"]["ready"] == true);
        if ready.map(|it| text(&it["addresses"][0])).eq(&expected) {
            return start.elapsed().as_secs_f64();
        }
    }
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
