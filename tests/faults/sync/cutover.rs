//! Taking over from consul-k8s, and from ourselves, while a client watches.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use super::rig::{NODE, endpoints, id_of};
use crate::{harness::*, support::*};

const SERVICES: usize = 500;

#[test]
fn a_cutover_a_failover_and_a_restart_over_500_services_show_a_client_no_change() {
    let rig = Rig::new("cutover").in_mode(Mode::Catalog);
    let address = |n: usize| format!("198.18.{}.{}", n / 200, n % 200 + 1);
    let plant = |n| {
        rig.add_service(&format!("s{n}"), &json!({}), &[&address(n)]);
        rig.plant(&format!("s{n}"), &address(n))
    };
    let mut ids: Vec<_> = (0..SERVICES).map(plant).collect();
    let stranger = rig.plant("s0", "192.0.2.9");
    ids.push(stranger.clone());
    ids.sort();
    let (sample, since) = (rig.seen(&rig.name_of("s0")), Instant::now());
    let passing = || {
        let checks = rig.consul.agent.get("health/state/passing?filter=ServiceID+!%3D+%22%22");
        let mut ids: Vec<String> =
            items(&checks).iter().map(|it| text(&it["ServiceID"]).into()).collect();
        ids.sort();
        ids
    };
    let launch = |links| rig.syncing(links, "").flag("resync-interval", "3s");
    let report = launch(&rig.links).diff(&[], 0);
    assert!(
        report.contains("0 to add, 0 to change, 0 to remove, 500 unchanged, 1 left alone"),
        "{report}"
    );
    assert!(report.contains(&stranger), "{report}");
    rig.links.assert_no_change_since(since);

    let (done, other_links) = (AtomicBool::new(false), Links::to(&rig.consul.agent));
    let last = thread::scope(|scope| {
        let client = scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                assert_eq!(passing(), ids, "an instance was missing or doubled");
                thread::sleep(Duration::from_millis(100));
            }
        });
        let work = scope.spawn(|| {
            let await_synced = |it: &Controller| {
                it.await_metric(r#"proconsul_sync_instances{state="passing"}"#, 500);
            };
            let mut first = launch(&rig.links).start();
            let registrations = || rig.links.consul.calls(|it| it.path.contains("/register")).len();
            await_eq("one write for each instance", registrations, &SERVICES);
            await_synced(&first);
            first.await_metric(r#"proconsul_sync_instances{state="unmarked"}"#, 1);
            rig.app.ns.await_warnings("UnmarkedInstances", "Service", "s0", 1);

            let mut second = launch(&other_links).start();
            second.await_ok("/readyz");
            first.stop();
            await_synced(&second);
            second.stop();
            let last = launch(&other_links).start();
            await_synced(&last);
            other_links.consul.await_calls(2, &format!("/catalog/node/{NODE}"));
            last
        });
        let last = work.join();
        done.store(true, Ordering::Relaxed);
        client.join().unwrap();
        last.unwrap()
    });
    assert_eq!(rig.seen(&rig.name_of("s0")), sample);
    rig.links.assert_nothing_removed();
    other_links.consul.assert_none("a later leader wrote to Consul", Call::is_write);
    assert!(last.log().contains("are not proconsul's"));

    // What was adopted is ours from now on.
    rig.app.ns.object("EndpointSlice", "s1").patch(&endpoints(&[]));
    rig.await_entries(&rig.name_of("s1"), &[]);
}

#[test]
fn two_clusters_with_one_tag_keep_each_others_instances_and_purge_takes_only_its_own() {
    let rig = Rig::new("two-syncs").in_mode(Mode::Catalog);
    let other = Rig::sharing_consul("two-syncs");
    let named = json!({"metadata": {"annotations": {"consul.hashicorp.com/service-name": "web"}}});
    let [_, slice] = rig.add_service("web", &named, &["192.0.2.1"]);
    other.add_service("web", &named, &["192.0.2.2"]);
    let on_a_vm = json!({"ID": id_of("web", "192.0.2.3"), "Name": "web", "Address": "192.0.2.3", "Tags": ["k8s"]});
    rig.consul.agent.put("agent/service/register", &on_a_vm);
    let other_links = Links::to(&rig.consul.agent);
    let mut ours = rig.syncing(&rig.links, "").start();
    let _theirs = other.syncing(&other_links, "").start();
    let (vm, theirs) = ("consul 192.0.2.3:0 passing", "k8s-sync 192.0.2.2:8080 passing");
    rig.await_entries("web", &[vm, "k8s-sync 192.0.2.1:8080 passing", theirs]);

    slice.patch(&endpoints(&["192.0.2.1!"]));
    rig.await_entries("web", &[vm, "k8s-sync 192.0.2.1:8080 critical", theirs]);
    for links in [&rig.links, &other_links] {
        links.consul.await_calls(3, "/catalog/node/");
        links.assert_nothing_removed();
    }

    ours.stop();
    ours = rig.syncing(&rig.links, ", consulNodeName: renamed").start();
    rig.await_entries("web", &[vm, theirs, "renamed 192.0.2.1:8080 critical"]);
    ours.stop();
    let report = rig.launch().purge(&["--yes"], 0);
    assert!(
        report.contains(&format!("of Service {}/web on node renamed", rig.app.ns.name)),
        "{report}"
    );
    rig.await_entries("web", &[vm, theirs]);
    assert_eq!(rig.consul.agent.get("catalog/node/renamed"), Value::Null);
}
