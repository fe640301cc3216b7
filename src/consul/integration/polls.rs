//! What a poll reads, and that it misses no change for reading so little.

use std::collections::BTreeSet;

use super::{
    recorded::{Recorded, check, id, node},
    *,
};
use crate::{
    model::registry::{Extent, ReadKind, Snapshot},
    testing::scripted_consul::{Fault, NO_LEADER},
};

const ANY: &str = "";
const SCAN: &str = "/health/state/any";
const INDEX: &str = "/catalog/service/";
const SERVICE: &str = "/health/service/";

/// Pod 0 is in the service `first`, and has the check by which polls see that the token has its rights.
/// Pods 1 and 2 are in `web`, and pod 3 is in `db`. A poll has listed them all.
async fn polled() -> Recorded {
    let rig = Recorded::start().await;
    for (number, name) in ["first", "web", "web", "db"].into_iter().enumerate() {
        rig.register(number, json!({"name": name})).await.unwrap();
        rig.poll(&[number]).await;
    }
    assert_eq!(rig.calls([SCAN]), [1], "only the first read goes through every check");
    rig
}

impl Recorded {
    async fn poll(&self, asked: &[usize]) -> Snapshot {
        let asked = asked.iter().copied().map(id).collect();
        self.registry.read(ReadKind::Changes(asked)).await.unwrap()
    }

    async fn change_another_check(&self, status: &str) {
        let mut theirs = check("theirs", None, status);
        (theirs["Node"], theirs["Address"]) = ("theirs".into(), "127.0.0.1".into());
        self.consul.agent.put("catalog/register", &theirs).await;
    }
}

fn only(numbers: &[usize]) -> Extent {
    Extent::Only(numbers.iter().copied().map(id).collect())
}

fn statuses(snapshot: &Snapshot, number: usize) -> Vec<Status> {
    let checks = snapshot.checks.iter().filter(|check| check.service == id(number));
    checks.map(|check| check.reading.result.status).collect()
}

#[tokio::test]
async fn a_poll_is_one_small_read_at_rest_and_lists_no_checks_when_only_others_change() {
    let rig = polled().await;
    assert_eq!(rig.poll(&[]).await.extent, only(&[]));
    assert_eq!(rig.calls([ANY, "/health/node/ leader"]), [1, 1]);

    rig.change_another_check("critical").await;
    assert_eq!(rig.poll(&[]).await.extent, only(&[]));
    assert_eq!(rig.calls([ANY, INDEX]), [4, 3]);

    rig.poll(&[]).await;
    assert_eq!(rig.calls([ANY]), [1]);
}

#[tokio::test]
async fn each_change_by_hand_shows_at_the_next_poll_which_reads_only_its_service() {
    use Status::{Critical, Passing, Warning};
    let (rig, ours) = (polled().await, id(1));
    let (ready, mark) = (ours.check("pod-ready"), format!("_service_maintenance:{ours}"));
    for (verb, change, expected, is_in_maintenance) in [
        ("register", check(&ready, Some(&ours), "critical"), &[Critical][..], false),
        ("deregister", json!({"CheckID": ready}), &[], false),
        ("register", check("stray", Some(&ours), "warning"), &[Warning], false),
        ("register", check(&mark, Some(&ours), "critical"), &[Warning], true),
        ("deregister", json!({"CheckID": mark}), &[Warning], false),
        ("register", check("_node_maintenance", None, "critical"), &[Warning], true),
        ("deregister", json!({"CheckID": "_node_maintenance"}), &[Warning], false),
        ("register", check("serfHealth", None, "passing"), &[], false),
        ("deregister", json!({"CheckID": "serfHealth"}), &[Warning], false),
        ("deregister", json!({"ServiceID": ours}), &[], false),
    ] {
        rig.by_hand(verb, 1, change.clone()).await;
        let found = rig.poll(&[]).await;
        assert_eq!(
            (&found.extent, &statuses(&found, 1)[..]),
            (&only(&[1, 2]), expected),
            "{change}"
        );
        assert_eq!(statuses(&found, 2), [Passing], "{change}");
        let resting: BTreeSet<_> = is_in_maintenance.then(|| id(1)).into_iter().collect();
        assert_eq!(found.services_in_maintenance, resting, "{change}");
        assert_eq!(rig.calls([SERVICE, SCAN]), [1, 0], "{change}");
    }

    // The service's last instance goes with its node.
    rig.by_hand("deregister", 3, json!({})).await;
    let found = rig.poll(&[]).await;
    assert_eq!((found.extent, found.checks.len()), (only(&[3]), 0));
}

