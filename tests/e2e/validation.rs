//! Mistakes are refused at `kubectl apply`, in words that name the field.

use crate::support::*;

/// Applies each mistake, given as YAML, to a manifest that is accepted without it.
#[track_caller]
fn assert_refused(manifest: impl Fn(&Value) -> Value, mistakes: &[(&str, &str)]) {
    let ns = Namespace::new("validation");
    ns.dry_run(None, &manifest(&json!({}))).expect("the manifest is valid with no mistake in it");
    let mut wrong = Vec::new();
    for (mistake, field) in mistakes {
        match ns.dry_run(None, &manifest(&serde_yaml::from_str(&format!("{{{mistake}}}")).unwrap()))
        {
            Ok(_) => wrong.push(format!("{mistake}: accepted")),
            Err(refusal) if refusal.message.contains("type conversion error") => {
                wrong.push(format!("{mistake}: the cause is buried in {refusal:?}"));
            }
            Err(refusal)
                if matches!(refusal.code, 400 | 422) && refusal.message.contains(field) => {}
            Err(refusal) => wrong.push(format!("{mistake}: {field} is not named in {refusal:?}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn repeated(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_bad_registration_is_refused() {
    assert_refused(
        |mistake| {
            merged(manifests::registration("bad", &json!({"port": 80})), &json!({"spec": mistake}))
        },
        &[
            ("selector: null", "selector"),
            ("selector: {matchLabels: null}", "selector"),
            ("selector: {matchExpressions: [{key: app, operator: Resembles}]}", "operator"),
            ("name: has spaces", "name"),
            ("name: a/b", "name"),
            ("port: '80'", "port"),
            ("port: null, connect: {native: true}", "spec.port"),
            (&format!("name: {}", "a".repeat(64)), "name"),
            ("port: 0", "port"),
            ("port: 65536", "port"),
            ("prot: 80", "prot"),
            (&format!("tags: [{}]", repeated(65, |n| format!("t{n}"))), "tags"),
            (&format!("meta: {{{}}}", repeated(51, |n| format!("k{n}: v"))), "meta"),
            ("meta: {proconsul-owner: me}", "meta"),
            ("meta: {consul-version: one}", "meta"),
            ("meta: {not a key: v}", "meta"),
            (
                &format!("checks: [{}]", repeated(17, |n| format!("{{name: c{n}, tcp: {{}}}}"))),
                "checks",
            ),
            ("checks: [{name: twin, tcp: {}}, {name: twin, http: {}}]", "checks"),
            ("port: null, checks: [{name: c, tcp: {}}]", "port"),
            ("addressMode: Bridge", "addressMode"),
            ("addressMode: Host, address: localhost", "address"),
            ("advertisedPort: 65536", "advertisedPort"),
            ("ipFamily: IPv5", "ipFamily"),
            ("weights: {passing: 0}", "passing"),
            ("weights: {warning: -1}", "warning"),
            ("canary: {tags: [canary]}", "selector"),
            ("canary: {selector: {matchLabels: {a: b}}, meta: {proconsul-owner: me}}", "meta"),
            ("readinessGate: {mode: Never}", "mode"),
            ("readinessGate: {minHealthyTime: a while}", "minHealthyTime"),
            ("cluster: ''", "cluster"),
            ("provider: Nomad", "provider"),
            ("connect: {native: true, sidecarService: {port: 81}}", "sidecarService"),
        ],
    );
}

#[test]
fn what_cannot_go_with_a_service_or_with_its_addresses_is_refused() {
    let with = |mode: &'static str| {
        move |mistake: &Value| {
            let spec = json!({
                "selector": null, "serviceRef": {"name": "web"}, "addressMode": mode,
                "checks": [{"name": "c", "tcp": {}, "target": "Advertised"}],
            });
            merged(manifests::registration("bad", &spec), &json!({"spec": mistake}))
        }
    };
    let assigned = [
        ("serviceRef: null, selector: {matchLabels: {a: b}}, port: 80", "spec.serviceRef: "),
        ("address: localhost", "spec.address: "),
        ("advertisedPort: 81", "spec.advertisedPort: "),
        ("mirrorReadiness: false", "spec.mirrorReadiness: "),
        ("connect: {sidecarService: {port: 81}}", "spec.connect: "),
    ];
    let shared = [
        ("canary: {selector: {matchLabels: {a: b}}}", "spec.canary: "),
        ("enableTagOverride: true", "spec.enableTagOverride: "),
        ("checks: [{name: c, tcp: {}, tags: {passing: [a]}}]", "spec.checks: "),
    ];
    assert_refused(with("NodePort"), &assigned);
    assert_refused(with("LoadBalancer"), &[&assigned[..], &shared].concat());
    assert_refused(
        with("Pod"),
        &[
            ("selector: {matchLabels: {a: b}}", "exactly one of selector and serviceRef"),
            ("serviceRef: {name: ''}", "serviceRef.name"),
            ("serviceRef: {port: 0}", "serviceRef.port"),
            ("checks: [{name: c, tcp: {}, target: Node}]", "target"),
            ("checks: [{name: c, tcp: {port: 81}, target: Advertised}]", "target"),
            ("checks: [{name: c, script: {command: [up]}, target: Advertised}]", "target"),
            ("checks: [{name: c, tcp: {}, tags: {passing: [a]}, target: Advertised}]", "target"),
            ("provider: Kubernetes", "target: Advertised means nothing"),
            (
                "connect: {sidecarService: {port: 81, checks: [{name: s, tcp: {}, target: Advertised}]}}",
                "remove target",
            ),
        ],
    );
}

#[test]
fn a_field_that_means_something_only_in_consul_is_refused_without_it() {
    let mistakes = [
        ("tags: [blue]", "spec.tags"),
        ("meta: {team: shop}", "spec.meta"),
        ("address: localhost", "spec.address"),
        ("addressMode: Host", "spec.addressMode"),
        ("advertisedPort: 81", "spec.advertisedPort"),
        ("taggedAddresses: {wan: localhost}", "spec.taggedAddresses"),
        ("weights: {passing: 2}", "spec.weights"),
        ("weights: {warning: 0}", "spec.weights"),
        ("enableTagOverride: true", "spec.enableTagOverride"),
        ("canary: {selector: {matchLabels: {a: b}}}", "spec.canary"),
        ("connect: {native: true}", "spec.connect"),
        ("connect: {sidecarService: {port: 81}}", "spec.connect"),
        ("cluster: secondary", "spec.cluster"),
    ];
    let ns = Namespace::new("provider");
    let apply = |provider: &str, fields: &str| {
        let spec = format!("{{provider: {provider}, port: 80, {fields}}}");
        ns.dry_run(None, &manifests::registration("web", &serde_yaml::from_str(&spec).unwrap()))
    };

    for (fields, path) in mistakes {
        apply("Consul", fields).expect(fields);
        let message = apply("Kubernetes", fields).expect_err(fields).message;
        let parts = [&format!("{path}: "), "means nothing with provider: Kubernetes"];
        assert!(parts.iter().all(|part| message.contains(part)), "{fields}: {message}");
    }
    let defaults = "tags: [], meta: {}, addressMode: Pod, weights: {passing: 1}, cluster: default";
    apply("Kubernetes", defaults).unwrap();
}

#[test]
fn a_bad_check_is_refused() {
    assert_refused(
        |mistake| {
            manifests::registration(
                "bad",
                &json!({"port": 80, "checks": [merged(script_check(), mistake)]}),
            )
        },
        &[
            ("name: null", "name"),
            ("name: has spaces", "name"),
            ("name: pod-ready", "name"),
            ("name: sidecar-mine", "name"),
            ("script: null", "script"),
            ("tcp: {}", "tcp"),
            ("interval: often", "interval"),
            ("interval: '10'", "interval"),
            ("interval: 500ms", "interval"),
            ("timeout: 0s", "timeout"),
            ("interval: 10s, timeout: 5s, ttl: 15s", "ttl"),
            ("script: null, tcp: {}, ttl: 1h", "ttl"),
            ("script: {command: []}", "command"),
            ("script: {command: ['']}", "command"),
            ("script: {command: [-x]}", "command"),
            ("script: {command: [echo, '${pod.annotations.note}']}", "command"),
            ("script: {exec: Sometimes}", "exec"),
            ("script: null, http: {scheme: FTP}", "scheme"),
            ("script: null, http: {path: /100%}", "path"),
            ("script: null, grpc: {port: 70000}", "port"),
            ("initialStatus: Fine", "initialStatus"),
            ("onUpdate: Hope", "onUpdate"),
            ("successBeforePassing: -1", "successBeforePassing"),
            ("failuresBeforeWarning: 3, failuresBeforeCritical: 2", "failuresBeforeWarning"),
        ],
    );
}

#[test]
fn a_bad_sidecar_is_refused() {
    assert_refused(
        |mistake| {
            let connect = json!({"sidecarService": merged(json!({"port": 81}), mistake)});
            let spec = json!({"port": 80, "checks": [script_check()], "connect": connect});
            manifests::registration("bad", &spec)
        },
        &[
            ("port: null", "port"),
            ("port: 0", "port"),
            ("meta: {proconsul-owner: me}", "meta"),
            ("checks: [{name: alive, tcp: {}}]", "checks"),
            ("checks: [{name: sidecar-alias, tcp: {}}]", "name"),
            ("checks: [{name: c, tcp: {}, http: {}}]", "tcp"),
            ("proxy: {upstreams: [{localBindPort: 9191}]}", "destinationName"),
            ("proxy: {upstreams: [{destinationName: db, localBindPort: 70000}]}", "localBindPort"),
        ],
    );
}

#[test]
fn a_bad_policy_is_refused() {
    assert_refused(
        |mistake| manifests::policy("bad", mistake),
        &[
            ("serviceRegistration: null", "serviceRegistration"),
            ("limit: null", "limit"),
            ("limit: -1", "limit"),
            ("grace: soon", "grace"),
            ("grace: -5s", "grace"),
            ("shutdownDelay: 1d", "shutdownDelay"),
            ("cooldown: a while", "cooldown"),
            ("action: Reboot", "action"),
            ("maxConcurrent: several", "maxConcurrent"),
            ("maxConcurrent: -1", "maxConcurrent"),
            ("maxUnhealthy: half", "maxUnhealthy"),
            ("budget: {attempts: -1}", "attempts"),
            ("budget: {interval: daily}", "interval"),
            ("ignore_warnings: true", "ignore_warnings"),
        ],
    );
}
