//! Asks the API server for a stream to one port of one pod.

use kube::{Api, core::Request};

use crate::{
    checks::websocket::{self, WebSocket},
    kubernetes::{ApiPod, CallError, with_deadline},
    model::opinion::OpinionTask,
};

/// The way to a pod's localhost. An error says why it is shut. Tests have a way of their own.
pub trait Way: Sync {
    fn open(&self, port: u16) -> impl Future<Output = Result<WebSocket, String>> + Send;

    /// Port-forward takes a pod's name, with no UID. If the name is still our pod's after a stream has
    /// opened, the stream leads to our pod.
    fn confirm(&self) -> impl Future<Output = Result<(), String>> + Send;
}

pub struct PortForward<'a> {
    pods: Api<ApiPod>,
    task: &'a OpinionTask,
}

impl<'a> PortForward<'a> {
    pub fn new(client: kube::Client, task: &'a OpinionTask) -> Self {
        Self { pods: Api::namespaced(client, &task.pod.namespace), task }
    }
}

impl Way for PortForward<'_> {
    async fn open(&self, port: u16) -> Result<WebSocket, String> {
        let pod = &self.task.pod;
        let request = (Request::new(self.pods.resource_url()).portforward(&pod.name, &[port]))
            .map_err(|error| error.to_string())?;
        let client = self.pods.clone().into_client();
        websocket::open(&client, request).await.map_err(|error| match error {
            CallError::Refused { code: 403, .. } => format!(
                "the controller may not get and create pods/portforward in the namespace {}, which \
                 the chart's rbac.restarts grants",
                pod.namespace
            ),
            error => format!("port-forward failed: {error}"),
        })
    }

    async fn confirm(&self) -> Result<(), String> {
        let pod = (with_deadline(self.pods.get_metadata(&self.task.pod.name)).await)
            .map_err(|error| format!("the pod cannot be read: {error}"))?;
        if pod.metadata.uid.as_deref() == Some(&self.task.pod_uid) {
            return Ok(());
        }
        Err("the pod was replaced by another of the same name".into())
    }
}
