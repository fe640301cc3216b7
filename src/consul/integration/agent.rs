//! An agent as the registry.

use super::*;
use crate::model::registry::{Extent, ReadKind};

#[tokio::test]
async fn every_kind_of_check_goes_in_one_call_and_then_nothing_differs() {
    let mut rig = Rig::start().await;
    let checks = json!([
        script("script"),
        {"name": "http", "notes": "n", "successBeforePassing": 2, "failuresBeforeCritical": 2,
         "http": {"method": "POST", "body": "b", "headers": {"X-A": ["1", "2"]}, "tlsSkipVerify": true}},
        {"name": "tcp", "tcp": {}},
        {"name": "grpc", "grpc": {"service": "shop.Web", "tls": true}},
    ]);
    let writes = rig.apply(json!({"tags": ["b", "a"], "meta": {"k": ""}, "checks": checks})).await;
    assert!(matches!(writes[..], [Write::Register(_)]), "{writes:?}");
    assert_eq!(rig.resync().await, []);
    assert!(rig.state.entry(&rig.id).unwrap().is_in_sync());
}

#[tokio::test]
async fn an_edit_keeps_statuses_and_maintenance_and_drops_what_is_left_out() {
    let mut rig = Rig::start().await;
    let base = |checks| json!({"mirrorReadiness": false, "checks": checks});
    rig.apply(base(json!([script("kept"), script("dropped")]))).await;
    for check in ["kept", "dropped"] {
        rig.state.report(
            &rig.id,
            &check.into(),
            Status::Warning.saying("so-so"),
            Some(Duration::from_hours(1)),
            rig.now,
        );
    }
    rig.resync().await;
    rig.put(&format!("service/maintenance/{}?enable=true", rig.id), json!({})).await;
    rig.apply(base(json!([script("kept"), script("added")]))).await;
    assert_eq!(rig.resync().await, []);
    assert_eq!(
        ["kept", "added", "dropped"].map(|c| rig.status(c)),
        [Some(Status::Warning), Some(Status::Warning), None]
    );
    assert!(rig.state.entry(&rig.id).unwrap().in_maintenance());
}

#[tokio::test]
async fn a_failing_check_that_changes_kind_has_a_stand_in_until_the_next_poll() {
    let mut rig = Rig::start().await;
    rig.apply(json!({"checks": [{"name": "up", "tcp": {}}]})).await;
    rig.apply(json!({"checks": [script("up")]})).await;
    assert_eq!(rig.resync().await, [Write::RemoveCheck { id: rig.id.check("up:changing") }]);
    rig.state.report(
        &rig.id,
        &"up".into(),
        Status::Passing.saying("ok"),
        Some(Duration::from_hours(1)),
        rig.now,
    );
    rig.until(|rig| rig.status("up") == Some(Status::Passing)).await;
}

#[tokio::test]
async fn a_strangers_check_is_removed_whatever_its_id() {
    let mut rig = Rig::start().await;
    rig.apply(json!({})).await;
    let id = "odd/id with ?#%";
    rig.put("check/register", json!({"ID": id, "Name": "odd", "ServiceID": rig.id, "TTL": "1h"}))
        .await;
    assert_eq!(rig.resync().await, [Write::RemoveCheck { id: id.into() }]);
    assert_eq!(rig.resync().await, []);
}

#[tokio::test]
async fn what_is_missing_is_no_error() {
    let rig = Rig::start().await;
    let update = Write::UpdateCheck { name: "up".into(), result: Status::Passing.saying("") };
    assert_eq!(rig.write(update).await, Ok(Written::Missing));
    assert!(rig.write(Write::RemoveCheck { id: "none".into() }).await.is_ok());
    assert!(rig.write(Write::Deregister).await.is_ok());
}

#[tokio::test]
async fn polls_share_a_connection_and_a_dead_agent_is_unreachable() {
    let mut rig = Rig::start().await;
    let poll = async |rig: &Rig| rig.registry.read(crate::model::registry::ReadKind::Checks).await;
    // The pool takes a connection back in a task of its own, a moment after its reply.
    let mut reused = false;
    for _ in 0..20 {
        reused |= !poll(&rig).await.unwrap().reconnected;
    }
    assert!(reused);
    rig.consul.kill();
    assert_eq!(poll(&rig).await.unwrap_err().reason, Reason::ConsulUnreachable);
}

