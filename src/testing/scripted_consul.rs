//! An HTTP server on loopback that stands where Consul would, records each call, and injects faults.
//!
//! A call that meets no fault goes to a backend, which is a real dev agent or a fake one. The script
//! sees each call as `<method> <URI> token=<token>; <body>`.

use std::sync::Arc;

use axum::{
    Router,
    response::{IntoResponse, Response},
};
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use tokio::{net::TcpListener, task::JoinHandle};

use super::script::Script;

#[derive(Clone, Copy)]
pub enum Fault {
    /// The backend never sees the call, which is answered with this status and body.
    Reply(u16, &'static str),
    /// The backend handles the call, but the caller gets an error.
    LoseAnswer,
    /// The answer says that ACLs have filtered it, as newer versions of Consul do.
    Filtered,
}

pub const NO_LEADER: Fault = Fault::Reply(500, "No cluster leader");
pub const DENIED: Fault = Fault::Reply(403, "Permission denied");
pub const UNKNOWN_TOKEN: Fault = Fault::Reply(403, "ACL not found");

pub struct Call {
    pub method: Method,
    pub uri: Uri,
    /// Empty if the call has none.
    pub token: String,
    pub body: String,
}

pub struct ScriptedConsul {
    pub url: String,
    pub script: Arc<Script<Fault>>,
    server: JoinHandle<()>,
}

impl ScriptedConsul {
    pub async fn start(
        backend: impl Fn(Call) -> BoxFuture<'static, Response> + Clone + Send + Sync + 'static,
    ) -> Self {
        let script = Arc::<Script<Fault>>::default();
        let faults = script.clone();
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            let token = headers.get("X-Consul-Token").map_or("", |it| it.to_str().unwrap());
            let fault = faults.receive(format!("{method} {uri} token={token}; {body}"));
            if let Some(Fault::Reply(code, text)) = fault {
                return reply(code, text);
            }
            let mut response = backend(Call { method, uri, token: token.into(), body }).await;
            match fault {
                Some(Fault::LoseAnswer) => return reply(500, "rpc error making call: EOF"),
                Some(Fault::Filtered) => {
                    let yes = HeaderValue::from_static("true");
                    response.headers_mut().insert("x-consul-results-filtered-by-acls", yes);
                }
                _ => {}
            }
            response
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = tokio::spawn(async {
            axum::serve(listener, Router::new().fallback(answer)).await.unwrap();
        });
        Self { url, script, server }
    }
}

impl Drop for ScriptedConsul {
    fn drop(&mut self) {
        self.server.abort();
    }
}

pub fn reply(code: u16, body: &str) -> Response {
    (StatusCode::from_u16(code).unwrap(), body.to_owned()).into_response()
}
