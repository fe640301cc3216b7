//! Asks the API server what an account may do. Every account may ask about itself, and nothing is stored.

use kube::api::PostParams;
use serde_json::json;

use super::{call::CallError, client::KubeClient, untyped::Collection};
use crate::model::{key::Key, right::Right};

/// Something that RBAC may allow.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub verb: &'static str,
    pub group: &'static str,
    /// With its subresource, as in `pods/exec`.
    pub resource: &'static str,
    /// Unset for the whole cluster.
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl Permission {
    pub fn on_pods(right: Right, namespace: &str) -> Self {
        let (verb, resource) = right.access();
        Self { verb, group: "", resource, namespace: Some(namespace.into()), name: None }
    }
}

impl std::fmt::Display for Permission {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in the namespace {namespace}"))
    }
}

impl KubeClient {
    /// Asks about a service account, or with none, about the caller.
    pub async fn may(&self, account: Option<&Key>, it: &Permission) -> Result<bool, CallError> {
        let (resource, subresource) = it.resource.split_once('/').unwrap_or((it.resource, ""));
        let mut spec = json!({"resourceAttributes": {
            "verb": it.verb, "group": it.group, "resource": resource, "subresource": subresource,
            "namespace": it.namespace, "name": it.name,
        }});
        let mut kind = Collection::OWN_REVIEWS;
        if let Some(Key { namespace, name }) = account {
            let own = format!("system:serviceaccounts:{namespace}");
            spec["user"] = format!("system:serviceaccount:{namespace}:{name}").into();
            spec["groups"] = json!(["system:authenticated", "system:serviceaccounts", own]);
            kind = Collection::REVIEWS;
        }
        let body = json!({"spec": spec}).to_string().into_bytes();
        let review = self.send(kind.at(None).create(&PostParams::default(), body)).await?;
        Ok(review["status"]["allowed"] == true)
    }

    /// Gives nothing if the API server does not say.
    pub(super) async fn has_right(&self, namespace: &str, right: Right) -> Option<bool> {
        let reply = self.may(None, &Permission::on_pods(right, namespace)).await;
        let reply = reply.inspect_err(|error| {
            tracing::warn!(namespace, ?right, "cannot ask whether a right is granted: {error}");
        });
        reply.ok()
    }
}
