//! Chooses the port of a synced instance, or with `multiPort`, lists them all.

use std::sync::Arc;

use super::annotations::PortChoice;
use crate::model::{
    instance::NamedPort,
    network::{EndpointSlice, KubeService, ServiceType},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Ports {
    One(Option<u16>),
    /// The first is the default.
    Many(Arc<[NamedPort]>),
}

pub struct Chooser<'a> {
    pub service: &'a KubeService,
    pub choice: PortChoice<'a>,
    pub lists_all: bool,
}

impl Chooser<'_> {
    /// For an address that leads to the Service as a whole.
    pub fn of_service(&self) -> Ports {
        let is_node_port = self.service.kind == ServiceType::NodePort;
        let ports = self.service.ports.iter().map(|port| {
            (&*port.name, port.node_port.filter(|_| is_node_port).unwrap_or(port.port))
        });
        self.among(&ports.collect::<Vec<_>>())
    }

    /// For the endpoints of a slice.
    pub fn of_slice(&self, slice: &EndpointSlice) -> Ports {
        // This is seldom the endpoint's port, but it is what consul-k8s has registered.
        if self.choice == PortChoice::Unknown && !self.lists_all {
            return Ports::One(self.service.ports.first().map(|port| port.port));
        }
        self.among(&slice.ports.iter().map(|(name, port)| (&**name, *port)).collect::<Vec<_>>())
    }

    fn among(&self, ports: &[(&str, u16)]) -> Ports {
        let is_chosen = |name: &str| self.choice == PortChoice::Name(name);
        if !self.lists_all {
            return Ports::One(match self.choice {
                PortChoice::Number(number) => Some(number),
                PortChoice::Name(_) => ports.iter().find(|it| is_chosen(it.0)).map(|it| it.1),
                PortChoice::First | PortChoice::Unknown => ports.first().map(|it| it.1),
            });
        }
        let named = ports.iter().zip(1..).map(|(&(name, port), position): (_, u32)| NamedPort {
            name: if name.is_empty() { format!("port{position}") } else { name.into() },
            port,
        });
        let mut all: Vec<_> = named.collect();
        all.sort_by_key(|port| !is_chosen(&port.name));
        if let PortChoice::Number(port) = self.choice {
            all.retain(|port| port.name != "default");
            all.insert(0, NamedPort { name: "default".into(), port });
        }
        Ports::Many(all.into())
    }
}
