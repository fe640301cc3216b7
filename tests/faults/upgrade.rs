//! The last release hands over to this code, which finds nothing to write.

use crate::{harness::*, identity, support::*};

in_consul_modes!(instances_sidecars_and_stored_tokens_are_adopted_as_they_are);

fn instances_sidecars_and_stored_tokens_are_adopted_as_they_are(mode: Mode) {
    let rig = Rig::secured("adopt").0.in_mode(mode);
    let controllers = AuthMethod::for_controllers(&rig.consul, &rig.app.ns, mode);
    let workloads = AuthMethod::for_workloads(&rig.consul, &rig.app.ns);
    let launch = || identity::with_workload_tokens(identity::logging_in(&rig, &rig.links));
    let mut old = launch().released().start();
    let pods = [identity::run_with_own_account(&rig)];
    let proxy = json!({"config": {"n": 1}, "upstreams": [{"destinationName": "db", "localBindPort": 9191}]});
    rig.app.register(&json!({
        "tags": ["${pod.name}"], "meta": {"node": "${node.name}"}, "weights": {"passing": 3},
        "taggedAddresses": {"wan": "localhost:443"}, "checks": [shell_check("alive", "echo >>/tmp/runs")],
        "connect": {"sidecarService": {"port": 21000, "disableDefaultTCPCheck": true, "proxy": proxy}},
    }));
    rig.app.instance(&pods[0]).await_passing(&["alive", "pod-ready"]);
    rig.app.instance(&pods[0]).sidecar().await_passing(&["sidecar-alias"]);
    rig.app.registration().await_ready("Registered");
    let tokens = (controllers.await_tokens::<1>(), workloads.await_tokens::<1>());
    old.stop();

    let since = Instant::now();
    let _new = launch().start();

    rig.links
        .consul
        .await_calls(3, if mode == Mode::Agent { "/agent/services" } else { "/catalog/nodes" });
    pods[0].await_runs_while(2, || ());
    rig.links
        .consul
        .assert_none("Consul was written to", |call| call.at >= since && call.is_change());
    assert_eq!((controllers.await_tokens(), workloads.await_tokens()), tokens);
    rig.app.registration().await_status(&json!({"passing": 1, "problems": []}));
}