#[tokio::test]
async fn what_the_agent_adds_to_addresses_and_sidecars_is_no_difference() {
    let mut rig = Rig::start().await;
    let upstreams = json!([{"destinationName": "db", "localBindPort": 5432}, {"destinationName": "far", "localBindPort": 1, "localBindAddress": "127.0.0.2", "datacenter": "dc2"}]);
    for fields in [
        json!({"taggedAddresses": {"wan": "web.test:443", "lan_ipv4": "${pod.ip}"}, "weights": {"passing": 5, "warning": 0}}),
        json!({"address": "::1", "connect": {"native": true}}),
        json!({"address": "web.test", "port": null, "enableTagOverride": true}),
        json!({"connect": {"sidecarService": {"port": 21000, "proxy": {"config": {"n": 1.0, "deep": {"a": [1]}}, "upstreams": upstreams}}}}),
    ] {
        assert_ne!(rig.apply(fields.clone()).await, []);
        assert_eq!(rig.resync().await, [], "{fields}");
        assert!(rig.state.entries().all(|(_, entry)| entry.is_in_sync()), "{fields}");
    }
    assert_eq!(rig.state.entries().count(), 2);
}

#[tokio::test]
async fn the_catalog_can_be_asked_for_one_instance_and_lacking_it_does_not_hide_the_node() {
    let mut rig = Rig::start().await;
    let other = json!({"ID": "odd`id", "Name": "other", "Check": {"TTL": "1m"}});
    rig.put("service/register", other).await;
    rig.apply(json!({})).await;
    rig.until(|rig| rig.state.entry(&rig.id).unwrap().is_published()).await;
    let read = async |id: ServiceId| {
        let view = rig.registry.read_catalog(Some(id)).await.unwrap();
        assert!(!view.is_hidden);
        let services: Vec<_> = view.inventory.services.into_iter().map(|it| it.id).collect();
        (services, view.checks.into_iter().map(|it| it.id).collect::<Vec<_>>())
    };

    assert_eq!(read(rig.id.clone()).await, (vec![rig.id.clone()], vec![rig.id.check("pod-ready")]));
    assert_eq!(read("gone".into()).await, (Vec::new(), Vec::new()));
    assert!(read("odd`id".into()).await.0.contains(&"odd`id".into()));
}

/// Whose checks a poll speaks for, unless that is everyone's, and the IDs of those that it lists.
async fn changes(rig: &Rig, asked: &[&str]) -> (Option<String>, String) {
    let asked = asked.iter().copied().map(ServiceId::from).collect();
    let found = rig.registry.read(ReadKind::Changes(asked)).await.unwrap();
    let extent = match found.extent {
        Extent::All => None,
        Extent::Only(ids) => Some(ids.iter().map(ServiceId::as_str).collect::<Vec<_>>().join(" ")),
    };
    let mut checks: Vec<_> = found.checks.into_iter().map(|check| check.id).collect();
    checks.extend(found.services_in_maintenance.iter().map(|id| format!("{id} rests")));
    checks.sort();
    (extent, checks.join(" "))
}

#[tokio::test]
async fn a_poll_lists_whole_each_instance_that_has_changed_or_is_asked_for_and_no_other() {
    let rig = Rig::start().await;
    for id in ["a", "b", "c"] {
        let checks = [1, 2].map(|n| json!({"CheckID": format!("{id}{n}"), "TTL": "1h"}));
        rig.put("service/register", json!({"ID": id, "Name": id, "Checks": checks})).await;
    }
    let only = |ids: &str, checks: &str| (Some(ids.to_owned()), checks.to_owned());
    assert_eq!(changes(&rig, &[]).await, only("a b c", "a1 a2 b1 b2 c1 c2"));
    assert_eq!(changes(&rig, &[]).await, only("", ""));
    assert_eq!(changes(&rig, &["b", "never"]).await, only("b never", "b1 b2"));

    rig.put("check/update/a1", json!({"Status": "passing"})).await;
    assert_eq!(changes(&rig, &[]).await, only("a", "a1 a2"));
    rig.put("service/maintenance/b?enable=true", Value::Null).await;
    assert_eq!(changes(&rig, &[]).await, only("b", "b rests b1 b2"));
    rig.put("service/deregister/b", Value::Null).await;
    assert_eq!(changes(&rig, &["b"]).await, only("b", ""));
}

#[tokio::test]
async fn a_poll_lists_everything_once_a_check_vanishes_or_the_node_rests_or_wakes() {
    let rig = Rig::start().await;
    let checks = [1, 2].map(|n| json!({"CheckID": format!("a{n}"), "TTL": "1h"}));
    rig.put("service/register", json!({"ID": "a", "Name": "a", "Checks": checks})).await;
    changes(&rig, &[]).await;

    for change in ["check/deregister/a1", "maintenance?enable=true", "maintenance?enable=false"] {
        rig.put(change, Value::Null).await;
        assert_eq!(changes(&rig, &["other"]).await, (None, "a2".into()), "{change}");
    }
}
