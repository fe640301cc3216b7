//! From the last release to this code, as the docs say to do it.

use crate::{release::*, support::*};

const CHECKS: &[&str] = &["alive", "page", "pod-ready"];

/// Before 1.34, Kubernetes refuses the released rule for ports as too costly, so there it is left out.
fn apply_released_crds() {
    fn drop_port_rules(schema: &mut Value) {
        if schema["x-kubernetes-int-or-string"] == true {
            schema["x-kubernetes-validations"].take();
        }
        match schema {
            Value::Object(fields) => fields.values_mut().for_each(drop_port_rules),
            Value::Array(items) => items.iter_mut().for_each(drop_port_rules),
            _ => {}
        }
    }
    let source = std::fs::read_to_string(tools::released("crds/proconsul.yaml")).unwrap();
    for mut crd in tools::documents(&source) {
        if tools::variable("KUBERNETES_VERSION").as_str() < "1.34" {
            drop_port_rules(&mut crd);
        }
        tools::run("kubectl", &["create", "--filename=-"], &crd.to_string());
    }
}

#[test]
fn in_every_mode_nothing_is_rewritten_and_nothing_that_was_stored_is_lost() {
    let release = Release::alone();
    apply_released_crds();
    release.install_released(&values_for_every_mode());
    let mut apps = guard(apps_in_every_mode("upgrade"));
    for (_, [pod]) in &apps {
        pod.script_exits(2);
    }
    let records = apps.each_mut().map(|(app, pods)| {
        pods[0].await_deleted();
        *pods = app.await_pods();
        app.await_passing(pods, CHECKS);
        let policy = app.ns.object("CheckRestart", "web");
        policy.await_status(&json!({"restarts": 1}))["recentRestarts"].take()
    });
    // Today's CRD would not take this one anew.
    let spec = json!({"selector": {"matchLabels": {"app": "none"}}, "connect": {"native": true}});
    let outlawed = apps[0].0.ns.create(&manifests::registration("outlawed", &spec));
    outlawed.await_ready("NoMatchingPods");

    without_a_blip(&apps.each_ref().map(|(app, pods)| (app, &pods[..])), || {
        tools::run(
            "kubectl",
            &["apply", "--server-side", "--force-conflicts", "--filename=crds/"],
            "",
        );
        release.upgrade(&values_for_every_mode());
        for (app, [pod]) in &apps {
            app.assert_spared(pod);
        }
    });

    for pod in release.pods() {
        let metrics = Metrics::scrape(forward::forward(&pod, 8080));
        for call in ["register", "deregister"] {
            let calls = metrics.sum(&format!("proconsul_consul_calls_total{{call=\"{call}\"}}"));
            assert_eq!(calls, Some(0.0), "{call}");
        }
    }
    outlawed.edit(&json!({"tags": ["edited"]}));
    outlawed.await_ready("NoMatchingPods");
    outlawed.delete();
    outlawed.await_gone();
    for (app, pods) in &apps {
        app.await_passing(pods, CHECKS);
        pods[0].serves("health", false);
    }
    for ((app, _), record) in apps.iter().zip(records) {
        let status = app.ns.object("CheckRestart", "web").await_status(&json!({"restarts": 2}));
        assert!(items(&status["recentRestarts"]).contains(&record[0]), "{status}");
        unregister(app);
    }
}
