//! What every part of a plan starts from: the pod's IP, its container, its ports and its variables.

use std::net::IpAddr;

use arcstr::ArcStr;

use crate::{
    api::{IpFamily, Port, ServiceRegistrationSpec},
    model::{
        binding::Bound,
        interpolate::{Context, Room, Scope},
        network::ServicePort,
        origin::Origin,
        pod::{Container, Node, Pod},
        problem::{Problem, Reason},
        settings::ProbeAllowance,
    },
};

pub struct Inputs<'a> {
    pub owner: &'a str,
    pub origin: &'a Origin,
    pub spec: &'a ServiceRegistrationSpec,
    pub pod: &'a Pod,
    pub node: &'a Node,
    /// What `serviceRef` is bound to.
    pub service: Option<&'a Bound>,
    pub may_probe: &'a [ProbeAllowance],
}

impl Inputs<'_> {
    pub fn service_port(&self) -> Option<&ServicePort> {
        self.service?.port.as_ref()
    }
}

#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub inputs: &'a Inputs<'a>,
    pub ip: IpAddr,
    /// The service's container, whose variables `${env.NAME}` reads.
    pub main: &'a Container,
    /// What a check defaults to, which for a sidecar's checks is the sidecar's own.
    pub container: &'a Container,
    pub port: Option<&'a Port>,
    pub room: &'a Room,
}

impl<'a> Planner<'a> {
    pub fn new(inputs: &'a Inputs<'a>, room: &'a Room) -> Result<Self, Problem> {
        let Inputs { spec, pod, .. } = inputs;
        let container = match &spec.container {
            Some(name) => container(pod, name),
            None => pod.default_container().ok_or_else(|| no_container(pod, "")),
        };
        let container = container.map_err(|p| p.at("spec.container"))?;
        let ip = pod_ip(pod, spec.ip_family)?;
        let port = spec.port.as_ref().or(inputs.service_port().map(|port| &port.target));
        Ok(Self { inputs, ip, main: container, container, port, room })
    }

    pub fn port(&self, field: &str, port: &Port) -> Result<u16, Problem> {
        match port {
            Port::Number(number) => Ok(*number),
            Port::Name(name) => {
                let own = self.container.ports.iter().find(|port| port.name.as_ref() == Some(name));
                own.map(|port| port.number).or(self.inputs.pod.port(name)).ok_or_else(|| {
                    let named = self.inputs.pod.ports().filter_map(|port| {
                        port.name.as_ref().map(|name| format!("{name} ({})", port.number))
                    });
                    let message = match &*named.collect::<Vec<_>>().join(", ") {
                        "" => format!(
                            "the pod has no port named {name}, and names none of its ports; name one, or give a number"
                        ),
                        named => format!(
                            "the pod has no port named {name}, only {named}; choose one, or give a number"
                        ),
                    };
                    Reason::PortNotFound.because(message).at(field)
                })
            }
        }
    }

    pub fn text(&self, field: &str, template: &str) -> Result<String, Problem> {
        self.scope().expand(template, Context::Field).map_err(|problem| problem.at(field))
    }

    pub fn optional(&self, field: &str, template: Option<&str>) -> Result<Option<ArcStr>, Problem> {
        let text = template.map(|template| self.text(field, template)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()).map(ArcStr::from))
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope {
            node: self.inputs.node,
            like: Some(self.ip),
            pod: Some((self.inputs.pod, self.main)),
            room: self.room,
        }
    }
}

pub fn container<'a>(pod: &'a Pod, name: &str) -> Result<&'a Container, Problem> {
    pod.container(name).ok_or_else(|| no_container(pod, name))
}

fn no_container(pod: &Pod, name: &str) -> Problem {
    let names: Vec<_> = pod.containers.iter().map(|container| container.name.as_str()).collect();
    Reason::ContainerNotFound
        .because(format!("the pod has no container {name:?}; it has {}", names.join(", ")))
}

fn pod_ip(pod: &Pod, family: Option<IpFamily>) -> Result<IpAddr, Problem> {
    let fits =
        |ip: &&IpAddr| family.is_none_or(|family| ip.is_ipv6() == (family == IpFamily::IPv6));
    let missing = || {
        let wanted = if family == Some(IpFamily::IPv6) { "IPv6" } else { "IPv4" };
        Reason::AddressNotFound.because(format!("spec.ipFamily: the pod has no {wanted} address"))
    };
    pod.ips.iter().find(fits).copied().ok_or_else(missing)
}
