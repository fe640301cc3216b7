//! A real `consul agent -dev` on loopback, for the integration tests. It is a server too.

use std::{
    net::TcpListener,
    process::{Child, Command, Stdio},
    sync::Arc,
    time::Duration,
};

use reqwest::{Client, Method};
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::time::{Instant, sleep};

pub struct DevAgent {
    pub url: String,
    process: Child,
    client: Client,
}

impl DevAgent {
    /// Returns once the agent leads, and has put its own node in the catalog.
    pub async fn start() -> Self {
        Self::start_with(|command| command).await
    }

    /// The same, with further arguments or variables.
    pub async fn start_with(adjust: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        // Each agent has a loopback address of its own where there are many, so no port is raced for.
        let host = if cfg!(target_os = "linux") {
            format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..))
        } else {
            "127.0.0.1".into()
        };
        let listeners = [(); 3].map(|()| TcpListener::bind((&*host, 0)).unwrap());
        let [http, serf, server] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let ports = format!(
            "ports {{ http = {http} serf_lan = {serf} server = {server} serf_wan = -1 dns = -1 grpc = -1 }}"
        );
        let mut command = Command::new("consul");
        command
            .args(["agent", "-dev", "-bind", &host, "-client", &host])
            .args(["-hcl", &ports, "-hcl", "disable_update_check = true"])
            .stdout(Stdio::null());
        let process = adjust(&mut command)
            .spawn()
            .expect("these tests need `consul` on PATH; `make test SUITE=lib` installs it");
        let agent = Self { url: format!("http://{host}:{http}"), process, client: client() };
        agent.until("catalog/nodes", |nodes| nodes[0].is_object()).await;
        agent
    }

    /// A path is what follows `/v1/`.
    pub async fn get(&self, path: &str) -> Value {
        self.send(Method::GET, path, None).await.unwrap()
    }

    pub async fn put(&self, path: &str, body: &Value) -> Value {
        self.send(Method::PUT, path, Some(body)).await.unwrap()
    }

    /// Reads a path until the condition holds for the reply, and gives that reply.
    pub async fn until(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + Duration::from_mins(1);
        loop {
            match self.send(Method::GET, path, None).await {
                Ok(reply) if holds(&reply) => return reply,
                other => assert!(Instant::now() < deadline, "gave up on {path}: {other:#?}"),
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    /// An empty reply is null.
    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, String> {
        let mut request = self.client.request(method, format!("{}/v1/{path}", self.url));
        if let Some(body) = body {
            request = request.json(body);
        }
        let reply = request.send().await.map_err(|error| format!("{error:?}"))?;
        let (status, text) = (reply.status(), reply.text().await.unwrap());
        if !status.is_success() {
            return Err(format!("{status}: {text}"));
        }
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }
}

impl Drop for DevAgent {
    fn drop(&mut self) {
        self.kill();
    }
}

/// `reqwest` wants TLS set up, even for plain HTTP.
fn client() -> Client {
    #[allow(deprecated, reason = "it is the binary's one provider")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(RootCertStore::empty())
        .with_no_client_auth();
    Client::builder().tls_backend_preconfigured(tls).no_proxy().build().unwrap()
}
