//! The readiness gate, when Consul says too little.

use crate::{harness::*, support::*};

/// Whether a call sets a pod's gate to this status.
fn sets_gate(call: &Call, status: &str) -> bool {
    call.path.contains("/pods/") && call.body.contains(GATE) && call.body.contains(status)
}

#[test]
fn a_missing_check_keeps_the_gate_shut_and_an_outage_does_not_shut_it() {
    let rig = Rig::new("gate-faults");
    let _controller = rig.start();
    let pod = rig.app.run_gated();
    let instance = rig.app.instance(&pod);
    rig.links.consul.hide_check(instance.check_id("page"));
    let registration = rig.app.register(&json!({
        "checks": [merged(http_check(), &json!({"onUpdate": "Ignore"}))], "readinessGate": {"mode": "Always"},
    }));

    instance.await_check("pod-ready", "passing", "");
    pod.await_gate_shut("WaitingForChecks", "page");
    rig.links.consul.await_polls(4);
    rig.links.api.assert_none("the gate opened", |call| sets_gate(call, "\"True\""));

    rig.links.consul.stop_editing();
    pod.await_gate_open();
    assert!(!rig.links.api.calls(|call| sets_gate(call, "\"True\"")).is_empty());

    let since = Instant::now();
    rig.consul.kill();
    registration.await_not_ready("ConsulUnreachable");
    rig.links.consul.await_calls(3, "/v1/agent/");
    rig.links
        .api
        .assert_none("the gate shut", |call| call.at >= since && sets_gate(call, "\"False\""));
    pod.assert_gate(true);
}
