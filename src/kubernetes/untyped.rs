//! Calls that take and give plain JSON, for the commands, which look at a few fields of many kinds.

use kube::{
    api::{GetParams, ListParams, LogParams, Patch, PatchParams},
    core::Request,
};
use serde_json::{Value, json};

use super::{
    call::{CallError, with_deadline},
    client::KubeClient,
};
use crate::model::key::Key;

const PAGE: u32 = 200;

/// A kind of object, by its group's path and its plural.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collection(&'static str, &'static str);

impl Collection {
    pub const PODS: Self = Self("api/v1", "pods");
    pub const NODES: Self = Self("api/v1", "nodes");
    pub const EVENTS: Self = Self("api/v1", "events");
    pub const SERVICES: Self = Self("api/v1", "services");
    pub const DEPLOYMENTS: Self = Self("apis/apps/v1", "deployments");
    pub const DAEMON_SETS: Self = Self("apis/apps/v1", "daemonsets");
    pub const LEASES: Self = Self("apis/coordination.k8s.io/v1", "leases");
    pub const CRDS: Self = Self("apis/apiextensions.k8s.io/v1", "customresourcedefinitions");
    pub const NAMESPACES: Self = Self("api/v1", "namespaces");
    pub const REGISTRATIONS: Self = Self("apis/proconsul.dev/v1alpha1", "serviceregistrations");
    pub const POLICIES: Self = Self("apis/proconsul.dev/v1alpha1", "checkrestarts");
    pub const IMPORTS: Self = Self("apis/proconsul.dev/v1alpha1", "consulservices");
    pub(super) const REVIEWS: Self = Self("apis/authorization.k8s.io/v1", "subjectaccessreviews");
    pub(super) const OWN_REVIEWS: Self =
        Self("apis/authorization.k8s.io/v1", "selfsubjectaccessreviews");

    pub(super) fn at(self, namespace: Option<&str>) -> Request {
        let Self(group, plural) = self;
        Request::new(match namespace.filter(|name| !name.is_empty()) {
            Some(namespace) => format!("/{group}/namespaces/{namespace}/{plural}"),
            None => format!("/{group}/{plural}"),
        })
    }
}

impl KubeClient {
    /// An object outside any namespace has an empty one.
    pub async fn get_json(&self, kind: Collection, key: &Key) -> Result<Option<Value>, CallError> {
        match self.send(kind.at(Some(&key.namespace)).get(&key.name, &GetParams::default())).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            reply => reply.map(Some),
        }
    }

    pub async fn list_json(
        &self,
        kind: Collection,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Result<Vec<Value>, CallError> {
        let (mut all, mut params) = (Vec::new(), params.limit(PAGE));
        loop {
            let mut page = self.send(kind.at(namespace).list(&params)).await?;
            if let Some(Value::Array(items)) = page.get_mut("items") {
                all.append(items);
            }
            let token = page["metadata"]["continue"].as_str().filter(|token| !token.is_empty());
            let Some(token) = token else { return Ok(all) };
            params.continue_token = Some(token.into());
        }
    }

    /// With no value, the annotation is removed.
    pub async fn annotate(
        &self,
        kind: Collection,
        key: &Key,
        (name, value): (&str, Option<&str>),
    ) -> Result<(), CallError> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {name: value}}}));
        let params =
            PatchParams { field_manager: Some("proconsul-cli".into()), ..Default::default() };
        self.send(kind.at(Some(&key.namespace)).patch(&key.name, &params, &patch)).await.map(drop)
    }

    /// The last line that a pod's container has logged, or that its former life did.
    pub async fn last_log_line(
        &self,
        pod: &Key,
        container: &str,
        previous: bool,
    ) -> Option<String> {
        let container = Some(container.into());
        let params = LogParams { container, previous, tail_lines: Some(1), ..LogParams::default() };
        let request = Collection::PODS.at(Some(&pod.namespace)).logs(&pod.name, &params).ok()?;
        let line = with_deadline(self.client.request_text(request)).await.ok()?;
        Some(line.trim().to_owned()).filter(|line| !line.is_empty())
    }

    /// The API server's version, as its major and minor numbers and in full.
    pub async fn version(&self) -> Result<((u32, u32), String), CallError> {
        let info = with_deadline(self.client.apiserver_version()).await?;
        // Some providers add a plus sign.
        let number = |text: &str| text.trim_end_matches('+').parse().unwrap_or_default();
        Ok(((number(&info.major), number(&info.minor)), info.git_version))
    }

    pub(super) async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<Value, CallError> {
        with_deadline(self.client.request(request.map_err(kube::Error::BuildRequest)?)).await
    }
}
