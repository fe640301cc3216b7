//! A real dev agent with ACLs, behind a [`ScriptedConsul`] that records calls and injects faults.

use axum::{body::Body, response::IntoResponse};
use futures::FutureExt;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::{Value, json};

use super::{
    dev_agent::DevAgent,
    scripted_consul::{Call, ScriptedConsul},
};
use crate::consul::{Credentials, TokenSource};

/// The ACL policy that the docs give for catalog mode.
pub const CATALOG_POLICY: &str =
    r#"service_prefix "" { policy = "write" } node_prefix "proconsul-" { policy = "write" }"#;

/// A call without a token has every permission, which lets a test arrange and inspect the catalog.
const ACLS: &str =
    r#"acl { enabled = true default_policy = "deny" tokens { master = "root" default = "root" } }"#;

pub struct ProxiedAgent {
    /// The test itself calls the agent directly.
    pub agent: DevAgent,
    /// The code under test calls the proxy.
    pub proxy: ScriptedConsul,
}

impl ProxiedAgent {
    pub async fn start() -> Self {
        let agent = DevAgent::start_with(|command| command.args(["-hcl", ACLS])).await;
        agent.until("acl/policies", Value::is_array).await;
        let (url, client) = (agent.url.clone(), Client::builder(TokioExecutor::new()).build_http());
        let forward = move |Call { method, uri, token, body }| {
            let request = http::Request::builder().method(method).uri(format!("{url}{uri}"));
            let request = request.header("X-Consul-Token", token).body(Body::from(body)).unwrap();
            client.request(request).map(|response| response.unwrap().into_response()).boxed()
        };
        Self { agent, proxy: ScriptedConsul::start(forward).await }
    }

    /// Creates a token with these ACL rules.
    pub async fn credentials(&self, rules: &str) -> Credentials {
        let name = format!("policy-{}", fastrand::u64(..));
        self.agent.put("acl/policy", &json!({"Name": name, "Rules": rules})).await;
        let token = self.agent.put("acl/token", &json!({"Policies": [{"Name": name}]})).await;
        let token = TokenSource::Value(token["SecretID"].as_str().unwrap().into());
        Credentials { token, ..Credentials::default() }
    }

    /// Puts a node that has no agent in the catalog, with a service unless `service` is null.
    pub async fn plant(&self, node: &str, service: Value) {
        let body = json!({"Node": node, "Address": "127.0.0.1", "Service": service});
        self.agent.put("catalog/register", &body).await;
    }

    /// The names of the nodes that have no agent, in order.
    pub async fn synthetic_nodes(&self) -> Vec<String> {
        let nodes = self.agent.get("catalog/nodes").await;
        let synthetic = nodes.as_array().unwrap().iter().filter(|node| node["ID"] == "");
        let mut names: Vec<String> =
            synthetic.map(|node| node["Node"].as_str().unwrap().into()).collect();
        names.sort();
        names
    }
}
