//! A fake Consul agent that accepts every login.
//!
//! A real agent can serve a Kubernetes auth method only with an API server to verify the logins.
//! This one issues the tokens `token-1`, `token-2` and so on, refuses tokens that it does not know,
//! and stores services. A token that it knows has every permission.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use axum::response::Response;
use futures::{FutureExt, future::ready};
use serde_json::{Value, json};

use super::scripted_consul::{Call, ScriptedConsul, reply};

/// The one token that is valid without a login.
pub const STATIC_TOKEN: &str = "static";

pub struct LoginAgent {
    pub server: ScriptedConsul,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    logins: usize,
    /// What Consul says about each valid token, by the token's secret.
    tokens: BTreeMap<String, Value>,
    /// What Consul will say about each new token.
    new_token: serde_json::Map<String, Value>,
    services: BTreeMap<String, Value>,
}

impl LoginAgent {
    pub async fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let backend = move |call| ready(shared.lock().unwrap().answer(&call)).boxed();
        Self { server: ScriptedConsul::start(backend).await, state }
    }

    /// The tokens from logins that are still valid.
    pub fn tokens(&self) -> Vec<String> {
        self.state.lock().unwrap().tokens.keys().cloned().collect()
    }

    pub fn revoke(&self, token: &str) {
        self.state.lock().unwrap().tokens.remove(token).unwrap();
    }

    /// Sets a field, such as `ExpirationTime`, of a token that exists.
    pub fn set_field(&self, token: &str, field: &str, value: Value) {
        self.state.lock().unwrap().tokens.get_mut(token).unwrap()[field] = value;
    }

    /// Sets a field of every token that is issued from now on.
    pub fn issue_with(&self, field: &str, value: Value) {
        self.state.lock().unwrap().new_token.insert(field.into(), value);
    }

    pub fn service_count(&self) -> usize {
        self.state.lock().unwrap().services.len()
    }
}

impl State {
    fn answer(&mut self, Call { uri, token, body, .. }: &Call) -> Response {
        if !(token.is_empty() || token == STATIC_TOKEN || self.tokens.contains_key(token)) {
            return reply(403, "ACL not found");
        }
        let path: Vec<_> = uri.path().split('/').skip(2).collect();
        let content = match path[..] {
            ["status", "leader"] => Some(json!("127.0.0.1:8300")),
            ["acl", "login"] => Some(self.log_in()),
            ["acl", "logout"] => self.tokens.remove(token).map(|_| json!(true)),
            ["acl", "token", "self"] => Some(self.tokens.get(token).cloned().unwrap_or(json!({}))),
            ["agent", "self"] => Some(json!({"Config": {"NodeName": "node-1"}})),
            ["agent", "checks"] => Some(json!({})),
            ["agent", "services"] => Some(json!(self.services)),
            ["agent", "service", "register"] => {
                let mut service: Value = serde_json::from_str(body).unwrap();
                service["Service"] = service["Name"].clone();
                self.services.insert(service["ID"].as_str().unwrap().into(), service);
                Some(Value::Null)
            }
            ["agent", "service", "deregister", id] => self.services.remove(id),
            ["agent", "service", id] => self.services.get(id).cloned(),
            _ => None,
        };
        content.map_or_else(|| reply(404, ""), |content| reply(200, &content.to_string()))
    }

    fn log_in(&mut self) -> Value {
        self.logins += 1;
        let (secret, mut token) = (format!("token-{}", self.logins), json!(self.new_token));
        token["SecretID"] = json!(secret);
        self.tokens.insert(secret, token.clone());
        token
    }
}
