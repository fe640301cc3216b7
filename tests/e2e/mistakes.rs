//! A registration that cannot be followed removes nothing, and says why.

use crate::support::*;

#[test]
fn a_broken_edit_removes_nothing_and_status_names_it() {
    let app = App::new("broken");
    let [pod] = app.deploy_passing();
    let (registration, instance) = (app.registration(), app.instance(&pod));
    let before = instance.service();
    let good = json!({"name": app.service(), "port": "http", "container": "web"});

    for (mistake, reason, words) in [
        (json!({"port": "absent-port"}), "PortNotFound", "absent-port"),
        (json!({"container": "absent-container"}), "ContainerNotFound", "absent-container"),
        (json!({"name": "${pod.labels.absent-label}"}), "MissingValue", "absent-label"),
        (json!({"name": "${pod.uid}-${pod.uid}"}), "InvalidValue", pod.uid.as_str()),
    ] {
        registration.edit(&merged(good.clone(), &mistake));
        registration.await_not_ready(reason);
        assert_eq!(registration.await_problem(reason, words)["pod"], pod.name);
        instance.await_runs_while(1, || assert_eq!(instance.service(), before));
    }

    registration.edit(&good);
    registration.await_ready("Registered");
}

#[test]
fn an_unknown_key_is_refused_or_reported_and_affects_no_other_registration() {
    let app = App::new("unknown-key");
    let pod = app.run("web", &json!({}));
    let manifest = manifests::registration(
        "bad",
        &json!({"name": app.service(), "tags": ["${pod.nonsense}"]}),
    );
    match api::post(None, Some(&app.ns.name), &manifest, "") {
        Err(refusal) => assert!(refusal.message.contains("tags"), "{refusal:?}"),
        Ok(_) => assert!(
            app.ns
                .object("ServiceRegistration", "bad")
                .await_not_ready("InvalidSpec")
                .contains("nonsense")
        ),
    }

    app.register(&json!({})).await_ready("Registered");

    app.await_exactly(&[pod]);
}

#[test]
fn a_pod_that_loses_a_label_stays_in_consul_and_is_not_restarted() {
    let app = App::new("lost-label");
    let [pod, other] = app.deploy();
    for pod in [&pod, &other] {
        pod.label("track", Some("blue"));
    }
    let registration =
        app.register(&json!({"tags": ["${pod.labels.track}"], "checks": [script_check()]}));
    app.await_passing(&[pod.clone(), other.clone()], &["alive", "pod-ready"]);
    app.watch(&json!({}));

    pod.label("track", None);
    other.label("track", Some("green"));

    assert_eq!(registration.await_problem("MissingValue", "track")["pod"], pod.name);
    app.instance(&other).await_service(&json!({"Tags": ["green"]}));
    app.fail_and_survive(&pod);
    assert_eq!(app.instance(&pod).service()["Tags"], json!(["blue"]));

    pod.object().delete();
    app.instance(&pod).await_gone();
}
