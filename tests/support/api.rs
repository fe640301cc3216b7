//! The Kubernetes API, as paths and JSON.

use std::{sync::LazyLock, time::Duration};

use http::{Method, Request};
use kube::{Client, Config};
use serde_json::Value;

use super::{runtime::block_on, text, tools::variable};

static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    // Without the variable, the client would fall back to the user's own cluster.
    variable("KUBECONFIG");
    block_on(async {
        let mut config =
            Config::from_kubeconfig(&kube::config::KubeConfigOptions::default()).await.unwrap();
        // A refused eviction is a 429, which must reach the controller through the proxy as it is.
        config.default_retry = false;
        Client::try_from(config).unwrap()
    })
});

pub fn client() -> Client {
    CLIENT.clone()
}

/// Why a request failed. The code is 0 when there was no answer.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

pub type Reply = Result<Value, Refusal>;

fn group(kind: &str) -> &'static str {
    match kind {
        "ServiceRegistration" | "CheckRestart" | "ConsulService" => "apis/proconsul.dev/v1alpha1",
        "Deployment" | "StatefulSet" => "apis/apps/v1",
        "EndpointSlice" => "apis/discovery.k8s.io/v1",
        "Event" => "apis/events.k8s.io/v1",
        "Ingress" => "apis/networking.k8s.io/v1",
        "Job" => "apis/batch/v1",
        "Lease" => "apis/coordination.k8s.io/v1",
        "PodDisruptionBudget" => "apis/policy/v1",
        "ClusterRole" | "ClusterRoleBinding" | "Role" | "RoleBinding" => {
            "apis/rbac.authorization.k8s.io/v1"
        }
        "ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding" => {
            "apis/admissionregistration.k8s.io/v1"
        }
        "ConfigMap" | "Namespace" | "Node" | "Pod" | "Secret" | "Service" | "ServiceAccount" => {
            "api/v1"
        }
        _ => panic!("the API group of {kind} is not listed"),
    }
}

/// The path of a kind's collection.
pub fn collection(kind: &str, namespace: Option<&str>) -> String {
    let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    format!("/{}{scope}/{}", group(kind), plural.to_lowercase())
}

pub fn send(method: Method, path: &str, body: &Value) -> Reply {
    send_as(None, method, path, body)
}

/// Sends a request, impersonating `user` if there is one. A `PATCH` is a JSON merge patch.
pub fn send_as(user: Option<&str>, method: Method, path: &str, body: &Value) -> Reply {
    let content_type =
        if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let mut request =
        Request::builder().method(method).uri(path).header("Content-Type", content_type);
    if let Some(user) = user {
        request = request.header("Impersonate-User", user);
    }
    let request = request
        .body(if body.is_null() { Vec::new() } else { body.to_string().into_bytes() })
        .unwrap();
    let client = client();
    match block_on(async {
        tokio::time::timeout(Duration::from_secs(30), client.request_text(request)).await
    }) {
        // Logs are the one reply that is not JSON.
        Ok(Ok(reply)) if path.contains("/log?") => Ok(reply.into()),
        Ok(Ok(reply)) => serde_json::from_str(&reply)
            .map_err(|error| Refusal { code: 0, message: error.to_string() }),
        Ok(Err(kube::Error::Api(status))) => {
            Err(Refusal { code: status.code, message: status.message })
        }
        other => Err(Refusal { code: 0, message: format!("{other:?}") }),
    }
}

pub fn get(path: &str) -> Reply {
    send(Method::GET, path, &Value::Null)
}

/// Posts a manifest, whose `apiVersion` follows from its kind. Unknown fields are refused.
pub fn post(user: Option<&str>, namespace: Option<&str>, manifest: &Value, query: &str) -> Reply {
    let kind = text(&manifest["kind"]);
    let mut manifest = manifest.clone();
    manifest["apiVersion"] = group(kind).split_once('/').unwrap().1.into();
    send_as(
        user,
        Method::POST,
        &format!("{}?fieldValidation=Strict{query}", collection(kind, namespace)),
        &manifest,
    )
}
