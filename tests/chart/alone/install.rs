//! The ways to install.

use crate::{release::*, support::*};

#[test]
fn helm_install_alone_is_enough_even_where_pods_must_be_restricted() {
    let release = Release::alone();
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    Object::at("Namespace", None, &release.ns.name).patch(&json!({"metadata": {"labels": labels}}));

    release.install(&json!({}));

    let app = App::new("helm-alone");
    assert_does_the_whole_job(&app);
    app.registration().await_ready("Registered");
    // The status may still be the one from before the replacement, and then turns to Registering once more.
    await_that(
        "kubectl's table to show the service",
        || tools::run("kubectl", &["get", "svcreg,chkrst", "--namespace", &app.ns.name], ""),
        |table| table.contains(app.service()) && table.contains("Registered"),
    );
    unregister(&app);
}

#[test]
fn helm_install_works_after_kubectl_has_applied_the_crds() {
    let release = Release::alone();
    tools::run("kubectl", &["apply", "--filename=crds/"], "");

    release.install(&json!({"replicaCount": 1}));

    let app = App::new("crds-first");
    // One rule of each kind that the oldest Kubernetes could take differently.
    for mistake in [json!({"port": "80"}), json!({"connect": {"native": true}})] {
        let refusal = app.ns.dry_run(None, &manifests::registration("bad", &mistake)).unwrap_err();
        assert!(refusal.message.contains("spec.port"), "{refusal:?}");
    }
    assert_does_the_whole_job(&app);
    unregister(&app);
}
