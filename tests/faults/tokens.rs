//! ACL tokens that change, lapse or fall short.

use crate::{harness::*, support::*};

const TOKEN_FILE: &str = "consul-token-file";

#[test]
fn a_revoked_and_rotated_token_harms_nothing_and_is_never_shown() {
    let (rig, _) = Rig::secured("rotate");
    let [old, new] = [(); 2].map(|()| rig.consul.documented_token());
    let controller = rig
        .launch()
        .file_flag(TOKEN_FILE, &old.secret)
        .env("RUST_LOG", "info,proconsul=trace")
        .start();
    let pods = rig.guard();

    rig.consul.revoke(&old);
    rig.app.registration().await_not_ready("ConsulForbidden");
    controller.rewrite(TOKEN_FILE, &format!("  {} \r\n\n", new.secret));

    rig.assert_unharmed_and_armed(&pods);
    for secret in [&old.secret, &new.secret] {
        assert!(!controller.log().contains(secret), "a token is in the log");
        rig.links.api.assert_none("a token went to Kubernetes", |call| call.body.contains(secret));
        rig.links.consul.assert_none("a token is in a URL", |call| call.path.contains(secret));
    }
}

#[test]
fn a_pod_deleted_while_the_token_was_revoked_leaves_the_catalog_too() {
    let (rig, _) = Rig::secured("revoked");
    let old = rig.consul.documented_token();
    let controller = rig.launch().file_flag(TOKEN_FILE, &old.secret).start();
    rig.app.deploy_passing::<2>();

    rig.consul.revoke(&old);
    rig.app.registration().await_not_ready("ConsulForbidden");
    let [survivor] = rig.app.scale();
    rig.app.registration().await_status(&json!({"matchedPods": 1}));
    controller.rewrite(TOKEN_FILE, &rig.consul.documented_token().secret);

    rig.app.await_passing(std::slice::from_ref(&survivor), &["alive", "pod-ready"]);
    // The agent syncs a service with the token that registered it, so this shows that the survivor's was replaced.
    survivor.script_exits(2);
    let passing = || rig.consul.agent.get(&format!("health/service/{}?passing", rig.app.service()));
    await_eq("the passing instances in the catalog", passing, &json!([]));
}

#[test]
fn a_refusal_to_register_names_the_right_and_the_service() {
    let (rig, _) = Rig::secured("names-right");
    let reader = rig.consul.token(r#"service_prefix "" { policy = "read" }"#);
    rig.app.run("web", &json!({}));
    let registration = rig.app.register(&json!({"name": "shop"}));

    for (mode, right) in [("agent", r#"service:write on "shop""#), ("catalog", "node:write on \"")]
    {
        let launch = rig.launch().flag("consul-mode", mode).file_flag(TOKEN_FILE, &reader.secret);
        let mut controller = launch.start();
        registration.await_problem("ConsulForbidden", &format!("the token needs {right}"));
        controller.stop();
    }
}

#[test]
fn a_token_that_lacks_a_right_is_reported_and_not_taken_for_an_empty_agent() {
    let (rig, _) = Rig::secured("no-right");
    let good = rig.consul.documented_token();
    let weak = rig
        .consul
        .token(r#"node_prefix "" { policy = "read" } agent_prefix "" { policy = "read" }"#);
    let controller = rig.launch().file_flag(TOKEN_FILE, &good.secret).start();
    let pods = rig.guard();

    controller.rewrite(TOKEN_FILE, &weak.secret);
    rig.app.registration().await_not_ready("ConsulForbidden");
    controller.rewrite(TOKEN_FILE, &good.secret);

    rig.assert_unharmed(&pods);
}
