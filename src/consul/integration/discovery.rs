//! Services with no seat follow every kind of change, through the triggers that they share.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, channel::mpsc};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    consul::{ConsulClusters, Discovery, Subscription},
    model::{
        discovery::{InstanceKey, ListedInstance, Subject},
        health::Status,
        problem::{Problem, Reason},
    },
    testing::{dev_agent::DevAgent, fixtures::settings},
};

/// With as few files as this, there are no seats.
const FEW_FILES: usize = 12;

fn discover(consul: &DevAgent, files: usize) -> Discovery {
    let (settings, _) = settings(&[("default", &consul.url)]);
    let clusters = ConsulClusters::new([("default".into(), Default::default())], None, files);
    let (jobs, started) = mpsc::unbounded();
    tokio::spawn(started.for_each_concurrent(None, std::convert::identity));
    clusters.discovery(&settings.clusters["default"].address, &Arc::default(), jobs).unwrap()
}

fn subject(name: &str) -> Subject {
    Subject { cluster: "default".into(), datacenter: None, name: name.into() }
}

async fn until(
    subscription: &mut Subscription,
    holds: impl Fn(Result<&[ListedInstance], &Problem>) -> bool,
) {
    while !subscription.latest().is_some_and(|it| holds(it.as_ref().map(|it| &it.instances[..]))) {
        let changed = timeout(Duration::from_mins(1), subscription.changed()).await;
        assert!(changed.is_ok(), "gave up on {:#?}", subscription.latest());
    }
}

async fn register(consul: &DevAgent, address: &str, part: &str, content: Value) {
    consul
        .put("catalog/register", &json!({"Node": "made-up", "Address": address, part: content}))
        .await;
}

#[tokio::test]
async fn a_crowd_sees_each_kind_of_change_and_an_outage() {
    let mut consul = DevAgent::start().await;
    let discovery = discover(&consul, FEW_FILES);
    let db = &mut discovery.follow(&subject("DB"), false);
    let by_tag = &mut discovery.follow(&subject("db"), true);
    let service = |id, tags: &[&str]| json!({"ID": id, "Service": "db", "Tags": tags});
    let check = |id, status| json!({"Name": format!("of-{id}"), "ServiceID": id, "Status": status});
    until(db, |it| it.is_ok_and(<[_]>::is_empty)).await;

    register(&consul, "127.0.0.1", "Service", service("a", &["primary"])).await;
    until(db, |it| it.unwrap().len() == 1).await;
    // Neither of these changes a check, or the list of names and tags.
    register(&consul, "127.0.0.1", "Service", service("b", &["primary"])).await;
    until(db, |it| it.unwrap().len() == 2).await;
    register(&consul, "127.0.0.1", "Service", service("a", &[])).await;
    until(db, |it| it.unwrap()[0].tags.is_empty()).await;
    until(by_tag, |it| it.is_ok_and(|it| it.len() == 2 && it[0].tags.is_empty())).await;

    register(&consul, "127.0.0.1", "Check", check("a", "warning")).await;
    until(db, |it| it.unwrap()[0].status == Status::Warning).await;
    register(&consul, "127.0.0.1", "Check", check("", "critical")).await;
    until(db, |it| it.unwrap()[1].status == Status::Critical).await;
    register(&consul, "127.0.0.2", "Check", Value::Null).await;
    until(db, |it| it.unwrap()[0].address == "127.0.0.2").await;

    consul.kill();
    until(db, |it| it.is_err_and(|it| it.reason == Reason::ConsulUnreachable)).await;
}

/// This is why a crowd sees such a change without a sweep.
#[tokio::test]
async fn an_agent_that_changes_the_tags_of_an_instance_changes_its_check_too() {
    let consul = DevAgent::start().await;
    let mut indexes = Vec::new();
    for tag in ["replica", "primary"] {
        let service = json!({"Name": "db", "Tags": [tag], "Check": {"TTL": "1h"}});
        consul.put("agent/service/register", &service).await;
        let checks = consul.until("health/checks/db", |it| it[0]["ServiceTags"][0] == tag).await;
        indexes.push(checks[0]["ModifyIndex"].as_u64().unwrap());
    }
    assert!(indexes[0] < indexes[1], "{indexes:?}");
}

#[tokio::test]
async fn more_services_than_consul_allows_connections_are_all_followed() {
    let consul = DevAgent::start().await;
    let discovery = discover(&consul, 9999);
    let names: Vec<_> = (0..250).map(|n| format!("s{n}")).collect();
    let mut all: Vec<_> = names.iter().map(|it| discovery.follow(&subject(it), true)).collect();
    for subscription in &mut all {
        until(subscription, |it| it.is_ok()).await;
    }

    for name in &names {
        register(&consul, "127.0.0.1", "Service", json!({"Service": name})).await;
    }

    for subscription in &mut all {
        until(subscription, |it| it.unwrap().len() == 1).await;
    }
}

#[tokio::test]
async fn an_instance_that_takes_another_name_is_gone_from_the_old_one() {
    let consul = DevAgent::start().await;
    let discovery = discover(&consul, FEW_FILES);
    let (old, key) = (subject("old"), InstanceKey { node: "made-up".into(), id: "a".into() });
    register(&consul, "127.0.0.1", "Service", json!({"Service": "extinct"})).await;
    consul.put("catalog/deregister", &json!({"Node": "made-up"})).await;
    register(&consul, "127.0.0.1", "Service", json!({"ID": "a", "Service": "old"})).await;
    let subscription = &mut discovery.follow(&old, false);
    until(subscription, |it| it.unwrap().len() == 1).await;
    assert!(discovery.reader(None).confirm_gone(&old, &key).await.is_err());

    register(&consul, "127.0.0.1", "Service", json!({"ID": "a", "Service": "new"})).await;

    until(subscription, |it| it.unwrap().is_empty()).await;
    discovery.reader(None).confirm_gone(&old, &key).await.unwrap();
}
