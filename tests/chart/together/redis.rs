//! `examples/redis.yaml` with real Redis, and what the API server refuses of a check's tags.

use std::collections::BTreeSet;

use crate::{release::*, support::*};

/// Applies the example with the test image, and under this name in Consul. Gives its pods in order,
/// once all are passing.
fn deploy(app: &App, service: &str) -> [Pod; 3] {
    let source = std::fs::read_to_string(tools::repository("examples/redis.yaml")).unwrap();
    let image = tools::variable("PROCONSUL_TEST_SERVERS_IMAGE");
    for mut manifest in tools::documents(&source.replace("redis:8", &image)) {
        if manifest["kind"] == "ServiceRegistration" {
            manifest["spec"]["name"] = service.into();
        }
        app.ns.create(&manifest);
    }
    let pods = [0, 1, 2]
        .map(|n| app.ns.object("Pod", &format!("redis-{n}")).await_object("to run", Pod::running));
    for pod in &pods {
        app.instance_of("redis", pod).await_passing(&["alive", "ping", "pod-ready"]);
    }
    await_eq("the passing instances", || passing(app, service), &3);
    pods
}

fn passing(app: &App, service: &str) -> usize {
    items(&app.consul.agents()[0].get(&format!("health/service/{service}?passing"))).len()
}

/// Waits until Consul's DNS leads from `NAME.service.consul` to exactly these pods.
#[track_caller]
fn await_dns(name: &str, pods: &[&Pod], invariant: impl Fn()) {
    let server = Object::at("Pod", Some("consul"), "consul-server-0").status()["podIP"].take();
    let question = format!("nslookup -type=a {name}.service.consul. {}:8600; :", text(&server));
    let resolve = || -> BTreeSet<String> {
        invariant();
        let answer = pods[0].sh(&question);
        answer.lines().filter_map(|line| Some(line.split_once("Address: ")?.1.into())).collect()
    };
    await_eq(name, resolve, &pods.iter().map(|pod| pod.ip.clone()).collect());
}

/// Takes the instances out of the shared agents while there is still a controller to do it.
fn remove(app: &App) {
    let registration = app.ns.object("ServiceRegistration", "redis");
    registration.delete();
    registration.await_gone();
}

#[test]
fn the_primarys_name_follows_a_failover_while_all_three_stay_passing() {
    let mut app = App::new("failover");
    let release = Release::serving([&mut app]);
    release.install(&json!({"replicaCount": 1, "rbac": {"inPlace": true}}));
    let [old, new, other] = &deploy(&app, "redis");
    let all_pass = || assert_eq!(passing(&app, "redis"), 3);
    await_dns("primary.redis", &[old], all_pass);
    await_dns("replica.redis", &[new, other], all_pass);
    old.sh("redis-cli set greeting hello");
    await_eq("the replica's copy", || new.sh("redis-cli get greeting"), &"hello".into());

    new.sh("redis-cli replicaof no one");
    for replica in [old, other] {
        replica.sh("redis-cli replicaof redis-1.redis 6379");
    }

    await_dns("primary.redis", &[new], all_pass);
    await_dns("replica.redis", &[old, other], all_pass);
    let status = json!({"passing": 3, "problems": []});
    app.ns.object("ServiceRegistration", "redis").await_status(&status);
    remove(&app);
}

#[test]
fn a_hung_primary_comes_back_in_place_with_the_data_in_its_empty_dir() {
    let mut app = App::new("hung-redis");
    let release = Release::serving([&mut app]);
    release.install(&json!({"replicaCount": 1, "rbac": {"inPlace": true}}));
    let [primary, ..] = &deploy(&app, app.service());
    primary.sh("redis-cli set greeting hello");

    primary.sh("redis-cli client pause 600000 all");

    primary.object().await_object("to run a second time", |pod| {
        Pod::running(pod).filter(|_| pod["status"]["containerStatuses"][0]["restartCount"] == 1)
    });
    await_dns(&format!("primary.{}", app.service()), &[primary], || primary.assert_alive());
    assert_eq!(primary.sh("redis-cli get greeting"), "hello");
    let status = app.ns.object("CheckRestart", "redis").await_status(&json!({"restarts": 1}));
    assert_eq!(status["recentRestarts"][0]["container"], "redis");
    remove(&app);
}

#[test]
fn a_replica_that_loads_a_full_sync_gets_no_traffic_and_is_not_restarted() {
    let mut app = App::new("loading-redis");
    let release = Release::serving([&mut app]);
    release.install(&json!({"replicaCount": 1, "rbac": {"inPlace": true}}));
    let [primary, replica, _] = &deploy(&app, app.service());
    // Redis then takes ten seconds to load these keys, and answers between them.
    primary.sh("redis-cli config set rdbcompression no repl-diskless-sync-delay 0");
    primary.sh(r#"redis-cli eval "for n=1,500 do redis.call('setrange', n, 2000, 'x') end" 0"#);
    replica.sh("redis-cli config set key-load-delay 20000");
    replica.sh("redis-cli config set loading-process-events-interval-bytes 1024");

    // A replica that has taken a write of its own needs a full sync.
    replica.sh("redis-cli replicaof no one; redis-cli set stray 1");
    replica.sh("redis-cli replicaof redis-0.redis 6379");

    await_eq("the instances during the load", || passing(&app, app.service()), &2);
    await_eq("the instances after it", || passing(&app, app.service()), &3);
    assert_eq!(replica.object().status()["containerStatuses"][0]["restartCount"], 0);
    remove(&app);
}

#[test]
fn tags_that_cannot_work_are_refused_with_the_field_and_the_fix() {
    let ns = Namespace::new("check-tags");
    let role = json!({"name": "role", "tcp": {}, "ttl": "1m", "tags": {"passing": ["primary"]}});
    let apply = |spec: Value, check: Value| {
        let base = json!({"port": 80, "checks": [merged(role.clone(), &check)]});
        ns.dry_run(None, &manifests::registration("web", &merged(base, &spec)))
    };
    apply(json!({}), json!({"tags": {"failing": []}})).unwrap();

    let sidecar = json!({"connect": {"sidecarService": {"port": 81, "checks": [role]}}});
    for (spec, check, field, fix) in [
        (json!({"enableTagOverride": true}), json!({}), "spec.enableTagOverride", "remove one"),
        (json!({"provider": "Kubernetes"}), json!({}), "checks[].tags", "use provider: Consul"),
        (sidecar, json!({"name": "other"}), "sidecarService.checks", "move that check"),
        (json!({}), json!({"tags": {"passing": []}}), "checks[0].tags", "list one"),
        (json!({}), json!({"tags": {"passing": null}}), "checks[0].tags", "list one"),
        (json!({}), json!({"initialStatus": "Passing"}), "checks[0].initialStatus", "remove it"),
        (json!({}), json!({"tags": null}), "checks[0].ttl", "remove it"),
    ] {
        let message = apply(spec, check).expect_err(field).message;
        assert!(message.contains(field) && message.contains(fix), "{message}");
    }
}
