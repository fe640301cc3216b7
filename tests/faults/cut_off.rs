//! An agent that answers, and cannot reach the servers. Clients see only the catalog.

use crate::{harness::*, support::*};

#[test]
fn its_gates_stay_shut_and_its_dead_pods_leave_the_catalog_through_another_agent() {
    let rig = Rig::new("cut-off");
    let (ns, server) = (&rig.app.ns, &rig.consul.agent);
    let client = rig.consul.start_client(ns);
    let links = Links::to(&client.agent);
    let shared = Consul::shared();
    let (label, nodes) = (format!("test.proconsul.dev/{}", ns.name), shared.nodes());
    for (node, links) in nodes.iter().zip([&links, &rig.links]) {
        let labels = json!({&label: links.consul.address.port().to_string()});
        Object::at("Node", None, node).patch(&json!({"metadata": {"labels": labels}}));
    }
    let address = format!("http://127.0.0.1:${{node.labels.{label}}}");
    let _controller = rig.launch().flag("consul-address", &address).start();
    let gated = json!({"nodeName": nodes[0], "readinessGates": [{"conditionType": GATE}]});
    let old = rig.app.run("old", &gated);
    let registration = rig.app.register(&json!({}));
    old.await_gate_open();
    let id = |pod| Instance::new(server, "web", pod).id;
    assert_eq!(server.catalog(rig.app.service()), [id(&old)]);

    client.cut_off();
    let new = rig.app.run("new", &gated);

    Instance::new(&client.agent, "web", &new).await_passing(&["pod-ready"]);
    registration.await_not_ready("CatalogOutOfSync");
    old.assert_gate(true);
    old.object().delete();
    await_that("an empty catalog", || server.catalog(rig.app.service()), Vec::is_empty);
    new.assert_gate(false);

    client.rejoin();
    new.await_gate_open();
    assert_eq!(server.catalog(rig.app.service()), [id(&new)]);
    registration.await_ready("Registered");
}

#[test]
fn a_token_that_may_not_read_nodes_still_opens_gates_and_status_says_what_it_lacks() {
    let (rig, _) = Rig::secured("hidden");
    let token = rig.consul.token(r#"service_prefix "" { policy = "write" }"#);
    let _controller = rig.launch().file_flag("consul-token-file", &token.secret).start();
    let pod = rig.app.run_gated();

    let registration = rig.app.register(&json!({}));

    registration.await_problem("CatalogHidden", "node");
    pod.await_gate_open();
}
