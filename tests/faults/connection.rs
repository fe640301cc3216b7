//! The ways to say where Consul is, and how to trust it.

use std::net::SocketAddr;

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::TcpStream,
};

use crate::{harness::*, support::*};

#[test]
fn an_address_works_with_no_scheme_or_with_a_trailing_slash() {
    let rig = Rig::new("address");
    let pod = rig.app.run("web", &json!({}));
    let registration = rig.app.register(&json!({}));
    let address = rig.links.consul.address;

    for form in [format!("{address}"), format!("{address}/"), format!("http://{address}/")] {
        registration.edit(&json!({"tags": [form]}));
        let mut controller = rig.launch().flag("consul-address", &form).start();

        rig.app.instance(&pod).await_service(&json!({"Tags": [form]}));
        controller.stop();
    }
    rig.links.consul.assert_none("a path is malformed", |call| !call.path.starts_with("/v1/"));
}

#[test]
fn consuls_own_variables_configure_mutual_tls_and_the_token() {
    let (rig, pki) = Rig::secured("variables");
    let mut launch = rig
        .launch()
        .without("consul-address")
        .env("CONSUL_HTTP_ADDR", &rig.consul.forward_https().to_string())
        .env("CONSUL_HTTP_SSL", "true")
        .env("CONSUL_HTTP_TOKEN", &format!("{}\n", rig.consul.documented_token().secret))
        .env("CONSUL_TLS_SERVER_NAME", Pki::SERVER_NAME);
    for (name, content) in [
        ("CONSUL_CACERT", &pki.ca),
        ("CONSUL_CLIENT_CERT", &pki.client.certificate),
        ("CONSUL_CLIENT_KEY", &pki.client.key),
    ] {
        let path = launch.file(name, content);
        launch = launch.env(name, &path);
    }
    let _controller = launch.start();

    rig.app.deploy_passing::<1>();

    rig.app.registration().await_ready("Registered");
}

#[test]
fn a_bad_certificate_shows_in_status_and_a_good_one_is_taken_up_with_no_restart() {
    let (rig, pki) = Rig::secured("certificates");
    let controller = rig
        .launch()
        .flag("consul-address", &format!("https://{}", rig.consul.forward_https()))
        .flag("consul-tls-server-name", Pki::SERVER_NAME)
        .file_flag("consul-token-file", &rig.consul.documented_token().secret)
        .file_flag("consul-ca-file", &Pki::generate().ca)
        .file_flag("consul-cert-file", &pki.client.certificate)
        .file_flag("consul-key-file", &pki.client.key)
        .start();
    let pod = rig.app.run("web", &json!({}));
    let registration = rig.app.register(&json!({}));
    assert!(registration.await_not_ready("ConsulTlsFailed").contains("certificate"));

    controller.rewrite("consul-ca-file", "not a certificate");
    registration.await_not_ready("ConsulCredentialsInvalid");

    controller.rewrite("consul-ca-file", &pki.ca);
    registration.await_ready("Registered");
    rig.app.await_exactly(&[pod]);
}

#[test]
fn a_secret_that_holds_only_tls_crt_is_the_ca_as_in_consuls_own_chart() {
    let (rig, pki) = Rig::secured("ca-secret");
    let launch = rig
        .launch()
        .flag("consul-address", &format!("https://{}", rig.consul.forward_https()))
        .flag("consul-tls-server-name", Pki::SERVER_NAME)
        .file_flag("consul-token-file", &rig.documented_token());
    rig.consul.take_any_client();
    let secret = tempfile::TempDir::new().unwrap();
    std::fs::write(secret.path().join("tls.crt"), pki.ca).unwrap();
    let _controller = launch.flag("consul-tls-dir", secret.path().to_str().unwrap()).start();

    rig.app.deploy_passing::<1>();
}

#[test]
fn an_agent_with_auto_encrypt_is_trusted_by_the_connect_ca_and_the_name_localhost() {
    let ns = Namespace::new("auto-encrypt");
    let [server, client] = ConsulPod::start_auto_encrypted(&ns);
    let rig = Rig::around(client, ns);
    let roots = server.agent.get("connect/ca/roots");
    let _controller = rig
        .launch()
        .flag("consul-address", &format!("https://{}", rig.consul.forward_https()))
        .flag("consul-tls-server-name", "localhost")
        .file_flag("consul-ca-file", text(&roots["Roots"][0]["RootCert"]))
        .start();

    rig.app.deploy_passing::<1>();
}

#[test]
fn https_proxy_leads_to_the_api_server_unless_no_proxy_names_it() {
    let rig = Rig::new("proxy");
    let direct = std::fs::read_to_string(tools::variable("KUBECONFIG")).unwrap();
    let config: Value = serde_yaml::from_str(&direct).unwrap();
    let server: http::Uri = text(&config["clusters"][0]["cluster"]["server"]).parse().unwrap();
    let real = server.authority().unwrap().to_string();
    let tunnel = runtime::listen(move |near| tunnel_to(real.clone(), near));
    // Only the proxy knows this name, and the certificate lists it.
    let by_name = direct.replace(server.host().unwrap(), "kubernetes.default.svc");
    let launch = |kubeconfig: &str, proxy: SocketAddr| {
        let launch = rig.launch().env("HTTPS_PROXY", &format!("http://{proxy}"));
        launch.file("kubeconfig", kubeconfig);
        launch
    };

    let mut controller = launch(&by_name, tunnel).start();
    rig.app.deploy_passing::<1>();
    controller.stop();

    let dead_end = runtime::listen(async |_| ());
    launch(&direct, dead_end).env("NO_PROXY", server.host().unwrap()).purge(&["--yes"], 0);
    rig.app.await_exactly(&[]);
}

/// Answers a `CONNECT`, whatever host it names.
async fn tunnel_to(server: String, near: TcpStream) -> std::io::Result<(u64, u64)> {
    let (mut near, mut head) = (BufReader::new(near), String::new());
    while !head.ends_with("\r\n\r\n") && near.read_line(&mut head).await? > 0 {}
    near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut near, &mut TcpStream::connect(server).await?).await
}
