//! A release that is limited to some namespaces.

use crate::{release::*, support::*};

#[test]
fn it_has_rights_and_acts_only_in_its_namespaces_which_can_still_be_deleted() {
    let (mut watched, other) = (App::new("watched"), App::new("unwatched"));
    let mut survivor = App::new("survivor");
    let release = Release::serving([&mut watched, &mut survivor]);
    // Every value that makes a Role in a namespace.
    let values = json!({
        "replicaCount": 1,
        "rbac": {"restarts": [watched.ns.name]},
        "imports": {"enabled": true},
        "syncCatalog": {
            "enabled": true, "consulNodeName": release.ns.name,
            "writeNamespace": watched.ns.name, "k8sPrefix": "consul-",
        },
    });
    release.install(&values);
    assert!(!release.notes().contains("WARNING"));
    other.run("web", &json!({}));
    let ignored = other.register(&json!({}));

    assert_does_the_whole_job(&watched);

    other.await_exactly(&[]);
    assert_eq!(ignored.get()["metadata"]["finalizers"], Value::Null);
    let may = |app: &App, action: &[&str]| release.may(&app.ns, action);
    for action in
        [&["list", "pods"][..], &["delete", "pods"], &["create", "pods", "--subresource=exec"]]
    {
        assert!(may(&watched, action) && !may(&other, action), "{action:?}");
    }
    assert!(!may(&watched, &["get", "secrets"]));

    watched.ns.delete();
    watched.await_exactly(&[]);

    // The namespace took the right to list its pods with it, which a new replica must get past.
    release.upgrade(&merged(values, &json!({"logFormat": "json"})));
    let notes = release.notes();
    assert!(notes.contains(&format!("no rights in them: {}.", watched.ns.name)), "{notes}");
    let pod = survivor.run("web", &json!({}));
    survivor.register(&json!({}));
    survivor.await_exactly(&[pod]);
    unregister(&survivor);
}

#[test]
fn without_a_cluster_to_ask_an_upgrade_takes_every_namespace_to_exist() {
    let arguments = ["template", "charts/proconsul", "--kube-version=1.34.0", "--is-upgrade"];
    let yaml = tools::run("helm", &[&arguments[..], &["--set=namespaces={shop}"]].concat(), "");

    let is_its_role = |it: &Value| it["kind"] == "Role" && it["metadata"]["namespace"] == "shop";
    assert!(tools::documents(&yaml).iter().any(is_its_role), "{yaml}");
}
