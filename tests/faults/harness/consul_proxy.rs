//! A record of the controller's calls to Consul, a load balancer on demand, and the replies that
//! this version of Consul cannot give.

use std::{
    collections::HashMap,
    io,
    net::SocketAddr,
    ops::Deref,
    sync::{Arc, Mutex},
};

use super::proxy::{Proxy, reply};
use crate::support::{Agent, Value, json, merged, runtime::http_client};

/// Takes a call's path and query, and changes the status code and the body of its reply.
type Edit = Arc<dyn Fn(&str, &mut u16, &mut Value) + Send + Sync>;

pub struct ConsulProxy {
    proxy: Proxy,
    agents: Arc<Mutex<Vec<SocketAddr>>>,
    edit: Arc<Mutex<Option<Edit>>>,
}

impl Deref for ConsulProxy {
    type Target = Proxy;

    fn deref(&self) -> &Proxy {
        &self.proxy
    }
}

impl ConsulProxy {
    pub fn start(agent: &Agent) -> Self {
        let agents = Arc::new(Mutex::new(vec![agent.address]));
        let (shared, client) = (agents.clone(), http_client());
        // Each path has its own turn, or an even number of calls per cycle would pin it to one agent.
        let turns = Arc::new(Mutex::new(HashMap::<String, usize>::new()));
        let edit = Arc::<Mutex<Option<Edit>>>::default();
        let shared_edit = edit.clone();
        let proxy = Proxy::start(move |request| {
            let (head, body) = request.into_parts();
            let turn = *turns
                .lock()
                .unwrap()
                .entry(head.uri.path().into())
                .and_modify(|turn| *turn += 1)
                .or_default();
            let agents = shared.lock().unwrap();
            let url = format!("http://{}{}", agents[turn % agents.len()], head.uri);
            let (edit, path) = (shared_edit.lock().unwrap().clone(), head.uri.to_string());
            let request = client.request(head.method, url).headers(head.headers).body(body);
            async move {
                let response = request.send().await.map_err(io::Error::other)?;
                let (mut code, mut headers) =
                    (response.status().as_u16(), response.headers().clone());
                let mut body = response.bytes().await.map_err(io::Error::other)?;
                if let (Some(edit), Ok(mut content)) = (edit, serde_json::from_slice(&body)) {
                    edit(&path, &mut code, &mut content);
                    body = content.to_string().into();
                    headers.remove(http::header::CONTENT_LENGTH);
                }
                let mut answer = reply(code, body)?;
                *answer.headers_mut() = headers;
                Ok(answer)
            }
        });
        Self { proxy, agents, edit }
    }

    /// From now on, each reply that is JSON passes through this.
    pub fn edit_replies(&self, edit: impl Fn(&str, &mut u16, &mut Value) + Send + Sync + 'static) {
        *self.edit.lock().unwrap() = Some(Arc::new(edit));
    }

    pub fn stop_editing(&self) {
        *self.edit.lock().unwrap() = None;
    }

    /// Leaves the check with this ID out of the agent's list.
    pub fn hide_check(&self, id: String) {
        self.edit_replies(move |path, _, checks| {
            if path.starts_with("/v1/agent/checks") {
                *checks = merged(checks.take(), &json!({&id: null}));
            }
        });
    }

    /// From now on, calls go to these agents in turn.
    pub fn balance(&self, agents: &[&Agent]) {
        *self.agents.lock().unwrap() = agents.iter().map(|agent| agent.address).collect();
    }

    /// Waits for `count` more reads of the check statuses, which the controller makes once a second.
    #[track_caller]
    pub fn await_polls(&self, count: usize) {
        self.await_calls(count, "/v1/agent/checks");
    }

    /// Waits for `count` more comparisons of whole services.
    #[track_caller]
    pub fn await_resyncs(&self, count: usize) {
        self.await_calls(count, "/v1/agent/services");
    }
}
