//! A command's way into a pod, through port-forward with the rights of whoever runs the command.
//!
//! A pod's IP may mean nothing, or another machine, where a command runs. So a command never dials it.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::FutureExt;
use kube::{Api, core::Request};
use tokio::{
    io::{DuplexStream, duplex},
    time::timeout,
};

use super::{
    opinion::{End, Failure, Tunnel, Visit, Way},
    probe::{Prober, dial::Detour, fault::Fault},
    websocket::{self, WebSocket},
};
use crate::{
    kubernetes::ApiPod,
    model::{check_task::Outcome, health::Status, instance::Probe, key::Key, problem::Reason},
};

/// How long the API server and the kubelet get to open a stream.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Forwarded {
    pods: Api<ApiPod>,
    pod: Key,
}

impl Forwarded {
    pub fn to(client: kube::Client, pod: &Key) -> Self {
        Self { pods: Api::namespaced(client, &pod.namespace), pod: pod.clone() }
    }

    /// A connection to a port on the pod's localhost. One that the pod refuses simply ends.
    pub async fn connect(&self, port: u16) -> Result<DuplexStream, String> {
        let mut tunnel = Tunnel::reach(self.open(port).await?).await.map_err(describe)?;
        let (ours, theirs) = duplex(64 << 10);
        tokio::spawn(async move { tunnel.carry(theirs).await });
        Ok(ours)
    }

    /// Runs an HTTP, TCP or gRPC check once. The time that port-forward takes is no part of `limit`.
    pub async fn probe(&self, probe: &Probe, limit: Duration) -> Outcome {
        let no_result = |why: String| Reason::ProbeFailed.because(why);
        let port = probe.port().ok_or_else(|| no_result("the check has no port".into()))?;
        let failure = match Visit::new(self, port, limit.max(PATIENCE / 2)).knock().await {
            Ok(()) => None,
            Err(Failure::Ended(End::Lost(why))) => return Err(no_result(why)),
            Err(Failure::Ended(end)) => Some(describe(end)),
            Err(Failure::NoAnswer) => Some(describe(End::Ignored)),
        };
        if let Some(why) = failure {
            return Ok(
                Status::Critical.saying(format!("port {port} on the pod's localhost: {why}"))
            );
        }
        let first = Mutex::new(Some(self.connect(port).await.map_err(no_result)?));
        let way = self.clone();
        let detour: Detour = Arc::new(move |port| {
            let (way, first) =
                (way.clone(), first.lock().unwrap_or_else(PoisonError::into_inner).take());
            async move {
                match first {
                    Some(stream) => Ok(stream),
                    None => way.connect(port).await.map_err(Fault::Ours),
                }
            }
            .boxed()
        });
        Prober::through(detour).run(&self.pod.namespace, probe, limit).await
    }
}

impl Way for Forwarded {
    async fn open(&self, port: u16) -> Result<WebSocket, String> {
        let request = Request::new(self.pods.resource_url()).portforward(&self.pod.name, &[port]);
        let (request, client) =
            (request.map_err(|error| error.to_string())?, self.pods.clone().into_client());
        match timeout(PATIENCE, websocket::open(&client, request)).await {
            Ok(opened) => opened.map_err(|error| format!("port-forward failed: {error}")),
            Err(_) => Err("port-forward got no answer from the API server or the kubelet".into()),
        }
    }

    /// Nothing is done to a pod on a command's word, so a pod that took the name will do.
    async fn confirm(&self) -> Result<(), String> {
        Ok(())
    }
}

fn describe(end: End) -> String {
    match end {
        End::Refused => "connection refused".into(),
        End::Ignored => "the connection was neither accepted nor refused".into(),
        End::HungUp => "the connection was closed".into(),
        End::Lost(why) => why,
    }
}
