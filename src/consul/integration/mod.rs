//! Tests the client and the registries against a real `consul agent -dev` on loopback. A real
//! `RegistryState` drives each registry.

mod agent;
mod batches;
mod blocking;
mod catalog;
mod discovery;
mod files;
mod polls;
mod recorded;
mod repeats;

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::ConsulClusters;
use crate::{
    engine::{Planned, Reachability, RegistryState},
    model::{
        health::Status,
        instance::ServiceId,
        problem::Reason,
        registry::{Write, Written},
        registry_key::RegistryKind,
        time::Timestamp,
    },
    registry::Registry,
    testing::{
        dev_agent::DevAgent,
        fixtures::{OWNER, at, origin, planned, pod, settings},
    },
};

struct Rig {
    consul: DevAgent,
    registry: Arc<dyn Registry>,
    kind: RegistryKind,
    state: RegistryState,
    id: ServiceId,
    now: Timestamp,
}

impl Rig {
    async fn start() -> Self {
        Self::on(DevAgent::start().await, "default").await
    }

    async fn on(consul: DevAgent, cluster: &str) -> Self {
        let (settings, key) = settings(&[(cluster, &consul.url)]);
        let clusters = ConsulClusters::new([(cluster.into(), Default::default())], None, 999);
        let registry = clusters.registry(OWNER, &key).unwrap();
        let (kind, id) = (key.kind, origin(&pod("web-1")).service_id());
        let state = RegistryState::new(settings, kind, 0, at(0.0));
        let mut rig = Self { consul, registry, kind, state, id, now: at(0.0) };
        rig.until(|rig| matches!(rig.state.reachability(), Reachability::Readable { .. })).await;
        rig
    }

    /// One resync, and the writes that follow from it.
    async fn resync(&mut self) -> Vec<Write> {
        self.now = self.now + Duration::from_secs(10);
        let kind = self.state.begin_read(self.now).unwrap();
        self.state.finish_read(self.registry.read(kind).await, self.now);
        if let Some(read) = self.state.begin_catalog_read(self.now) {
            let view = self.registry.read_catalog(read.only.clone()).await;
            self.state.finish_catalog_read(view, self.now);
        }
        let mut writes = Vec::new();
        while let Some((id, write)) = self.state.begin_write(self.now) {
            self.state.finish_write(
                &id,
                self.registry.write(&id, &origin(&pod("web-1")), write.clone()).await,
                self.now,
            );
            writes.push(write);
        }
        writes
    }

    async fn write(&self, write: Write) -> Result<Written, crate::model::problem::Problem> {
        self.registry.write(&self.id, &origin(&pod("web-1")), write).await
    }

    async fn until(&mut self, holds: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_mins(1);
        while !holds(self) {
            assert!(Instant::now() < deadline, "gave up on {:#?}", self.state);
            sleep(Duration::from_millis(50)).await;
            self.resync().await;
        }
    }

    async fn apply(&mut self, fields: Value) -> Vec<Write> {
        let pod = pod("web-1");
        let Planned { instance, sidecar } = planned(&pod, fields).unwrap();
        for instance in sidecar.into_iter().chain([instance]) {
            self.state.register(
                &origin(&pod).into(),
                instance.bound_for(self.kind).into(),
                self.now,
            );
        }
        self.resync().await
    }

    fn status(&self, check: &str) -> Option<Status> {
        Some(self.state.entry(&self.id)?.reading(check)?.result.status)
    }

    /// As an operator would.
    async fn put(&self, path: &str, body: Value) {
        self.consul.put(&format!("agent/{path}"), &body).await;
    }
}

fn script(name: &str) -> Value {
    json!({"name": name, "script": {"command": ["check"]}})
}
