//! What a restart does, and what happens when Kubernetes refuses it.

use crate::support::*;

#[test]
fn report_emits_one_event_for_each_episode_and_changes_nothing() {
    let app = App::new("report");
    let [pod] = app.deploy_passing();
    let policy = app.watch(&json!({"action": "Report"}));

    for episode in 1..=2 {
        app.fail_and_survive(&pod);
        app.ns.await_warnings("CheckRestart", "Pod", &pod.name, episode);
        pod.script_exits(0);
        policy.await_status(&json!({"failingPods": 0, "budget": {"used": 0}, "inProgress": []}));
    }
}

#[test]
fn a_pod_that_nothing_would_recreate_is_only_reported_unless_allowed() {
    let app = App::new("unmanaged");
    let pod = app.run("web", &json!({}));
    app.register_checks(&[script_check()]);
    let policy = app.watch(&json!({}));

    app.fail_and_survive(&pod);
    app.ns.await_warnings("CheckRestart", "Pod", &pod.name, 1);
    policy.await_throttled("UnmanagedPod");

    policy.edit(&json!({"allowUnmanaged": true}));
    pod.await_deleted();
}

#[test]
fn evict_honours_a_disruption_budget_without_taking_the_pod_out_of_consul() {
    let app = App::new("evict");
    let [pod] = app.deploy_passing();
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}});
    let disruption_budget =
        app.ns.create(&manifests::resource("PodDisruptionBudget", "web", &spec));
    disruption_budget.await_status(&json!({"currentHealthy": 1, "disruptionsAllowed": 0}));
    let policy = app.watch(&json!({"action": "Evict"}));

    app.fail_and_survive(&pod);
    policy.await_throttled("RestartRefused");
    app.assert_spared(&pod);
    policy.await_status(&json!({"restarts": 0, "budget": {"used": 0}}));

    disruption_budget.edit(&json!({"minAvailable": 0}));
    pod.await_deleted();
    assert_eq!(
        policy.await_status(&json!({"restarts": 1}))["recentRestarts"][0]["action"],
        "Evict"
    );
}

/// Has the API server refuse to delete any pod in the pod's namespace, until the result is dropped.
fn forbid_deletion(pod: &Pod) -> [Temporary; 2] {
    let name = &pod.namespace;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]});
    let policy = json!({
        "matchConstraints": {
            "resourceRules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        },
        "validations": [{"expression": "false", "message": "these pods are precious"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let objects =
        [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
            .map(|(kind, spec)| Temporary::create(&manifests::resource(kind, name, &spec)));
    let try_delete =
        || api::send(http::Method::DELETE, &pod.object().path, &json!({"dryRun": ["All"]})).err();
    await_that("deletion to be refused", try_delete, |it| {
        it.as_ref().is_some_and(|it| it.message.contains("precious"))
    });
    objects
}

#[test]
fn a_pod_whose_deletion_is_refused_stays_in_consul() {
    let app = App::new("refused");
    let [pod] = app.deploy_passing();
    let _admission = forbid_deletion(&pod);
    let policy = app.watch(&json!({}));

    app.fail_and_survive(&pod);

    policy.await_throttled("RestartRefused");
    app.assert_spared(&pod);
    policy.await_status(&json!({"restarts": 0, "budget": {"used": 0}, "inProgress": []}));
}
