//! Faults between the controller and the API server.

use std::{
    io,
    ops::Deref,
    sync::{Arc, Mutex},
};

use futures::{StreamExt, future, stream};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;

use super::proxy::{Proxy, Reply, Signal, reply};
use crate::support::{api, json};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// Every connection is closed with no answer.
    Unreachable,
    /// Exec is asked for as a user with no rights, so the refusal is the API server's own.
    ExecForbidden,
    /// The same, but only for an exec of `sh`.
    ShellForbidden,
    /// Exec streams stay open and carry nothing, and new ones get no answer.
    ExecStalls,
    /// Port-forward is asked for as a user with no rights.
    PortForwardForbidden,
    /// A list of Leases is asked for as a user with no rights.
    LeaseListForbidden,
    /// Watches of pods have expired, and a list of pods fails after a first page of one.
    PodListBreaks,
}

#[derive(Default)]
struct State {
    fault: Mutex<Fault>,
    user: Mutex<Option<HeaderValue>>,
    stall: Signal,
    mute: Signal,
    cut: Signal,
}

pub struct ApiProxy {
    proxy: Proxy,
    state: Arc<State>,
}

impl Deref for ApiProxy {
    type Target = Proxy;

    fn deref(&self) -> &Proxy {
        &self.proxy
    }
}

impl ApiProxy {
    pub fn start() -> Self {
        let (state, client) = (Arc::<State>::default(), api::client());
        let shared = state.clone();
        Self {
            proxy: Proxy::start(move |request| handle(shared.clone(), client.clone(), request)),
            state,
        }
    }

    /// The proxy adds the credentials, so the controller needs none.
    pub fn kubeconfig(&self) -> String {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", self.address)}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "users": [{"name": "proxy", "user": {}}],
        });
        config.to_string()
    }

    /// From now on, the controller has only the rights of this user.
    pub fn act_as(&self, user: &str) {
        *self.state.user.lock().unwrap() = Some(user.parse().unwrap());
    }

    pub fn inject(&self, fault: Fault) {
        *self.state.fault.lock().unwrap() = fault;
        // A held shell would never ask again.
        if matches!(fault, Fault::Unreachable | Fault::ExecForbidden) {
            self.cut_exec_streams();
        }
        if fault == Fault::ExecStalls {
            self.state.mute.give();
        }
        if matches!(fault, Fault::Unreachable | Fault::PodListBreaks) {
            self.hang_up();
        }
    }

    /// The watches that are open now stay open, and never deliver anything again.
    pub fn stall_watches(&self) {
        self.state.stall.give();
    }

    pub fn cut_exec_streams(&self) {
        self.state.cut.give();
    }
}

fn take_rights_from(request: &mut Request<Bytes>) {
    request.headers_mut().insert("Impersonate-User", HeaderValue::from_static("nobody"));
}

async fn handle(state: Arc<State>, client: kube::Client, mut request: Request<Bytes>) -> Reply {
    let (path, query) =
        (request.uri().path().to_owned(), request.uri().query().unwrap_or_default().to_owned());
    let is_watch = query.contains("watch=true");
    let failure = |code: u16, reason: &str| json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason});
    if let Some(user) = state.user.lock().unwrap().clone() {
        request.headers_mut().insert("Impersonate-User", user);
    }
    let fault = *state.fault.lock().unwrap();
    match fault {
        Fault::Unreachable => return Err(io::ErrorKind::ConnectionReset.into()),
        Fault::ExecForbidden if path.ends_with("/exec") => take_rights_from(&mut request),
        Fault::ShellForbidden if query.contains("command=sh&") => take_rights_from(&mut request),
        Fault::PortForwardForbidden if path.ends_with("/portforward") => {
            take_rights_from(&mut request);
        }
        Fault::LeaseListForbidden if path.ends_with("/leases") => take_rights_from(&mut request),
        Fault::ExecStalls if path.ends_with("/exec") => future::pending().await,
        Fault::PodListBreaks if path.ends_with("/pods") => {
            if is_watch {
                return reply(
                    200,
                    format!("{}\n", json!({"type": "ERROR", "object": failure(410, "Expired")})),
                );
            } else if query.contains("continue=") {
                return reply(500, failure(500, "InternalError").to_string());
            }
            *request.uri_mut() = format!("{path}?limit=1").parse().unwrap();
        }
        _ => {}
    }

    let (stalled, muted, cut) = (state.stall.listen(), state.mute.listen(), state.cut.listen());
    let near = hyper::upgrade::on(&mut request);
    let mut response =
        client.send(request.map(|body| body.to_vec().into())).await.map_err(io::Error::other)?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let far = hyper::upgrade::on(&mut response);
        tokio::spawn(cut.run_until_cancelled_owned(async {
            let (near, far) = future::try_join(near, far).await.map_err(io::Error::other)?;
            let (mut near, mut far) = (TokioIo::new(near), TokioIo::new(far));
            let copying = tokio::io::copy_bidirectional(&mut near, &mut far);
            match muted.run_until_cancelled_owned(copying).await {
                Some(end) => end,
                None => future::pending().await,
            }
        }));
    }
    Ok(response.map(|body| {
        // The stream's end is held back like any frame, or the server's own timeout would end the stall.
        let frames =
            BodyStream::new(body.map_err(io::Error::other)).map(Some).chain(stream::iter([None]));
        let delivered = frames.filter_map(move |frame| {
            if is_watch && stalled.is_cancelled() {
                future::Either::Left(future::pending())
            } else {
                future::Either::Right(future::ready(frame))
            }
        });
        StreamBody::new(delivered).boxed_unsync()
    }))
}
