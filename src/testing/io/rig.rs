//! Sets up controllers that log in to a fake agent, and keep their tokens in a fake API server.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::{
    consul::{AuthMethods, ConsulClusters, Credentials, TokenSource},
    kubernetes::TokenSecret,
    model::{
        health::Status,
        key::Key,
        pod::Pod,
        problem::Problem,
        registry::{InUse, ReadKind, ServiceWrite, Write, Written},
    },
    registry::Registry,
    testing::{
        api_server::ApiServer,
        fixtures::{OWNER, instance, origin, pod, settings},
        login_agent::{LoginAgent, STATIC_TOKEN},
        script::Script,
        scripted_consul::Fault,
    },
};

pub const SECRET: &str = "secrets/system/proconsul-tokens";

pub struct Rig {
    pub api: ApiServer,
    pub agent: LoginAgent,
    pub consul: Arc<Script<Fault>>,
}

/// One replica of the controller, with one registry.
pub struct Replica {
    pub clusters: ConsulClusters,
    pub registry: Arc<dyn Registry>,
}

impl Rig {
    pub async fn start() -> Self {
        let agent = LoginAgent::start().await;
        Self { api: ApiServer::default(), consul: agent.server.script.clone(), agent }
    }

    /// A new leader that has a static token, and logs in for each service account.
    pub async fn leader(&self) -> Replica {
        let methods = AuthMethods { controller: None, workload: Some("workloads".into()) };
        self.leader_with(TokenSource::Value(STATIC_TOKEN.into()), methods).await
    }

    /// A new leader that logs in only as itself.
    pub async fn leader_logging_in(&self, fallback: TokenSource) -> Replica {
        let methods = AuthMethods { controller: Some("controllers".into()), workload: None };
        self.leader_with(fallback, methods).await
    }

    async fn leader_with(&self, token: TokenSource, methods: AuthMethods) -> Replica {
        let lease = Key::new("system", "proconsul");
        let secret = TokenSecret::new(&self.api.client("controller"), &lease);
        let access = (Credentials { token, ..Credentials::default() }, methods);
        let clusters = ConsulClusters::new([("default".into(), access)], Some(secret), 999);
        let address = settings(&[("default", &self.agent.server.url)]).1;
        clusters.begin_term().await;
        Replica { registry: clusters.registry(OWNER, &address).unwrap(), clusters }
    }

    /// The token of the latest call to Consul that matches the pattern.
    pub fn token_of_last(&self, pattern: &str) -> String {
        let call = self.consul.calls(pattern).pop().expect("there was no such call");
        call.split_once("token=").unwrap().1.split_once(';').unwrap().0.into()
    }

    /// The Secret's values, by key. A value that is not JSON is null.
    pub fn secret(&self) -> BTreeMap<String, Value> {
        let data: Option<BTreeMap<String, ByteString>> =
            serde_json::from_value(self.api.get(SECRET)["data"].take()).unwrap();
        let parse = |value: ByteString| serde_json::from_slice(&value.0).unwrap_or_default();
        data.into_iter().flatten().map(|(key, value)| (key, parse(value))).collect()
    }

    pub fn stored_tokens(&self) -> Vec<String> {
        let mut tokens: Vec<String> =
            self.secret().values().filter_map(|it| it["token"].as_str().map(Into::into)).collect();
        tokens.sort();
        tokens
    }
}

/// The pod `<account>-<n>` runs as the service account `<account>`, on the node `node-<n>`.
fn pod_named(name: &str) -> Pod {
    let (account, number) = name.split_once('-').unwrap();
    Pod { service_account: account.into(), node: format!("node-{number}").into(), ..pod(name) }
}

impl Replica {
    pub async fn register(&self, pod: &str) -> Result<Written, Problem> {
        let instance = instance(&pod_named(pod), json!({})).unwrap();
        let results = instance.checks.iter().map(|_| Status::Passing.saying("")).collect();
        let write = ServiceWrite { instance: instance.into(), results, changed_kind: Vec::new() };
        self.write(pod, Write::Register(write)).await
    }

    pub async fn deregister(&self, pod: &str) -> Result<Written, Problem> {
        self.write(pod, Write::Deregister).await
    }

    async fn write(&self, pod: &str, write: Write) -> Result<Written, Problem> {
        let origin = origin(&pod_named(pod));
        self.registry.write(&origin.service_id(), &origin, write).await
    }

    pub async fn resync(&self) -> Result<(), Problem> {
        self.registry.read(ReadKind::Everything).await.map(drop)
    }

    /// Whether the registry lists the pod's instance as it is desired. If not, the engine would
    /// register the instance again.
    pub async fn is_up_to_date(&self, pod: &str) -> bool {
        let desired = instance(&pod_named(pod), json!({})).unwrap().service;
        let listed = self.registry.read(ReadKind::Everything).await.unwrap().inventory.unwrap();
        listed.services.iter().any(|service| service.comparable().meta == desired.meta)
    }

    /// Says that only these service accounts still have instances.
    pub async fn retain(&self, accounts: &[&str]) -> Result<(), Problem> {
        let accounts = accounts.iter().map(|&name| ("shop".into(), Some(name.into()))).collect();
        self.registry.retain_tokens(&InUse { accounts, ..InUse::default() }).await
    }

    /// Says that these Kubernetes nodes exist, and that no node has an instance.
    pub async fn remove_empty_nodes(&self, nodes: &[&str]) -> Result<(), Problem> {
        let idle_nodes = nodes.iter().map(|&name| name.into()).collect();
        self.registry.remove_empty_nodes(&InUse { idle_nodes, ..InUse::default() }).await
    }
}
