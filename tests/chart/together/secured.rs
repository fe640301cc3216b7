//! Consul with default-deny ACLs and mutual TLS, set up through chart values.

use crate::{release::*, support::*};

in_consul_modes!(the_whole_job_works_with_exactly_the_documented_policy);

fn the_whole_job_works_with_exactly_the_documented_policy(mode: Mode) {
    let (ns, pki) = (Namespace::new("secured"), Pki::generate());
    let consul = ConsulPod::start_secured(&ns, &pki);
    let mut app = App::with_consul(ns, Consul::Single(consul.agent.clone()));
    app.mode = mode;
    let release = Release::serving([&mut app]);
    let token = match mode {
        Mode::Catalog => consul.documented_catalog_token().secret,
        _ => consul.documented_token().secret,
    };
    let secret = |name: &str, data: Value| {
        release
            .ns
            .create(&json!({"kind": "Secret", "metadata": {"name": name}, "stringData": data}));
    };
    secret("acl", json!({"secret-id": format!("{token}\n")}));
    secret(
        "tls",
        json!({"ca.crt": pki.ca, "tls.crt": pki.client.certificate, "tls.key": pki.client.key}),
    );

    release.install(&json!({
        "replicaCount": 1,
        "consul": {
            "mode": mode.consul_mode(),
            "address": format!("https://{}:8501", consul.pod.ip),
            "tokenSecret": {"name": "acl", "key": "secret-id"},
            "tlsSecret": "tls",
            "tlsServerName": Pki::SERVER_NAME,
        },
    }));

    assert_does_the_whole_job(&app);

    app.registration().edit(&json!({"connect": {"sidecarService": {"port": "http"}}}));
    let [pod] = app.await_pods();
    let sidecar = app.instance(&pod).sidecar();
    sidecar.await_passing(&["sidecar-alias", "sidecar-listening"]);
    sidecar.await_synced("sidecar-listening", "passing");
    if mode == Mode::Agent {
        // The policy's right to read nodes is there so that the controller can see this.
        consul.agent.put("agent/maintenance?enable=true", &Value::Null);
        app.registration().await_problem("Maintenance", "");
    }

    unregister(&app);
    assert!(!sidecar.is_registered(), "the sidecar outlived its registration");
    await_that("no synthetic node", || consul.agent.synthetic_nodes(&app.owner), Vec::is_empty);
    assert!(!tools::pod_logs(&release.ns.name).contains(&token), "the token is in the log");
    assert!(
        !release.only("Deployment").to_string().contains(&token),
        "the token is in the Deployment"
    );
}
