//! Catalog mode: synthetic nodes, and what the controller does there in place of an agent.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, Mutex},
};

use tokio::{io::copy_bidirectional, net::TcpStream};

use crate::{harness::*, support::*};

const CHECKS: &[&str] = &["alive", "pod-ready"];

/// The reads that a poll makes when nothing changes, and when it has to read every check.
const POLL: &str = "/v1/health/";

fn rig(prefix: &str) -> Rig {
    Rig::new(prefix).in_mode(Mode::Catalog)
}

#[track_caller]
fn await_nodes_of(rig: &Rig, pods: &[Pod]) {
    let mut names: Vec<_> = pods.iter().map(|pod| synthetic_node(rig.owner(), &pod.node)).collect();
    names.sort();
    await_eq("the synthetic nodes", || rig.consul.agent.synthetic_nodes(rig.owner()), &names);
}

#[test]
fn each_node_with_an_instance_has_a_bare_synthetic_node_and_no_other_has() {
    let rig = rig("synthetic");
    let mut controller = rig.start();
    let nodes = Consul::shared();
    let pods: Vec<_> = nodes
        .nodes()
        .iter()
        .map(|node| rig.app.run(&format!("on-{node}"), &json!({"nodeName": node})))
        .collect();
    rig.app.register(&json!({}));

    await_nodes_of(&rig, &pods);
    rig.app.await_passing(&pods, &["pod-ready"]);
    let name = synthetic_node(rig.owner(), &pods[0].node);
    let meta = rig.consul.agent.get(&format!("catalog/node/{name}"))["Node"]["Meta"].take();
    assert!(meta.as_object().is_none_or(serde_json::Map::is_empty), "{meta}");
    let checks = rig.consul.agent.get(&format!("health/node/{name}"));
    assert_eq!(items(&checks).len(), 1, "the node has a check of its own: {checks}");

    pods[0].object().delete();
    await_nodes_of(&rig, &pods[1..]);

    // What a successor finds: an orphan, and a node that was emptied and not yet removed.
    controller.stop();
    for pod in &pods[1..] {
        pod.object().delete();
    }
    let foreign = synthetic_node(&format!("{}-2", rig.owner()), &pods[0].node);
    let service =
        json!({"Service": "theirs", "Meta": {"proconsul-owner": format!("{}-2", rig.owner())}});
    for node in [json!({"Node": name}), json!({"Node": foreign, "Service": service})] {
        rig.consul.agent.put("catalog/register", &merged(node, &json!({"Address": "127.0.0.1"})));
    }
    let _successor = rig.start();
    await_eq("the nodes", || rig.consul.agent.synthetic_nodes(rig.owner()), &vec![foreign]);
    assert_eq!(rig.consul.agent.catalog("theirs"), ["theirs"]);
}

#[test]
fn changes_made_by_hand_are_undone_and_restart_nothing() {
    let rig = rig("catalog-by-hand");
    let _controller = rig.start();
    let [pod] = rig.app.deploy_passing();
    rig.app.watch(&json!({"checks": CHECKS}));
    let instance = rig.app.instance(&pod);
    let original = merged(instance.service(), &json!({"CreateIndex": null, "ModifyIndex": null}));
    let check = |name: &str| json!({"Check": {"CheckID": instance.check_id(name), "Name": name, "ServiceID": instance.id, "Status": "critical"}});

    for (verb, change) in [
        ("deregister", json!({"ServiceID": instance.id})),
        ("deregister", json!({"CheckID": instance.check_id("alive")})),
        ("deregister", json!({})),
        ("register", check("alive")),
        ("register", check("pod-ready")),
        ("register", check("stray")),
        ("register", json!({"Service": merged(original.clone(), &json!({"Port": 1}))})),
    ] {
        let mut body = merged(json!({"Node": synthetic_node(rig.owner(), &pod.node)}), &change);
        if verb == "register" {
            body["SkipNodeUpdate"] = true.into();
        }
        rig.consul.agent.put(&format!("catalog/{verb}"), &body);

        instance.await_service(&original);
        instance.await_passing(CHECKS);
    }

    rig.app.assert_spared(&pod);
    rig.links.api.assert_none("a pod was deleted", Call::deletes_a_pod);
}

#[test]
fn a_node_that_a_real_agent_owns_is_never_written() {
    let ns = Namespace::new("taken");
    let pod = ns.run("web", &manifests::web_pod(&json!({})));
    let consul = ConsulPod::start_as(&ns, &synthetic_node(&ns.name, &pod.node));
    let rig = Rig::around(consul, ns).in_mode(Mode::Catalog);
    await_nodes_of(&rig, std::slice::from_ref(&pod));
    let _controller = rig.start();

    let registration = rig.app.register_checks(&[script_check()]);

    assert!(registration.await_not_ready("NodeTaken").contains(&pod.node));
    registration.delete();
    registration.await_gone();
    rig.links.consul.await_calls(3, POLL);
    rig.links.consul.assert_none("Consul was written to", Call::is_write);
}

