//! Imports as the chart installs them, with real `PostgreSQL` and real `CoreDNS`.

use std::net::SocketAddr;

use crate::{postgres::Postgres, release::*, support::*};

/// The servers are processes of this machine. Only the Consul agent that checks them knows their address.
#[test]
fn a_pod_reaches_postgres_by_its_kubernetes_name_and_follows_the_tag_primary() {
    let (mut app, unwatched) = (App::new("imports"), Namespace::new("unwatched"));
    let release = Release::serving([&mut app]);
    let image = json!({"image": tools::variable("PROCONSUL_TEST_SERVERS_IMAGE")});
    let container = merged(manifests::container("psql", manifests::IDLE), &image);
    let client = app.ns.run(
        "client",
        &json!({"spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}}),
    );
    let servers = Postgres::start_facing(text(&client.object().status()["hostIP"]));
    let [first, second] = servers.addresses;
    let allow = json!([{"namespaces": app.ns.name, "services": "postgres"}]);
    release.install(&json!({"replicaCount": 1, "imports": {"enabled": true, "allow": allow}}));
    let agent = app.consul.agents()[0];
    let id = |server: SocketAddr| format!("postgres-{}", server.port());
    let promote = |primary| {
        for server in servers.addresses {
            let service = json!({
                "ID": id(server), "Name": "postgres", "Address": server.ip(), "Port": server.port(),
                "Tags": [if server == primary { "primary" } else { "replica" }],
                "Check": {"TCP": server, "Interval": "1s"},
            });
            agent.put("agent/service/register", &service);
        }
    };
    let await_server = |host: &str, server: SocketAddr| {
        let ask = format!(
            "PGCONNECT_TIMEOUT=2 PGPASSWORD={} psql -h {host} -U app postgres -Atc 'show port' 2>&1 || true",
            servers.password
        );
        let port = server.port().to_string();
        await_eq(&format!("the server behind {host}"), || client.sh(&ask), &port);
    };

    promote(first);
    app.ns.apply_example("import");
    await_server("db", first);
    await_server("db-replicas", second);

    promote(second);
    await_server("db", second);
    await_server("db-replicas", first);

    app.ns.import("vault", &json!({})).await_not_ready("NameNotAllowed");
    assert!(!release.may(&unwatched, &["create", "services"]));
    assert_an_author_needs_the_right_to_create_services(&app.ns);
    for server in servers.addresses {
        agent.deregister(&id(server));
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
