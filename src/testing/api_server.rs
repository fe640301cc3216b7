//! A fake Kubernetes API server, for testing how our code handles failed calls.
//!
//! It opens no socket, so it works under tokio's paused time. It stores JSON objects and enforces
//! their `resourceVersion`s. It has no watches, validation or RBAC: the cluster tests cover those.
//!
//! An object's key is `<plural>/<namespace>/<name>`, or `<plural>/<name>` if it has no namespace.
//! The script sees each call as `<client's identity> <method> <URI>`.

use std::{
    collections::BTreeMap,
    future::pending,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    response::{IntoResponse, Response},
};
use futures::stream;
use http::{Method, StatusCode, Uri};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::script::Script;
use crate::kubernetes::KubeClient;

#[derive(Clone, Copy)]
pub enum Fault {
    /// The call changes nothing, and is answered with this status.
    Refuse(u16),
    /// The call changes nothing, and is never answered.
    Hang,
    /// The call takes effect, but the connection breaks before its answer arrives.
    LoseAnswer,
    /// The call takes effect at once, and is answered after this long.
    AnswerAfter(Duration),
    /// This function runs just before the call takes effect, as another client's write might.
    Race(fn(&ApiServer)),
}

#[derive(Clone, Default)]
pub struct ApiServer {
    pub script: Arc<Script<Fault>>,
    store: Arc<Mutex<Store>>,
}

#[derive(Default)]
struct Store {
    objects: BTreeMap<String, Value>,
    version: u64,
}

impl ApiServer {
    /// The client's own service account token is `proof-of-<identity>`.
    pub fn client(&self, identity: &'static str) -> KubeClient {
        let server = self.clone();
        let answer = move |method, uri, body| server.clone().answer(identity, method, uri, body);
        let client = kube::Client::new(Router::new().fallback(answer), "default");
        KubeClient::for_tests(client, identity, &format!("proof-of-{identity}"))
    }

    /// Returns null if there is no such object.
    pub fn get(&self, key: &str) -> Value {
        self.store.lock().unwrap().objects.get(key).cloned().unwrap_or_default()
    }

    /// Applies a merge patch to an object, which is created if it is missing.
    pub fn apply(&self, key: &str, patch: &Value) {
        let object = merged(self.get(key), patch);
        self.store.lock().unwrap().save(key, object);
    }

    pub fn delete(&self, key: &str) {
        self.store.lock().unwrap().objects.remove(key);
    }

    async fn answer(self, identity: &str, method: Method, uri: Uri, body: Bytes) -> Response {
        let fault = self.script.receive(format!("{identity} {method} {uri}"));
        match fault {
            Some(Fault::Refuse(code)) => return failure(code),
            Some(Fault::Hang) => pending().await,
            Some(Fault::Race(write)) => write(&self),
            _ => {}
        }
        let body = serde_json::from_slice(&body).unwrap_or_default();
        let outcome = self.store.lock().unwrap().handle(&method, &uri, body);
        match fault {
            Some(Fault::LoseAnswer) => {
                let broken = Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionReset));
                return Body::from_stream(stream::iter([broken])).into_response();
            }
            Some(Fault::AnswerAfter(delay)) => sleep(delay).await,
            _ => {}
        }
        outcome.map_or_else(failure, |object| object.to_string().into_response())
    }
}

impl Store {
    /// An error is an HTTP status.
    fn handle(&mut self, method: &Method, uri: &Uri, body: Value) -> Result<Value, u16> {
        let segments: Vec<_> = uri.path().split('/').skip(1).collect();
        let (collection, rest) = match &segments[if segments[0] == "api" { 2 } else { 3 }..] {
            ["namespaces", namespace, plural, rest @ ..] => (format!("{plural}/{namespace}"), rest),
            [plural, rest @ ..] => ((*plural).to_owned(), rest),
            [] => return Err(404),
        };
        let name = rest.first().copied().or(body["metadata"]["name"].as_str()).unwrap_or_default();
        let key = format!("{collection}/{name}");
        let stored = self.objects.get(&key).cloned().ok_or(404);
        match (method.as_str(), rest) {
            ("GET", []) => Ok(self.list(&key, uri.query().unwrap_or_default())),
            ("GET", [_]) => stored,
            ("POST", []) if stored.is_ok() => Err(409),
            ("POST", []) => Ok(self.save(&key, body)),
            ("POST", [_, "token"]) => {
                let token = format!("proof-of-{name}");
                let status = json!({"token": token, "expirationTimestamp": "2100-01-01T00:00:00Z"});
                Ok(merged(body, &json!({"status": status})))
            }
            ("PUT" | "PATCH", [_]) => {
                let (stored, expected) = (stored?, &body["metadata"]["resourceVersion"]);
                if !expected.is_null() && *expected != stored["metadata"]["resourceVersion"] {
                    return Err(409);
                }
                Ok(self
                    .save(&key, if method == Method::PUT { body } else { merged(stored, &body) }))
            }
            _ => Err(405),
        }
    }

    /// The only label selector that it understands is the name of one label.
    fn list(&self, prefix: &str, query: &str) -> Value {
        let label = query.split('&').find_map(|pair| pair.strip_prefix("labelSelector="));
        let label = label.map(|label| label.replace("%2F", "/"));
        let is_selected = |object: &&Value| {
            label.as_ref().is_none_or(|label| object["metadata"]["labels"][label].is_string())
        };
        let in_scope = self.objects.iter().filter(|(key, _)| key.starts_with(prefix));
        let items: Vec<_> = in_scope.map(|(_, object)| object).filter(is_selected).collect();
        json!({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": items})
    }

    fn save(&mut self, key: &str, object: Value) -> Value {
        self.version += 1;
        let (collection, name) = key.rsplit_once('/').unwrap();
        let namespace = collection.split('/').nth(1);
        let version = self.version.to_string();
        let metadata = json!({"name": name, "namespace": namespace, "resourceVersion": version});
        let object = merged(object, &json!({"metadata": metadata}));
        self.objects.insert(key.into(), object.clone());
        object
    }
}

fn failure(code: u16) -> Response {
    let status = StatusCode::from_u16(code).unwrap();
    let message = status.canonical_reason().unwrap();
    let reason = message.replace(' ', "");
    let body = json!({"status": "Failure", "code": code, "reason": reason, "message": message});
    (status, body.to_string()).into_response()
}

/// Applies a JSON merge patch, in which null removes a field.
fn merged(target: Value, patch: &Value) -> Value {
    let Value::Object(changes) = patch else { return patch.clone() };
    let mut fields =
        if let Value::Object(fields) = target { fields } else { serde_json::Map::new() };
    for (name, change) in changes {
        let old = fields.remove(name).unwrap_or_default();
        if !change.is_null() {
            fields.insert(name.clone(), merged(old, change));
        }
    }
    fields.into()
}