#[test]
fn a_status_is_written_when_it_changes_and_mere_output_once_a_minute_even_by_a_successor() {
    let rig = rig("catalog-idle");
    let mut leader = rig.start();
    let (_standby, links) = rig.start_standby();
    let pods = rig.app.deploy_passing::<1>();
    let instance = rig.app.instance(&pods[0]);
    pods[0].script_exits(1);
    instance.await_check("alive", "warning", "exits 1");
    let since = Instant::now();

    // Each run prints something new.
    instance.await_runs(4);
    let writes = rig.links.consul.calls(|call| call.at >= since && call.is_write());
    assert!(writes.len() as u64 <= since.elapsed().as_secs() / 50, "{writes:#?}");

    leader.stop();
    let since = Instant::now();
    instance.await_runs_while(5, || assert_eq!(instance.check("alive")["Status"], "warning"));
    let writes = links.consul.calls(Call::is_write);
    assert!(writes.len() as u64 <= 1 + since.elapsed().as_secs() / 50, "{writes:#?}");
    links.assert_nothing_removed();
}

#[test]
fn a_script_that_gives_no_result_for_its_ttl_is_critical_and_restarts_nothing() {
    let rig = rig("catalog-ttl");
    let _controller = rig.start();
    let pods = rig.app.deploy::<1>();
    rig.app.register_checks(&[merged(script_check(), &json!({"timeout": "5s", "ttl": "7s"}))]);
    rig.app.await_passing(&pods, CHECKS);
    rig.app.watch(&json!({}));

    rig.links.api.inject(Fault::ExecForbidden);

    rig.app.instance(&pods[0]).await_check("alive", "critical", "TTL expired");
    rig.links.api.await_calls(2, "/exec?");
    rig.links.api.inject(Fault::None);
    rig.app.await_passing(&pods, CHECKS);
    rig.links.api.assert_none("a pod was deleted", Call::deletes_a_pod);
}

#[test]
fn servers_behind_a_load_balancer_are_one_consul() {
    let (rig, peer) = Rig::with_peer("catalog-balanced");
    let rig = rig.in_mode(Mode::Catalog);
    rig.links.consul.balance(&[&rig.consul.agent, &peer.agent]);
    let _controller = rig.start();

    let [pod] = rig.app.deploy_passing();

    rig.app.assert_spared(&pod);
    rig.app.registration().await_ready("Registered");
    rig.app.await_exactly(&rig.app.scale::<0>());
    await_nodes_of(&rig, &[]);
}

#[test]
fn the_number_of_reads_does_not_grow_with_pods_or_services() {
    let rig = rig("catalog-reads");
    let _controller = rig.start();
    let _node = made_up::add_node(&rig, "True");
    let registration = rig.app.register(&json!({"name": "${pod.name}"}));
    let is_poll = |call: &&Call| call.path.starts_with(POLL);
    // Adds pods, and returns the different things that are read from then on.
    let reads_with = |pods: Range<usize>| {
        let all = pods.end;
        for index in pods {
            made_up::add_pod_at(&rig, &format!("pod-{index}"), &["127.0.0.1"]);
        }
        registration.await_status(&json!({"passing": all}));
        rig.links.consul.await_calls(2, POLL);
        let since = Instant::now();
        rig.links.consul.await_calls(2, "/v1/catalog/nodes");
        rig.links.consul.await_calls(2, POLL);
        let reads = rig.links.consul.calls(|call| call.at >= since);
        // A poll is one read, and a resync adds the servers, the nodes and the one node in use.
        assert!(reads.len() <= 4 * (reads.iter().filter(is_poll).count() + 1), "{reads:#?}");
        let paths = reads.iter().filter_map(|call| call.path.split('?').next());
        paths.map(String::from).collect::<BTreeSet<_>>()
    };

    assert_eq!(reads_with(0..1), reads_with(1..30));
}

#[test]
fn a_connection_to_a_server_with_no_leader_is_given_up_for_another() {
    let rig = rig("leaderless");
    let stray = ConsulPod::start_leaderless(&rig.app.ns);
    // As a Service does, it picks a server for each connection.
    let pick = Arc::new(Mutex::new(stray.agent.address));
    let picked = pick.clone();
    let balancer = runtime::listen(move |mut near| {
        let server = *picked.lock().unwrap();
        async move { copy_bidirectional(&mut near, &mut TcpStream::connect(server).await?).await }
    });
    let _controller = rig.launch().flag("consul-address", &balancer.to_string()).start();
    let pods = [rig.app.run("web", &json!({}))];
    rig.app.register(&json!({})).await_not_ready("ConsulError");

    *pick.lock().unwrap() = rig.consul.agent.address;

    rig.app.await_passing(&pods, &["pod-ready"]);
}

#[test]
fn under_a_limit_on_reads_it_slows_down_says_so_and_recovers() {
    let rig = rig("rate-limit");
    let _controller = rig.start();
    let [pod] = rig.app.deploy_passing();
    rig.app.watch(&json!({}));

    rig.links.consul.edit_replies(|path, code, body| {
        if path.contains("leader") {
            (*code, *body) = (429, "rate limit exceeded, try again later".into());
        }
    });
    rig.app.registration().await_not_ready("ConsulRateLimited");
    let since = Instant::now();
    rig.links.consul.await_calls(2, POLL);
    let others = rig.links.consul.calls(|call| call.at >= since && !call.path.starts_with(POLL));
    assert!(others.len() <= 2, "{others:#?}");
    rig.links.consul.stop_editing();

    rig.app.registration().await_ready("Registered");
    rig.app.assert_spared(&pod);
    rig.links.assert_nothing_removed();
}
