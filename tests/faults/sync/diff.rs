//! `proconsul diff`.

use super::rig::endpoints;
use crate::{harness::*, support::*};

in_consul_modes!(it_shows_what_a_registration_would_add_change_and_remove);

fn it_shows_what_a_registration_would_add_change_and_remove(mode: Mode) {
    let rig = Rig::new("diff").in_mode(mode);
    let [pod] = rig.app.deploy();
    let registration = rig.app.register_checks(&[script_check()]);
    let diff = |code| {
        let since = Instant::now();
        let report = rig.launch().diff(&[], code);
        rig.links.assert_no_change_since(since);
        rig.links
            .api
            .assert_none("a script ran", |it| it.at >= since && it.path.contains("/exec?"));
        report
    };
    assert!(diff(1).contains(&format!("+ {} {}", rig.app.service(), rig.app.instance(&pod).id)));

    let mut controller = rig.start();
    rig.app.await_passing(std::slice::from_ref(&pod), &["alive", "pod-ready"]);
    controller.stop();
    assert!(diff(0).contains("1 unchanged"));

    registration.edit(&json!({"checks": [merged(script_check(), &json!({"interval": "9s"}))]}));
    assert!(diff(1).contains("the definition of a check"));
    registration.edit(&json!({"tags": ["new"], "checks": null}));
    let report = diff(1);
    assert!(
        report.contains(r#"tags: [] -> ["new"]"#) && report.contains("check alive: removed"),
        "{report}"
    );
    registration.edit(&json!({"port": "missing"}));
    assert!(diff(0).contains("no port named missing"), "what cannot be built would stay");
    registration.edit(&json!({"selector": {"matchLabels": {"app": "other"}}}));
    assert!(diff(1).contains("1 to remove"));
}

#[test]
fn it_shows_how_the_sync_differs_and_does_not_take_a_blind_token_for_an_empty_node() {
    let (rig, _) = Rig::secured("diff-sync");
    let rig = rig.in_mode(Mode::Catalog);
    let [_, slice] = rig.add_service("web", &json!({}), &["192.0.2.1"]);
    let id = rig.plant("web", "192.0.2.1");
    slice.patch(&endpoints(&["192.0.2.1!", "192.0.2.2"]));
    let launch = |rules: &str| {
        rig.syncing(&rig.links, ", k8sTag: eu")
            .file_flag("consul-token-file", &rig.consul.token(rules).secret)
    };

    let reader = r#"node_prefix "" { policy = "read" } service_prefix "" { policy = "read" }"#;
    let report: Value = serde_json::from_str(&launch(reader).diff(&["-o", "json"], 1)).unwrap();
    let of = |action: &str| {
        items(&report["differences"]).iter().find(|it| it["action"] == action).unwrap()
    };
    assert_eq!(of("add")["details"], json!(["at 192.0.2.2 port 8080"]));
    assert_eq!(of("change")["id"], id);
    assert_eq!(
        of("change")["details"],
        json!([r#"tags: ["k8s"] -> ["eu"]"#, "check pod-ready: passing -> critical"])
    );

    let report = launch(r#"node_prefix "proconsul-" { policy = "read" }"#).diff(&[], 2);
    assert!(
        report.contains("may not read the node k8s-sync") && report.contains("0 to add"),
        "{report}"
    );
}
