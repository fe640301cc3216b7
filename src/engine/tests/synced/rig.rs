//! A world in which the sync is on.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    cli::sync_settings,
    engine::{Change, Update, tests::world::World},
    model::{
        instance::Service,
        network::{Ingress, KubeService},
        pod::Node,
    },
    testing::{
        fixtures::node,
        network::{endpoint, service, slice},
    },
};

impl World {
    /// `keys` are those of `syncCatalog`. Only `node-1` has an external address. Nobody leads yet.
    pub fn syncing(keys: &str) -> Self {
        let mut world = Self::new(0);
        world.configure_sync(keys);
        let external_ip = "127.0.9.1".parse().ok();
        world.api.put_node(Node { external_ip, ..node("node-1") });
        world.api.put_node(Node { internal_ip: "127.0.0.2".parse().ok(), ..node("node-2") });
        world.api.relist();
        let listed = Change::Listed { namespace: None, keys: [].into() };
        world.api.changes.push(Update::Ingress(listed));
        world
    }

    /// It takes effect with the next leader.
    pub fn configure_sync(&mut self, keys: &str) {
        let enabled = if keys.contains("enabled: false") { "" } else { "enabled: true, " };
        Arc::make_mut(&mut self.settings).sync_catalog =
            sync_settings(&format!("{{{enabled}{keys}}}")).unwrap();
    }

    /// One that leads, and has registered this Service with the ready endpoint `127.0.1.1`.
    pub fn with_service(keys: &str, spec: Value, annotations: &[(&str, &str)]) -> Self {
        let mut world = Self::syncing(keys);
        world.api.put_slice(slice("web.1", &[endpoint("127.0.1.1", true)]));
        world.api.put_service(service("web", spec, annotations));
        world.lead();
        world
    }

    pub fn lead(&mut self) {
        self.change_leader();
        self.wait(2.0);
    }

    pub fn edit_service(&mut self, service: KubeService) {
        self.api.put_service(service);
        self.wait(2.0);
    }

    pub fn edit_slice(&mut self, key: &str, endpoints: &[Value]) {
        self.api.put_slice(slice(key, endpoints));
        self.wait(0.0);
    }

    pub fn edit_ingress(&mut self, change: Change<Ingress>) {
        self.api.changes.push(Update::Ingress(change));
        self.wait(0.0);
    }

    pub fn on_node(&self, node: &str) -> Vec<Service> {
        self.nodes.get(node).into_iter().flat_map(|it| it.services.values().cloned()).collect()
    }

    pub fn only_instance(&self) -> Service {
        let [only] = self.on_node("k8s-sync").try_into().unwrap();
        only
    }

    /// Each instance as `name address:port`, and then its check's status if it has one.
    pub fn synced(&self) -> Vec<String> {
        let line = |it: Service| {
            let checks = self.nodes["k8s-sync"].checks.iter().filter(|((id, _), _)| *id == it.id);
            let status: Vec<_> = checks.map(|(_, check)| check.result.status.to_string()).collect();
            let line =
                format!("{} {}:{} {}", it.name, it.address, it.port.unwrap_or(0), status.concat());
            line.trim().to_owned()
        };
        let mut lines: Vec<_> = self.on_node("k8s-sync").into_iter().map(line).collect();
        lines.sort();
        lines
    }

    /// The notes of the Events with this reason.
    pub fn told(&self, reason: &str) -> Vec<&str> {
        self.api.events.iter().filter(|it| it.reason == reason).map(|it| &*it.note).collect()
    }
}
