//! What a registration's `serviceRef` comes to, given the Service that it names.

use std::sync::Arc;

use super::{
    network::{KubeService, ServicePort, ServiceType},
    problem::{Problem, Reason},
};
use crate::api::{AddressMode, PodSelector, Port, ServiceRef};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Binding {
    /// The registration has a selector of its own.
    #[default]
    None,
    Bound(Arc<Bound>),
    /// No instance can be built. Those that exist still lead to their pods, and so they stay.
    Broken(Problem),
    /// The advertised address has gone with the Service or its port, so no instance may stay.
    Closed(Problem),
}

#[derive(Debug, PartialEq)]
pub struct Bound {
    pub service: String,
    /// Unset for a Service with no ports.
    pub port: Option<ServicePort>,
    pub balancer_addresses: Vec<String>,
    pub serves_unready: bool,
}

/// What is known of the Service.
pub enum Lookup<'a> {
    Found(&'a KubeService),
    Missing,
    /// It cannot be read now. If it once could, its pods are at least known.
    Unknown(Problem, Option<&'a KubeService>),
}

impl Binding {
    /// Gives the binding, and the Service's selector if that is known.
    pub fn of(
        reference: &ServiceRef,
        mode: AddressMode,
        lookup: Lookup<'_>,
    ) -> (Self, Option<PodSelector>) {
        let name = &reference.name;
        let failed = |problem| {
            if mode.is_assigned() { Self::Closed(problem) } else { Self::Broken(problem) }
        };
        let not_found =
            |why: String| Reason::ServiceNotFound.because(why).at("spec.serviceRef.name");
        let service = match lookup {
            Lookup::Found(service) => service,
            Lookup::Unknown(problem, last) => {
                return (Self::Broken(problem), last.and_then(|it| it.selector.clone()));
            }
            Lookup::Missing => {
                return (failed(not_found(format!("this namespace has no Service {name}"))), None);
            }
        };
        if service.selector.is_none() {
            let why =
                format!("the Service {name} has no selector; give it one, or use spec.selector");
            return (failed(not_found(why)), None);
        }
        let binding = match port(reference, service) {
            // A second port that was added to the Service takes nothing from the first.
            Err(problem) if reference.port.is_none() && has_addresses_for(mode, service) => {
                Self::Broken(problem)
            }
            Err(problem) => failed(problem),
            Ok(port) => bind(mode, service, port).map_or_else(failed, |it| Self::Bound(it.into())),
        };
        (binding, service.selector.clone())
    }

    pub fn bound(&self) -> Option<&Bound> {
        if let Self::Bound(bound) = self { Some(bound) } else { None }
    }

    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Broken(problem) | Self::Closed(problem) => Some(problem),
            Self::None | Self::Bound(_) => None,
        }
    }
}

fn port<'a>(
    reference: &ServiceRef,
    service: &'a KubeService,
) -> Result<Option<&'a ServicePort>, Problem> {
    let found = match (&reference.port, &*service.ports) {
        (None, []) => return Ok(None),
        (None, [only]) => Some(only),
        (None, _) => None,
        (Some(Port::Name(name)), ports) => ports.iter().find(|port| port.name == *name),
        (Some(Port::Number(number)), ports) => ports.iter().find(|port| port.port == *number),
    };
    found.map(Some).ok_or_else(|| {
        let describe = |it: &ServicePort| format!("{} {}", it.name, it.port).trim().to_owned();
        let ports: Vec<_> = service.ports.iter().map(describe).collect();
        Reason::PortNotFound.because(format!(
            "spec.serviceRef.port: name one of the ports of the Service {}, which has [{}]",
            reference.name,
            ports.join(", ")
        ))
    })
}

fn has_addresses_for(mode: AddressMode, service: &KubeService) -> bool {
    service.ports.iter().any(|port| bind(mode, service, Some(port)).is_ok())
}

fn bind(
    mode: AddressMode,
    service: &KubeService,
    port: Option<&ServicePort>,
) -> Result<Bound, Problem> {
    let name = &service.key.name;
    let lacks = |what: &str, kind: &str| {
        Err(Reason::AddressNotFound.because(format!(
            "spec.addressMode: the Service {name} has no {what}; give it type: {kind}"
        )))
    };
    match mode {
        AddressMode::NodePort if port.is_none_or(|port| port.node_port.is_none()) => {
            lacks("node port", "NodePort")
        }
        AddressMode::LoadBalancer
            if service.kind != ServiceType::LoadBalancer || port.is_none() =>
        {
            lacks("load balancer", "LoadBalancer")
        }
        _ => Ok(Bound {
            service: name.to_string(),
            port: port.cloned(),
            balancer_addresses: match mode {
                AddressMode::LoadBalancer => service.balancer_addresses.clone(),
                _ => Vec::new(),
            },
            serves_unready: service.serves_unready,
        }),
    }
}
