//! Consul's Kubernetes auth method, backed by the test cluster's API server.

use http::Method;
use serde_json::{Value, json};

use super::{
    Agent, ConsulPod, Mode, Namespace, Temporary, api, await_that, consul_pod::documented_rules,
    items, merged, text,
};

impl Namespace {
    #[track_caller]
    pub fn create_account(&self, name: &str) {
        self.create(&json!({"kind": "ServiceAccount", "metadata": {"name": name}}));
    }

    /// A bearer token for one of its service accounts.
    #[track_caller]
    pub fn account_token(&self, account: &str) -> String {
        let path = format!("{}/token", self.object("ServiceAccount", account).path);
        let request =
            json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        text(&api::send(Method::POST, &path, &request).unwrap()["status"]["token"]).into()
    }
}

pub struct AuthMethod {
    name: &'static str,
    agent: Agent,
    _reviewer_rights: [Temporary; 2],
}

impl AuthMethod {
    pub const CONTROLLERS: &str = "controllers";
    pub const WORKLOADS: &str = "workloads";

    /// Gives each service account of the namespace the policy that the docs give for the mode.
    pub fn for_controllers(consul: &ConsulPod, ns: &Namespace, mode: Mode) -> Self {
        let policy = consul.policy(&documented_rules(mode));
        consul.agent.put("acl/role", &json!({"Name": "proconsul", "Policies": [{"Name": policy}]}));
        let binding = json!({"BindType": "role", "BindName": "proconsul"});
        Self::create(Self::CONTROLLERS, consul, ns, &binding)
    }

    /// Lets each service account of the namespace register the service of its own name.
    pub fn for_workloads(consul: &ConsulPod, ns: &Namespace) -> Self {
        let binding = json!({"BindType": "service", "BindName": "${serviceaccount.name}"});
        Self::create(Self::WORKLOADS, consul, ns, &binding)
    }

    fn create(name: &'static str, consul: &ConsulPod, ns: &Namespace, binding: &Value) -> Self {
        let method = Self::unbound(name, consul, ns);
        let selector = format!("serviceaccount.namespace == {:?}", ns.name);
        let rule = merged(json!({"AuthMethod": name, "Selector": selector}), binding);
        method.agent.put("acl/binding-rule", &rule);
        method
    }

    /// One with no binding rule, whose reviewer's account is in the namespace.
    pub fn unbound(name: &'static str, consul: &ConsulPod, ns: &Namespace) -> Self {
        let reviewer = format!("{}-{name}-reviewer", ns.name);
        let rights = grant_review(ns, &reviewer);
        let ca = ns
            .object("ConfigMap", "kube-root-ca.crt")
            .await_object("to exist", |it| it["data"].get("ca.crt").cloned());
        let config = json!({
            "Host": "https://kubernetes.default.svc", "CACert": ca, "ServiceAccountJWT": ns.account_token(&reviewer),
        });
        let agent = consul.agent.clone();
        agent
            .put("acl/auth-method", &json!({"Name": name, "Type": "kubernetes", "Config": config}));
        Self { name, agent, _reviewer_rights: rights }
    }

    /// The accessor IDs of the tokens that it issued and that still exist, in order.
    pub fn tokens(&self) -> Vec<String> {
        let all = self.agent.get("acl/tokens");
        let own = items(&all).iter().filter(|token| token["AuthMethod"] == self.name);
        let mut ids: Vec<String> = own.map(|token| text(&token["AccessorID"]).into()).collect();
        ids.sort();
        ids
    }

    /// Waits until exactly `N` of its tokens exist.
    #[track_caller]
    pub fn await_tokens<const N: usize>(&self) -> [String; N] {
        let what = format!("{N} tokens from {}", self.name);
        await_that(&what, || self.tokens(), |ids| ids.len() == N).try_into().unwrap()
    }

    pub fn revoke(&self, accessor: &str) {
        self.agent.call(&Method::DELETE, &format!("acl/token/{accessor}"), &Value::Null);
    }

    /// Deletes the method, which revokes all its tokens.
    pub fn delete(&self) {
        self.agent.call(&Method::DELETE, &format!("acl/auth-method/{}", self.name), &Value::Null);
    }
}

/// Makes a service account with the rights that Consul needs to judge a login.
fn grant_review(ns: &Namespace, account: &str) -> [Temporary; 2] {
    ns.create_account(account);
    let role = json!({
        "kind": "ClusterRole", "metadata": {"name": account},
        "rules": [
            {"apiGroups": ["authentication.k8s.io"], "resources": ["tokenreviews"], "verbs": ["create"]},
            {"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["get"]},
        ],
    });
    let binding = json!({
        "kind": "ClusterRoleBinding", "metadata": {"name": account},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": account},
        "subjects": [{"kind": "ServiceAccount", "namespace": ns.name, "name": account}],
    });
    [Temporary::create(&role), Temporary::create(&binding)]
}
