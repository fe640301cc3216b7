//! Auth methods and further clusters, set up through chart values.

use crate::{release::*, support::*};

#[test]
fn it_logs_in_gets_rights_to_tokens_only_for_workloads_and_serves_a_second_cluster() {
    let release = Release::alone();
    let (ns, pki) = (Namespace::new("identity"), Pki::generate());
    let consul = ConsulPod::start_secured(&ns, &pki);
    let controllers = AuthMethod::for_controllers(&consul, &release.ns, Mode::Agent);
    let workloads = AuthMethod::for_workloads(&consul, &ns);
    let mut app = App::with_consul(ns, Consul::Single(consul.agent.clone()));
    let tls =
        json!({"ca.crt": pki.ca, "tls.crt": pki.client.certificate, "tls.key": pki.client.key});
    release.ns.create(&json!({"kind": "Secret", "metadata": {"name": "tls"}, "stringData": tls}));
    let values = json!({
        "replicaCount": 1,
        "consul": {
            "address": format!("https://{}:8501", consul.pod.ip),
            "tlsSecret": "tls",
            "tlsServerName": Pki::SERVER_NAME,
            "authMethod": AuthMethod::CONTROLLERS,
            "allow": [{"namespaces": [app.ns.name], "services": ["identity-*"]}],
        },
        "clusters": {"secondary": {"address": "http://${node.ip}:8500"}},
    });
    let rights = || {
        [
            release.may(&app.ns, &["create", "serviceaccounts", "--subresource=token"]),
            release.may(&release.ns, &["get", "secret/proconsul-tokens"]),
            release.may(&release.ns, &["get", "secret/tls"]),
            release.may(&app.ns, &["get", "secret/proconsul-tokens"]),
        ]
    };

    release.install(&values);
    assert_eq!(rights(), [false; 4]);
    app.ns.create_account(app.service());
    let pods = [app.run("web", &json!({"serviceAccountName": app.service()}))];
    let registration = app.register(&json!({"name": "bank"}));
    registration.await_not_ready("NameNotAllowed");
    registration.edit(&json!({"name": app.service()}));
    app.await_passing(&pods, &["pod-ready"]);
    controllers.await_tokens::<1>();

    release.upgrade(&merged(
        values,
        &json!({"consul": {"workloadAuthMethod": AuthMethod::WORKLOADS}}),
    ));
    assert_eq!(rights(), [true, true, false, false]);
    workloads.await_tokens::<1>();
    controllers.await_tokens::<1>();
    let stored = release.ns.object("Secret", "proconsul-tokens");
    stored.await_object("to hold tokens", |it| it["data"].as_object()?.keys().next().cloned());

    registration.edit(&json!({"cluster": "secondary"}));
    app.await_exactly(&[]);
    workloads.await_tokens::<0>();
    app.consul = Consul::shared();
    app.await_passing(&pods, &["pod-ready"]);
    unregister(&app);
}
