//! What a pod looks like in Consul.

use crate::support::*;

in_consul_modes!(
    each_pod_is_registered_on_its_own_node,
    the_initial_status_stands_until_the_first_result
);

fn each_pod_is_registered_on_its_own_node(mode: Mode) {
    let app = App::in_mode("register", mode);
    let pods = app.run_on_every_node("web");
    let registration = app.register(&json!({"tags": ["blue", "v2"], "meta": {"team": "shop"}}));

    app.await_passing(&pods, &["pod-ready"]);
    for pod in &pods {
        app.instance(pod).await_service(&json!({
            "Service": app.service(), "Address": pod.ip, "Port": 8080, "Tags": ["blue", "v2"],
            "Meta": {
                "team": "shop", "proconsul-owner": app.owner, "proconsul-namespace": pod.namespace,
                "proconsul-pod": pod.name, "proconsul-pod-uid": pod.uid, "proconsul-registration": "web",
            },
        }));
    }
    let all = pods.len();
    registration.await_status(
        &json!({"matchedPods": all, "registered": all, "passing": all, "problems": []}),
    );
    registration.await_ready("Registered");
}

#[test]
fn the_service_is_named_after_the_registration_and_waits_for_pods() {
    let app = App::new("defaults");
    let registration =
        app.ns.create(&manifests::registration(app.service(), &json!({"port": 9090})));
    registration.await_ready("NoMatchingPods");

    let pod = app.run("web", &json!({}));

    let instance = Instance::new(app.consul.agent_on(&pod.node), app.service(), &pod);
    instance.await_service(&json!({"Service": app.service(), "Port": 9090}));
    registration.await_ready("Registered");
}

#[test]
fn values_from_the_pod_and_its_node_are_interpolated_once() {
    let app = App::new("interpolate");
    let container =
        merged(manifests::web_container(), &json!({"env": [{"name": "COLOUR", "value": "green"}]}));
    let pod = app.run("web", &json!({"containers": [container]}));
    pod.object().patch(&json!({"metadata": {"annotations": {"note": "${pod.name}"}}}));
    let node = Object::at("Node", None, &pod.node).get();
    let cases = [
        ("${pod.name}.${pod.namespace}", json!(format!("web.{}", pod.namespace))),
        ("${pod.uid}", json!(pod.uid)),
        ("${pod.ip}", json!(pod.ip)),
        ("${pod.serviceAccount}", json!("default")),
        ("${pod.labels.app}", json!("web")),
        ("${pod.labels.track:-stable}", json!("stable")),
        ("${pod.annotations.note}", json!("${pod.name}")),
        ("${node.name}", json!(pod.node)),
        ("${node.ip}", pod.object().status()["hostIP"].take()),
        ("${node.labels.kubernetes.io/os}", node["metadata"]["labels"]["kubernetes.io/os"].clone()),
        ("${port.http}", json!("8080")),
        ("${env.COLOUR}", json!("green")),
        ("$${pod.uid}", json!("${pod.uid}")),
        ("${HOME}", json!("${HOME}")),
    ];
    let (templates, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();

    app.register(&json!({"tags": templates, "meta": {"where": "on ${node.name}"}}));

    app.instance(&pod)
        .await_service(&json!({"Tags": expected, "Meta": {"where": format!("on {}", pod.node)}}));
}

/// A check whose first run lasts until the file `/tmp/go` exists.
fn held_check() -> Value {
    let script = "touch /tmp/started; until [ -e /tmp/go ]; do sleep 0.2; done";
    merged(shell_check("held", script), &json!({"timeout": "2m"}))
}

#[test]
fn a_service_is_never_healthy_before_its_first_check_has_passed() {
    let app = App::new("first-check");
    let pod = app.run("web", &json!({}));
    let instance = app.instance(&pod);
    let health = format!("agent/health/service/id/{}", instance.id);

    app.register_checks(&[held_check()]);

    // With no pause between looks, as the gap between two calls to Consul would be milliseconds.
    let (deadline, mut critical) = (Instant::now() + Duration::from_mins(1), 0);
    while critical < 100 {
        match instance.agent.send(http::Method::GET, &health, &Value::Null).unwrap() {
            (404, _) => assert!(Instant::now() < deadline, "the pod was never registered"),
            (503, _) => critical += 1,
            other => panic!("the service is not critical: {other:?}"),
        }
    }
    pod.await_file("/tmp/started");
    app.await_exactly(std::slice::from_ref(&pod));
    assert_eq!(instance.agent.get(&format!("health/service/{}?passing", app.service())), json!([]));

    pod.sh("touch /tmp/go");
    instance.await_passing(&["held", "pod-ready"]);
}

fn the_initial_status_stands_until_the_first_result(mode: Mode) {
    let app = App::in_mode("initial", mode);
    let pod = app.run("web", &json!({}));
    app.register_checks(&[merged(
        held_check(),
        &json!({"initialStatus": "Warning", "notes": "Warming up"}),
    )]);

    pod.await_file("/tmp/started");
    let check = app.instance(&pod).check("held");
    assert_eq!((text(&check["Status"]), text(&check["Notes"])), ("warning", "Warming up"));

    pod.sh("touch /tmp/go");
    app.instance(&pod).await_passing(&["held", "pod-ready"]);
}

#[test]
fn a_name_used_from_two_namespaces_raises_a_warning() {
    let apps = [App::new("shared-a"), App::new("shared-b")];
    let name = apps[0].service();
    for app in &apps {
        let pod = app.run("web", &json!({}));
        app.register(&json!({"name": name}));
        app.instance(&pod).await_service(&json!({"Service": name}));
    }

    let warnings = || {
        apps.iter()
            .flat_map(|app| app.ns.warnings("ServiceNameShared", "ServiceRegistration", "web"))
    };
    await_that(
        "a warning",
        || warnings().collect::<Vec<_>>(),
        |notes| notes.iter().any(|note| note.contains(name)),
    );
}

in_consul_modes!(a_name_may_have_underscores_and_dots);

fn a_name_may_have_underscores_and_dots(mode: Mode) {
    let app = App::in_mode("names", mode);
    let instance = app.instance(&app.run("web", &json!({})));
    let name = format!("{}_queue", app.service());

    let registration = app.register(&json!({"name": name}));
    instance.await_service(&json!({"Service": name}));
    registration.await_status(&json!({"passing": 1, "problems": []}));

    registration.edit(&json!({"name": format!("{name}.v1")}));
    instance.await_service(&json!({"Service": format!("{name}.v1")}));
    registration.await_problem("NameNotInDns", "");
    registration.await_ready("Registered");
}
