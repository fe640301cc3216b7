//! A catalog as the registry, with ACLs, behind a proxy that records each call. No engine drives it.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    consul::{AuthMethods, ConsulClusters},
    model::{
        health::Status,
        instance::ServiceId,
        pod::Pod,
        problem::Problem,
        registry::{ReadKind, ServiceWrite, Write, Written},
    },
    registry::Registry,
    testing::{
        fixtures::{OWNER, instance, origin, pod, settings},
        proxied_agent::{CATALOG_POLICY, ProxiedAgent},
    },
};

pub struct Recorded {
    pub consul: ProxiedAgent,
    pub registry: Arc<dyn Registry>,
}

/// The pod with this number is on one of four nodes.
fn numbered(number: usize) -> Pod {
    Pod { node: format!("node-{}", number % 4).into(), ..pod(&format!("web-{number}")) }
}

pub fn id(number: usize) -> ServiceId {
    origin(&numbered(number)).service_id()
}

/// The synthetic node of the pod with this number.
pub fn node(number: usize) -> String {
    format!("proconsul-us-{}", numbered(number).node)
}

/// Registers the pod with these fields, and with its checks passing.
pub fn registration(number: usize, fields: Value) -> ServiceWrite {
    let instance = instance(&numbered(number), fields).unwrap();
    let results = instance.checks.iter().map(|_| Status::Passing.saying("fine")).collect();
    ServiceWrite { instance: instance.into(), results, changed_kind: Vec::new() }
}

impl Recorded {
    /// It has made a leader's first read.
    pub async fn start() -> Self {
        let consul = ProxiedAgent::start().await;
        let access = (consul.credentials(CATALOG_POLICY).await, AuthMethods::default());
        let clusters = ConsulClusters::new([("catalog".into(), access)], None, 999);
        let address = settings(&[("catalog", &consul.proxy.url)]).1;
        let registry = clusters.registry(OWNER, &address).unwrap();
        registry.read(ReadKind::Everything).await.unwrap();
        Self { consul, registry }
    }

    pub async fn write(&self, number: usize, write: Write) -> Result<Written, Problem> {
        self.registry.write(&id(number), &origin(&numbered(number)), write).await
    }

    pub async fn register(&self, number: usize, fields: Value) -> Result<Written, Problem> {
        self.write(number, Write::Register(registration(number, fields))).await
    }

    /// Changes the node of the pod with this number, as an operator would.
    pub async fn by_hand(&self, verb: &str, number: usize, mut change: Value) {
        change["Node"] = node(number).into();
        if verb == "register" {
            change["Address"] = "127.0.0.1".into();
        }
        self.consul.agent.put(&format!("catalog/{verb}"), &change).await;
    }

    /// How many calls have matched each pattern, since this was last asked.
    pub fn calls<const N: usize>(&self, patterns: [&str; N]) -> [usize; N] {
        let counts = patterns.map(|pattern| self.consul.proxy.script.count(pattern));
        self.consul.proxy.script.forget_calls();
        counts
    }
}

pub fn check(id: &str, service: Option<&ServiceId>, status: &str) -> Value {
    json!({"Check": {"CheckID": id, "Name": "by hand", "ServiceID": service, "Status": status}})
}
