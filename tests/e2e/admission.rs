//! The controller lends nobody its rights, and an author needs none that the spec cannot use.

use crate::support::*;

const REGISTRATION: &str = "ServiceRegistration";

fn plain(name: &str) -> Value {
    manifests::registration(name, &json!({"port": 80, "checks": [http_check()]}))
}

fn another_selector() -> Value {
    json!({"spec": {"selector": {"matchLabels": {"app": "other"}}}})
}

#[test]
fn an_author_needs_delete_for_what_can_restart_a_pod_or_shut_its_gate_and_exec_for_a_script() {
    let ns = Namespace::new("author");
    let author = ns.author();
    let with = |spec| merged(plain("web"), &json!({"spec": spec}));
    let behind =
        |mode| with(json!({"selector": null, "serviceRef": {"name": "web"}, "addressMode": mode}));
    let policy = |spec| manifests::policy("web", &spec);
    let harmless = [
        plain("web"),
        with(json!({"readinessGate": {"minHealthyTime": "5s"}})),
        behind("Host"),
        policy(json!({"action": "Report"})),
        policy(json!({"limit": 0, "inPlace": {"attempts": 1}})),
    ];
    let harmful = [
        (with(json!({"provider": "Kubernetes"})), "provider: Kubernetes"),
        (with(json!({"readinessGate": {"mode": "Always"}})), "readinessGate.mode: Always"),
        (behind("NodePort"), "addressMode: NodePort"),
        (behind("LoadBalancer"), "addressMode: LoadBalancer"),
        (policy(json!({})), "CheckRestart"),
        (policy(json!({"action": "Evict"})), "CheckRestart"),
    ];
    let scripted = [
        (with(json!({"checks": [script_check()]})), "spec.checks"),
        (
            with(
                json!({"connect": {"sidecarService": {"port": 21000, "checks": [script_check()]}}}),
            ),
            "spec.connect.sidecarService.checks",
        ),
    ];

    for manifest in &harmless {
        await_admitted(|| author.create(manifest));
    }
    for (manifest, field) in &scripted {
        let words = format!("{field} needs the right to create pods/exec");
        await_denied(&words, || author.create(manifest));
    }
    author.grant("create", "pods/exec");
    for (manifest, _) in &scripted {
        await_admitted(|| author.create(manifest));
    }
    for (manifest, cause) in &harmful {
        await_denied(&format!("{cause} needs the right to delete"), || author.create(manifest));
    }
    author.grant("delete", "pods");
    for (manifest, _) in &harmful {
        await_admitted(|| author.create(manifest));
    }
}

#[test]
fn a_registration_needs_delete_while_a_policy_names_it_whichever_came_first() {
    let ns = Namespace::new("named");
    let author = ns.author();
    ns.create(&plain("web"));
    let edit = || author.patch(REGISTRATION, "web", &another_selector());
    let create = || author.create(&plain("later"));
    await_admitted(edit);

    let policy = ns.create(&manifests::policy("guard", &json!({})));
    ns.create(&manifests::policy("early", &json!({"serviceRegistration": "later"})));
    await_denied("the CheckRestart guard restarts", edit);
    await_denied("the CheckRestart early restarts", create);
    author.create(&plain("other")).unwrap();
    author.patch(REGISTRATION, "web", &json!({"metadata": {"labels": {"team": "shop"}}})).unwrap();

    for harmless in [json!({"action": "Report"}), json!({"limit": 0})] {
        policy.edit(&harmless);
        await_admitted(edit);
        policy.edit(&json!({"action": "Evict", "limit": 1}));
        await_denied("the CheckRestart guard restarts", edit);
    }

    for disarming in [json!({"spec": {"action": "Report"}}), json!({"spec": {"limit": 0}})] {
        await_denied("needs the right to delete", || {
            author.patch("CheckRestart", "guard", &disarming)
        });
    }

    author.grant("delete", "pods");
    await_admitted(edit);
    await_admitted(create);
}

#[test]
fn an_author_without_delete_may_change_the_metadata_of_what_shuts_gates_but_not_its_spec() {
    let ns = Namespace::new("editor");
    let author = ns.author();
    ns.create(&merged(plain("web"), &json!({"spec": {"provider": "Kubernetes"}})));
    let patch = |patch: &Value| author.patch(REGISTRATION, "web", patch);

    for change in [another_selector(), json!({"spec": {"provider": "Consul"}})] {
        await_denied("needs the right to delete", || patch(&change));
    }

    let labelled = patch(&json!({"metadata": {"labels": {"team": "shop"}}})).unwrap();
    assert_eq!(labelled["metadata"]["labels"]["team"], "shop");
}
