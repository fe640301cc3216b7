//! Collects the container ports of a pod template, in a form that the API server takes.

use serde_json::{Value, json};

use super::{
    names::{Distinct, Style},
    ports::{Ports, Protocol},
};
use crate::api::Port;

/// Where Consul's own range of sidecar ports starts.
const FIRST_PROXY_PORT: u16 = 21_000;

pub struct ContainerPorts(Vec<ContainerPort>);

struct ContainerPort {
    name: Option<String>,
    number: u16,
    protocol: Protocol,
    on_host: Option<u16>,
    /// The first container, unless this says otherwise.
    container: Option<String>,
}

impl ContainerPorts {
    pub fn new(ports: &Ports) -> Self {
        let ports = ports.distinct().map(|port| ContainerPort {
            name: Some(port.name.clone()),
            number: port.number,
            protocol: port.protocol,
            on_host: port.fixed,
            container: port.container.clone(),
        });
        Self(ports.collect())
    }

    pub fn has_host_port(&self) -> bool {
        self.0.iter().any(|port| port.on_host.is_some())
    }

    /// Puts a port in a container, unless the job has said which one listens on it.
    pub fn place(&mut self, port: &Port, container: &str) {
        if let Some(port) = self.0.iter_mut().find(|it| it.is(port)) {
            port.container.get_or_insert_with(|| container.into());
        }
    }

    /// Opens a port on the node. Unless it has a static number there, it takes its own, or the next
    /// one that is free.
    pub fn publish(&mut self, port: &Port) {
        if let (&Port::Number(number), false) = (port, self.0.iter().any(|it| it.is(port))) {
            self.0.push(ContainerPort::new(None, number));
        }
        let taken: Vec<_> = self.0.iter().map(|it| (it.on_host, it.protocol)).collect();
        if let Some(known) = self.0.iter_mut().find(|it| it.is(port) && it.on_host.is_none()) {
            let is_free = |&number: &u16| !taken.contains(&(Some(number), known.protocol));
            known.on_host = (known.number..=u16::MAX).find(is_free);
        }
    }

    /// Adds a port for a Connect proxy.
    pub fn add_for_proxy(&mut self) -> Port {
        let known = self.0.iter().filter_map(|port| port.name.as_deref());
        let name = Distinct::reserving(Style::Port, known).fresh("mesh");
        let is_free = |number: &u16| self.0.iter().all(|port| port.number != *number);
        let number = (FIRST_PROXY_PORT..=u16::MAX).find(is_free).unwrap_or(FIRST_PROXY_PORT);
        self.0.push(ContainerPort::new(Some(name.clone()), number));
        Port::Name(name)
    }

    /// The entries of one container's `ports`.
    pub fn of_container(&self, name: &str, is_first: bool) -> Vec<Value> {
        let is_own =
            |port: &&ContainerPort| port.container.as_ref().map_or(is_first, |it| it == name);
        let entry = |port: &ContainerPort| {
            json!({
                "name": port.name,
                "containerPort": port.number,
                "hostPort": port.on_host,
                "protocol": (port.protocol == Protocol::Udp).then_some("UDP"),
            })
        };
        self.0.iter().filter(is_own).map(entry).collect()
    }
}

impl ContainerPort {
    fn new(name: Option<String>, number: u16) -> Self {
        Self { name, number, protocol: Protocol::Tcp, on_host: None, container: None }
    }

    fn is(&self, port: &Port) -> bool {
        match port {
            Port::Number(number) => self.number == *number,
            Port::Name(name) => self.name.as_ref() == Some(name),
        }
    }
}
