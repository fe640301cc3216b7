//! Imports as the chart installs them, with real `PostgreSQL` and real `CoreDNS`.

use crate::{release::*, support::*};

const POSTGRES: &str = "initdb -N -A trust -U app --no-locale /tmp/db >/dev/null && \
    echo 'host all all all trust' >>/tmp/db/pg_hba.conf && \
    exec postgres -F -D /tmp/db -k /tmp -h '*' -p \"$0\"";

fn run_with_postgres(ns: &Namespace, name: &str, command: &[&str]) -> Pod {
    let container = json!({
        "name": "main", "image": tools::variable("PROCONSUL_TEST_SERVERS_IMAGE"),
        "imagePullPolicy": "IfNotPresent", "command": command, "securityContext": {"runAsUser": 65534},
    });
    ns.run(name, &json!({"spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}}))
}

/// Each server stands for a VM. It is in a namespace that the release does not watch, no Service
/// selects it, and only the Consul agent that checks it knows its address.
#[test]
fn a_pod_reaches_postgres_by_its_kubernetes_name_and_follows_the_tag_primary() {
    let (mut app, vms) = (App::new("imports"), Namespace::new("vms"));
    let release = Release::serving([&mut app]);
    let servers = [5432, 6432].map(|port| {
        (
            port,
            run_with_postgres(
                &vms,
                &format!("vm-{port}"),
                &["sh", "-c", POSTGRES, &port.to_string()],
            ),
        )
    });
    let client = run_with_postgres(&app.ns, "client", &["sh", "-c", manifests::IDLE]);
    let allow = json!([{"namespaces": app.ns.name, "services": "postgres"}]);
    release.install(&json!({"replicaCount": 1, "imports": {"enabled": true, "allow": allow}}));
    let agent = app.consul.agents()[0];
    let promote = |primary: u16| {
        for (port, pod) in &servers {
            let service = json!({
                "ID": pod.name, "Name": "postgres", "Address": pod.ip, "Port": port,
                "Tags": [if *port == primary { "primary" } else { "replica" }],
                "Check": {"TCP": format!("{}:{port}", pod.ip), "Interval": "1s"},
            });
            agent.put("agent/service/register", &service);
        }
    };
    let await_port = |host: &str, port: &str| {
        let ask = format!(
            "PGCONNECT_TIMEOUT=2 psql -h {host} -U app postgres -Atc 'show port' 2>&1 || true"
        );
        await_eq(&format!("the server behind {host}"), || client.sh(&ask), &port.into());
    };

    promote(5432);
    app.ns.apply_example("import");
    await_port("db", "5432");
    await_port("db-replicas", "6432");

    promote(6432);
    await_port("db", "6432");
    await_port("db-replicas", "5432");

    app.ns.import("vault", &json!({})).await_not_ready("NameNotAllowed");
    assert!(!release.may(&vms, &["create", "services"]));
    assert_an_author_needs_the_right_to_create_services(&app.ns);
    for (_, pod) in &servers {
        agent.deregister(&pod.name);
    }
}

fn assert_an_author_needs_the_right_to_create_services(ns: &Namespace) {
    let bind = |user: &str, kind: &str, role: &str| {
        ns.create(&json!({
            "kind": "RoleBinding", "metadata": {"name": role},
            "roleRef": {"kind": kind, "name": role}, "subjects": [{"kind": "User", "name": user}],
        }));
    };
    let rules = json!([{"apiGroups": ["proconsul.dev"], "resources": ["consulservices"], "verbs": ["create"]}]);
    ns.create(&json!({"kind": "Role", "metadata": {"name": "author"}, "rules": rules}));
    bind("author", "Role", "author");
    bind("editor", "ClusterRole", "edit");
    let import = manifests::resource("ConsulService", "new", &json!({"port": 1}));
    let write = |user| ns.dry_run(Some(user), &import).map_err(|it| it.message);

    let refusal = || write("author").err().unwrap_or_default();
    await_that("a refusal", refusal, |it| it.contains("needs the right to create services"));
    eventually("an editor's import to be accepted", || write("editor"));
}

#[test]
fn the_chart_grants_the_rights_of_imports_only_while_they_are_on() {
    let rendered = |values| json!(render(&values).unwrap()).to_string();
    let (off, on) = (rendered(json!({})), rendered(json!({"imports": {"enabled": true}})));

    assert_eq!(rendered(json!({"imports": null})), off);
    for words in ["\"--imports\"", "consulservices"] {
        assert!(on.contains(words) && !off.contains(words), "{words}");
    }
}

#[test]
fn the_documented_stub_zone_resolves_consuls_names() {
    let ns = Namespace::new("stub-zone");
    let client = ns.run("client", &manifests::web_pod(&json!({})));
    let server = Object::at("Pod", Some("consul"), "consul-server-0").get();
    let consul = text(&server["status"]["podIP"]);
    let page = std::fs::read_to_string(tools::repository("docs/imports.md")).unwrap();
    let zone = page.split("```corefile").nth(1).unwrap().split("```").next().unwrap();
    let script = format!(
        "printf %s '{}' >/tmp/Corefile; exec coredns -conf /tmp/Corefile",
        zone.replace("10.0.0.10", consul)
    );
    let image = json!({"image": tools::variable("PROCONSUL_TEST_SERVERS_IMAGE")});
    let container = merged(manifests::container("dns", &script), &image);
    let dns = ns.run(
        "dns",
        &json!({"spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}}),
    );

    let look_up =
        || client.sh(&format!("nslookup -type=a consul.service.consul. {} 2>&1 || true", dns.ip));

    await_that("the server's address", look_up, |answer| {
        answer.lines().any(|it| it == format!("Address: {consul}"))
    });
}