#[tokio::test]
async fn an_instance_that_is_asked_for_is_read_though_nothing_has_changed() {
    let rig = polled().await;
    let found = rig.poll(&[3]).await;
    assert_eq!((statuses(&found, 3), found.extent), (vec![Status::Passing], only(&[3])));
    assert_eq!(rig.poll(&[99]).await.extent, Extent::All, "nothing says where that one would be");
}

#[tokio::test]
async fn an_instance_is_followed_to_its_new_name_and_never_looks_lost() {
    let rig = polled().await;
    rig.register(1, json!({"name": "Shop"})).await.unwrap();
    assert_eq!(statuses(&rig.poll(&[1]).await, 1), [Status::Passing]);

    rig.by_hand("register", 1, check(&id(1).check("pod-ready"), Some(&id(1)), "warning")).await;
    let found = rig.poll(&[]).await;
    assert_eq!((statuses(&found, 1), found.extent), (vec![Status::Warning], only(&[1])));
    assert_eq!(rig.poll(&[2]).await.extent, only(&[2]));
}

#[tokio::test]
async fn a_token_that_loses_its_rights_shows_at_the_next_poll_though_no_check_has_changed() {
    let rig = polled().await;
    let policies = rig.consul.agent.get("acl/policies").await;
    let is_ours = |policy: &&Value| policy["Name"] != "global-management";
    let policy = policies.as_array().unwrap().iter().find(is_ours).unwrap();
    let path = format!("acl/policy/{}", policy["ID"].as_str().unwrap());
    rig.consul.agent.put(&path, &json!({"Name": policy["Name"], "Rules": ""})).await;

    let found = rig.poll(&[]).await;

    assert_eq!((found.extent, found.checks.len()), (Extent::All, 0));
}

#[tokio::test]
async fn a_restore_to_an_earlier_state_shows_at_the_next_poll() {
    let (rig, folder) = (polled().await, tempfile::tempdir().unwrap());
    let snapshot = async |verb: &str| {
        let mut consul = tokio::process::Command::new("consul");
        consul.args(["snapshot", verb, "-token=root", "-http-addr", &rig.consul.agent.url]);
        let output = consul.arg(folder.path().join("saved")).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    snapshot("save").await;
    // Another write lifts the index of all checks above where it was before the restore.
    for (is_busy, is_scanned) in [(false, false), (true, false), (true, true)] {
        rig.by_hand("register", 3, check(&id(3).check("pod-ready"), Some(&id(3)), "critical"))
            .await;
        let asked: &[usize] = if is_scanned { &[99] } else { &[] };
        assert_eq!(statuses(&rig.poll(asked).await, 3), [Status::Critical]);

        snapshot("restore").await;
        if is_busy {
            rig.change_another_check("critical").await;
        }

        assert_eq!(statuses(&rig.poll(&[]).await, 3), [Status::Passing], "{is_busy} {is_scanned}");
    }
}

#[tokio::test]
async fn a_poll_that_fails_half_way_is_an_error_and_loses_no_change() {
    let rig = polled().await;
    for read in [&format!("/health/node/{}", node(0)), INDEX, SERVICE] {
        rig.by_hand("register", 3, check(read, Some(&id(3)), "warning")).await;
        rig.consul.proxy.script.once(read, NO_LEADER);
        rig.registry.read(ReadKind::Changes(Vec::new())).await.unwrap_err();

        assert!(rig.poll(&[]).await.checks.iter().any(|check| check.id == read), "{read}");
    }
}

#[tokio::test]
async fn under_a_rate_limit_one_long_read_takes_the_place_of_many_short_ones() {
    let rig = polled().await;
    rig.consul.proxy.script.once(INDEX, Fault::Reply(429, "rate limit exceeded"));
    rig.change_another_check("critical").await;
    assert_eq!(rig.poll(&[]).await.checks.len(), 4);

    rig.change_another_check("passing").await;
    rig.poll(&[]).await;
    rig.poll(&[]).await;

    assert_eq!(rig.calls([SCAN, SERVICE]), [2, 0], "and at rest there is still none");
}

#[tokio::test]
async fn every_check_is_read_every_five_minutes_whatever_the_indexes_say() {
    let rig = polled().await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_mins(5)).await;
    tokio::time::resume();

    assert_eq!(rig.poll(&[]).await.extent, Extent::All);
    assert_eq!(rig.poll(&[]).await.extent, only(&[]));
}
