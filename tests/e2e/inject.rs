//! The label that gives a pod the readiness gate and a `preStop` sleep.

use crate::support::*;

const LABEL: &str = "proconsul.dev/inject";

fn labelled(spec: &Value) -> Value {
    merged(manifests::web_pod(spec), &json!({"metadata": {"labels": {LABEL: "true"}}}))
}

fn sleep(seconds: u32) -> Value {
    json!({"preStop": {"sleep": {"seconds": seconds}}})
}

/// A pod's gates, and the lifecycle of each container, as the API server would store them.
#[track_caller]
fn admitted(namespace: &str, template: &Value) -> Value {
    let pod = merged(json!({"kind": "Pod", "metadata": {"name": "tried"}}), template);
    let spec = api::post(None, Some(namespace), &pod, "&dryRun=All").unwrap()["spec"].take();
    let gates: Vec<_> =
        items(&spec["readinessGates"]).iter().map(|it| &it["conditionType"]).collect();
    let lifecycles: Vec<_> = items(&spec["containers"]).iter().map(|it| &it["lifecycle"]).collect();
    json!([gates, lifecycles])
}

/// `hack/test` enables it on every cluster that can serve the API.
#[test]
fn one_label_makes_a_rollout_safe_or_else_the_chart_says_why_it_cannot() {
    if tools::variable("KUBERNETES_VERSION").as_str() < "1.34" {
        let install = ["install", "tried", "charts/proconsul", "--dry-run=server"];
        let arguments = [&install[..], &["--set=inject.enabled=true"]].concat();
        let refusal = tools::try_run("helm", &arguments, "").unwrap_err();
        assert!(refusal.contains("inject.enabled needs MutatingAdmissionPolicy"), "{refusal}");
    } else {
        let app = App::new("inject");
        assert_only_what_is_missing_is_added(&app.ns.name);
        assert_a_pod_waits_only_if_it_is_selected(&app);
        assert_no_gate_is_added_that_the_controller_may_not_open();
    }
}

fn assert_only_what_is_missing_is_added(namespace: &str) {
    let with_grace = |seconds: u32| labelled(&json!({"terminationGracePeriodSeconds": seconds}));
    let first = || admitted(namespace, &with_grace(30));
    await_eq("a labelled pod", first, &json!([[GATE], [sleep(5)]]));

    let hook = json!({"exec": {"command": ["true"]}});
    let container = |name, lifecycle| {
        merged(manifests::container(name, manifests::IDLE), &json!({"lifecycle": lifecycle}))
    };
    let (stops, starts) = (json!({"preStop": hook}), json!({"postStart": hook}));
    let furnished = labelled(&json!({
        "terminationGracePeriodSeconds": null,
        "readinessGates": [{"conditionType": "example.com/other"}],
        "containers": [container("stops", &stops), container("starts", &starts)],
    }));
    let complete = labelled(&json!({
        "readinessGates": [{"conditionType": GATE}], "containers": [container("stops", &stops)],
    }));
    let refusing = merged(with_grace(30), &json!({"metadata": {"labels": {LABEL: "false"}}}));
    for (template, expected) in [
        (with_grace(4), json!([[GATE], [sleep(2)]])),
        (with_grace(1), json!([[GATE], [sleep(1)]])),
        (with_grace(0), json!([[GATE], [null]])),
        (furnished, json!([["example.com/other", GATE], [stops, merged(starts, &sleep(5))]])),
        (complete, json!([[GATE], [stops]])),
        (refusing, json!([[], [null]])),
        (manifests::web_pod(&json!({})), json!([[], [null]])),
    ] {
        assert_eq!(admitted(namespace, &template), expected, "{template}");
    }

    let controller = labelled(&json!({"serviceAccountName": "proconsul"}));
    assert_eq!(admitted("proconsul", &controller), json!([[], [null]]));
}

fn assert_a_pod_waits_only_if_it_is_selected(app: &App) {
    app.register_checks(&[merged(http_check(), &json!({"http": {"path": "/later"}}))]);
    let selected = app.ns.run("web", &labelled(&json!({})));
    let elsewhere = json!({"metadata": {"labels": {"app": "other"}}});
    let unselected = app.ns.run("other", &merged(labelled(&json!({})), &elsewhere));

    await_eq(
        "the other pod's readiness",
        || unselected.condition("Ready")["status"].take(),
        &json!("True"),
    );
    assert_eq!(unselected.condition(GATE)["reason"], "NotSelected");

    selected.await_gate_shut("WaitingForChecks", "critical");
    selected.serves("later", true);
    selected.await_gate_open();
}

/// The release of this suite adds nothing to its own pods, so these show what another's policy does alone.
fn assert_no_gate_is_added_that_the_controller_may_not_open() {
    let arguments = "template rightless charts/proconsul --show-only=templates/inject.yaml --kube-version=1.34.0 \
        --api-versions=admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy \
        --namespace=default --set=inject.enabled=true,namespaces={proconsul},serviceAccount.name=rightless";
    let policy = tools::run("helm", &arguments.split_whitespace().collect::<Vec<_>>(), "");
    let kubectl =
        |line: &str, input| tools::run("kubectl", &line.split(' ').collect::<Vec<_>>(), input);
    kubectl("apply -f -", &policy);
    kubectl("-n proconsul create role rightless --verb=patch --resource=pods/status", "");
    kubectl(
        "-n proconsul create rolebinding rightless --role=rightless --serviceaccount=default:rightless",
        "",
    );

    let pod = labelled(&json!({"serviceAccountName": "proconsul"}));
    let gates = || admitted("proconsul", &pod)[0].take();
    await_eq("the gates, with the right", gates, &json!([GATE]));
    kubectl("-n proconsul delete role,rolebinding rightless", "");
    await_eq("the gates, without it", gates, &json!([]));
    kubectl("delete -f -", &policy);
}
