//! Where an instance is advertised.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
};

use super::planner::{Inputs, Planner};
use crate::{
    api::{AddressMode, Port},
    model::{
        instance::Endpoint,
        problem::{Problem, Reason},
    },
};

impl Planner<'_> {
    pub(super) fn advertised(&self) -> Result<Endpoint, Problem> {
        let spec = self.inputs.spec;
        let host = match &spec.address {
            Some(template) => {
                let text = self.text("spec.address", template)?;
                host(&text).ok_or_else(|| {
                    invalid("spec.address", &text, "an IP or a domain name, with no port")
                })?
            }
            None => self.own_host()?,
        };
        let assigned = self.inputs.service_port();
        let port = match (spec.address_mode, spec.advertised_port, self.port) {
            (AddressMode::NodePort, ..) => assigned.and_then(|port| port.node_port),
            (AddressMode::LoadBalancer, ..) => assigned.map(|port| port.port),
            (_, None, Some(port)) => Some(self.own_port("spec.port", port)?),
            (_, advertised, _) => advertised,
        };
        Ok(Endpoint { host, port })
    }

    /// Where a check with `target: Advertised` probes. Gives nothing while a load balancer has no address.
    pub(super) fn advertised_target(&self) -> Result<Option<SocketAddr>, Problem> {
        let Inputs { spec, pod, service, may_probe, .. } = self.inputs;
        let Endpoint { mut host, port } = self.advertised()?;
        let refuse = |why: String| Reason::TargetNotAllowed.because(why).at("target");
        if spec.address_mode == AddressMode::LoadBalancer {
            match service.map_or(&[][..], |service| &service.balancer_addresses) {
                [] => return Ok(None),
                [only] => host.clone_from(only),
                _ => {
                    return Err(refuse(
                        "Advertised needs a balancer with one address; use Pod".into(),
                    ));
                }
            }
        }
        let address = host.parse().ok().zip(port).map(|(ip, port)| SocketAddr::new(ip, port));
        let address = address.ok_or_else(|| {
            refuse(format!("Advertised needs an IP and a port, and {host} has not both; use Pod"))
        })?;
        let namespace = &pod.key.namespace;
        if !may_probe.iter().any(|allowance| allowance.covers(namespace, address)) {
            return Err(refuse(format!(
                "the namespace {namespace} may not probe {address}; have it added to the \
                 controller's advertisedChecks.allow, or use Pod"
            )));
        }
        Ok(Some(address))
    }

    /// The IP that `addressMode` chooses.
    pub(super) fn own_host(&self) -> Result<String, Problem> {
        let (spec, node) = (self.inputs.spec, self.inputs.node);
        // A balancer's own instances have its addresses, and no client sees this one.
        if matches!(spec.address_mode, AddressMode::Pod | AddressMode::LoadBalancer) {
            return Ok(self.ip.to_string());
        }
        // A host port is open in the families that the pod has.
        let ip = node.ips.iter().find(|ip| ip.is_ipv6() == self.ip.is_ipv6());
        ip.map(IpAddr::to_string).ok_or_else(|| {
            Reason::AddressNotFound.because(format!(
                "spec.addressMode: node {} has no IP of the pod's family",
                node.name
            ))
        })
    }

    /// The port at which [`Self::own_host`] leads to this container port.
    pub(super) fn own_port(&self, field: &str, port: &Port) -> Result<u16, Problem> {
        let (pod, number) = (self.inputs.pod, self.port(field, port)?);
        if self.inputs.spec.address_mode == AddressMode::Pod || pod.host_network {
            return Ok(number);
        }
        pod.ports().filter(|port| port.number == number).find_map(|port| port.on_host).ok_or_else(
            || {
                let message = format!(
                    "container port {number} has no hostPort, which addressMode: Host needs"
                );
                Reason::PortNotFound.because(message).at(field)
            },
        )
    }

    pub(super) fn tagged_addresses(
        &self,
        port: Option<u16>,
    ) -> Result<BTreeMap<String, Endpoint>, Problem> {
        let mut addresses = BTreeMap::new();
        for (name, template) in &self.inputs.spec.tagged_addresses {
            let field = format!("spec.taggedAddresses.{name}");
            self.room.take(name.len()).map_err(|problem| problem.at(&field))?;
            let text = self.text(&field, template)?;
            let endpoint = endpoint(&text, port)
                .ok_or_else(|| invalid(&field, &text, "host, host:port or [IPv6]:port"))?;
            addresses.insert(name.clone(), endpoint);
        }
        Ok(addresses)
    }
}

fn endpoint(text: &str, default_port: Option<u16>) -> Option<Endpoint> {
    if let Some(host) = host(text) {
        return Some(Endpoint { host, port: default_port });
    }
    let (host, port) = match text.parse::<SocketAddr>() {
        Ok(socket) => (socket.ip().to_string(), socket.port()),
        Err(_) => {
            text.split_once(':').and_then(|(name, port)| Some((host(name)?, port.parse().ok()?)))?
        }
    };
    (port > 0).then_some(Endpoint { host, port: Some(port) })
}

fn host(text: &str) -> Option<String> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    if let Ok(ip) = bare.parse::<IpAddr>() {
        return (!ip.is_unspecified()).then(|| ip.to_string());
    }
    let is_name = !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    is_name.then(|| text.into())
}

fn invalid(field: &str, text: &str, form: &str) -> Problem {
    Reason::InvalidValue.because(format!("{text:?} is not an address; write {form}")).at(field)
}
