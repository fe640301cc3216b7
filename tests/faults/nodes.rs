//! Nodes that come, go and fail. They are made up, and no kubelet runs their pods.

use crate::{
    harness::{made_up::*, *},
    support::*,
};

fn start_with_an_agent_per_node(rig: &Rig) -> Controller {
    let address =
        format!("http://${{node.labels.{AGENT_LABEL}}}:{}", rig.links.consul.address.port());
    rig.launch().flag("consul-address", &address).start()
}

#[test]
fn a_new_node_is_swept_and_served_and_forgotten_when_it_goes() {
    let rig = Rig::new("node-joins");
    let _controller = start_with_an_agent_per_node(&rig);
    let orphan = rig.consul.agent.plant_orphan(rig.owner(), &rig.app.ns.name);
    let registration = rig.app.register(&json!({}));
    registration.await_ready("NoMatchingPods");

    let node = add_node(&rig, "True");
    await_eq("the orphan's presence", || rig.consul.agent.has(&orphan), &false);

    let pod = add_pod(&rig);
    rig.app.await_exactly(std::slice::from_ref(&pod));

    pod.object().delete_now();
    rig.app.await_exactly(&[]);
    drop(node);
    let recent = || rig.links.consul.calls(|call| call.at.elapsed() < Duration::from_secs(4)).len();
    await_eq("the number of recent calls to its agent", recent, &0);
}

#[test]
fn a_pod_whose_node_is_unknown_waits_for_it() {
    let rig = Rig::new("node-late");
    let _controller = start_with_an_agent_per_node(&rig);
    let pod = add_pod(&rig);
    let registration = rig.app.register(&json!({}));
    registration.await_not_ready("NodeNotFound");

    let _node = add_node(&rig, "True");

    registration.await_ready("Registered");
    rig.app.await_exactly(&[pod]);
}

#[test]
fn no_pod_is_restarted_while_its_node_is_not_ready_or_in_maintenance() {
    let rig = Rig::new("node-down");
    let _controller = rig.start();
    let node = add_node(&rig, "False");
    let pod = add_pod(&rig);
    // The pod's address is the agent's own loopback, where nothing listens on this port.
    rig.app
        .register_checks(&[json!({"name": "port", "interval": "1s", "timeout": "1s", "tcp": {}})]);
    // No kubelet is there to give a second opinion.
    let policy = rig.app.watch(&json!({"allowUnmanaged": true, "secondOpinion": false}));
    let maintenance =
        |on: bool| rig.consul.agent.put(&format!("agent/maintenance?enable={on}"), &Value::Null);

    policy.await_throttled("NodeNotReady");
    maintenance(true);
    rig.links.consul.await_polls(3);
    set_ready(&node, "True");
    policy.await_throttled("Maintenance");
    rig.links.consul.await_polls(3);
    rig.links.assert_nothing_removed();

    maintenance(false);
    pod.await_deleted();
}

#[test]
fn a_dual_stack_pod_is_advertised_and_probed_in_the_family_that_is_asked_for() {
    let rig = Rig::new("ipv6");
    let _controller = rig.start();
    let _node = add_node(&rig, "True");
    let instance = rig.app.instance(&add_pod_at(&rig, "made-up", &["::1", "127.0.0.1"]));
    let registration = rig
        .app
        .register_checks(&[http_check(), json!({"name": "port", "interval": "1s", "tcp": {}})]);

    // Nothing listens on the agent's own loopback, and each failure says what was dialled.
    instance.await_service(&json!({"Address": "::1"}));
    instance.await_check("page", "critical", "http://[::1]:8080/health");
    instance.await_check("port", "critical", "[::1]:8080");
    rig.assert_settles();

    registration.edit(&json!({"ipFamily": "IPv4"}));
    instance.await_service(&json!({"Address": "127.0.0.1"}));
    instance.await_check("page", "critical", "http://127.0.0.1:8080/health");
}
