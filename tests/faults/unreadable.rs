//! Objects that the API server stores, and that our libraries cannot read as they are.

use crate::{harness::*, support::*};

/// Later than any time that `jiff` has.
const THE_END: &str = "9999-12-31T23:59:59Z";

#[test]
fn each_affects_only_itself_and_a_lost_record_of_restarts_restarts_nothing() {
    let rig = Rig::new("unreadable");
    let (ns, app) = (&rig.app.ns, &rig.app);
    let _node = made_up::add_node(&rig, "True");
    let odd = ns.create(&merged(
        json!({"kind": "Pod", "metadata": {"name": "odd"}}),
        &json!({"spec": manifests::web_pod(&json!({"nodeName": ns.name, "terminationGracePeriodSeconds": 0}))["spec"]}),
    ));
    odd.patch_status(&json!({"startTime": THE_END, "conditions": [{"type": "Odd", "status": "True", "lastTransitionTime": THE_END}]}));
    ns.create(&manifests::resource(
        "Lease",
        "proconsul",
        &json!({"renewTime": "9999-12-31T23:59:59.000000Z"}),
    ));
    let deep = format!("{}1{}", r#"{"a":"#.repeat(200), "}".repeat(200));
    let spec = json!({"port": 80, "connect": {"sidecarService": {"port": 81, "proxy": {"config": "DEEP"}}}});
    let manifest = merged(
        manifests::registration("deep", &spec),
        &json!({"apiVersion": "proconsul.dev/v1alpha1"}),
    );
    let manifest = manifest.to_string().replace(r#""DEEP""#, &deep);
    tools::run("kubectl", &["create", "--namespace", &ns.name, "--filename=-"], &manifest);
    let policy = ns.create(&manifests::policy("web", &json!({})));
    let restart = json!({"pod": "gone", "uid": "0", "node": "", "check": "alive", "action": "Delete", "output": "", "startedAt": "9999-12-31T23:59:59.000000Z"});
    policy.patch_status(&json!({"recentRestarts": [restart]}));

    let _controller = rig.start();

    let [pod] = app.deploy_passing();
    let reason = [
        "get",
        "svcreg/deep",
        "--namespace",
        &ns.name,
        "--output=jsonpath={.status.conditions[0].reason}",
    ];
    await_eq("the reason", || tools::run("kubectl", &reason, ""), &"InvalidSpec".into());
    assert!(policy.await_not_ready("InvalidStatus").contains("status.recentRestarts"));
    app.fail_and_survive(&pod);
    assert_eq!(policy.status()["recentRestarts"][0], restart);

    policy.patch_status(&json!({"recentRestarts": null}));
    pod.await_deleted();
    tools::run("kubectl", &["delete", "svcreg/deep", "--namespace", &ns.name, "--timeout=1m"], "");
}
