//! The controller's service account, and the API server's own count of its writes.
//!
//! Request metrics do not name the client. Those of API Priority and Fairness name the
//! `FlowSchema` that matched, so the account's writes get schemas to themselves.

use std::sync::LazyLock;

use http::{Method, Request};
use serde_json::{Value, json};

use super::http::metric;
use crate::support::{Object, api, runtime::block_on, tools::variable};

const NAME: &str = "proconsul-bench";
const NAMESPACE: &str = "default";
const LEASE_WRITES: &str = "proconsul-bench-lease";
const OTHER_WRITES: &str = "proconsul-bench-other";

static TOKEN: LazyLock<Value> = LazyLock::new(|| {
    let account = json!({"kind": "ServiceAccount", "metadata": {"name": NAME}});
    let account = Object::create(Some(NAMESPACE), &account);
    let binding = json!({
        "kind": "ClusterRoleBinding", "metadata": {"name": NAME},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": NAME}],
    });
    Object::create(None, &binding);
    // A question about its rights is a create, though nothing is stored.
    add_schema("proconsul-bench-rights", 499, "selfsubjectaccessreviews");
    add_schema(LEASE_WRITES, 500, "leases");
    add_schema(OTHER_WRITES, 501, "*");
    let request = json!({"spec": {"expirationSeconds": 7 * 24 * 3600}});
    api::send(Method::POST, &format!("{}/token", account.path), &request).unwrap()["status"]["token"]
        .take()
});

fn add_schema(name: &str, precedence: u16, resource: &str) {
    let rule = json!({
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": NAMESPACE, "name": NAME}}],
        "resourceRules": [{
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
            "apiGroups": ["*"], "resources": [resource], "namespaces": ["*"], "clusterScope": true,
        }],
    });
    // The level is the one that every service account has.
    let spec = json!({
        "matchingPrecedence": precedence, "priorityLevelConfiguration": {"name": "workload-low"}, "rules": [rule],
    });
    let schema = json!({"metadata": {"name": name}, "spec": spec});
    api::send(Method::POST, "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas", &schema).unwrap();
}

/// Leads straight to the API server.
pub fn kubeconfig() -> String {
    let own = std::fs::read_to_string(variable("KUBECONFIG")).unwrap();
    kubeconfig_for(&serde_yaml::from_str::<Value>(&own).unwrap()["clusters"][0]["cluster"])
}

pub fn kubeconfig_for(cluster: &Value) -> String {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": NAME,
        "clusters": [{"name": NAME, "cluster": cluster}],
        "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
        "users": [{"name": NAME, "user": {"token": *TOKEN}}],
    });
    config.to_string()
}

/// How many writes the account has asked for so far, refused ones included.
pub struct Writes {
    pub lease: f64,
    pub other: f64,
}

pub fn writes() -> Writes {
    let request = Request::get("/metrics").body(Vec::new()).unwrap();
    let page = block_on(api::client().request_text(request)).unwrap();
    let count = |schema| {
        let wanted = |series: &str| {
            series.starts_with("apiserver_flowcontrol_dispatched_requests_total{")
                && series.contains(schema)
        };
        // Any controller writes both kinds as it starts, so a count of none would be a fault here.
        metric(&page, wanted).unwrap_or_else(|| panic!("the API server has no count for {schema}"))
    };
    Writes { lease: count(LEASE_WRITES), other: count(OTHER_WRITES) }
}
