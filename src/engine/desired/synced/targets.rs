//! Finds the addresses at which a Service is registered. Each kind of Service has its own.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use arcstr::ArcStr;

use super::ports::{Chooser, Ports};
use crate::model::{
    network::{Backend, EndpointSlice, Ingress, KubeService, ServiceType, SliceEndpoint},
    pod::Node,
    sync_catalog::{IngressAddress, NodeAddress, ToConsul},
};

/// A Service, and the other objects that its instances depend on.
pub struct Objects<'a> {
    pub service: &'a KubeService,
    pub slices: Vec<&'a EndpointSlice>,
    /// At least those that lead to it, in the order of their names.
    pub ingresses: Vec<&'a Ingress>,
    pub node: &'a dyn Fn(&str) -> Option<&'a Node>,
}

/// What sets one instance apart from the Service's others.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// Unknown for a node port on a node that the cache has yet to show.
    pub address: Option<ArcStr>,
    pub ports: Ports,
    /// Unset for an address that leads to the Service as a whole.
    pub backend: Option<Arc<Backend>>,
    /// Unset for an instance with no check.
    pub is_ready: Option<bool>,
}

/// By the address that goes into the instance's ID.
pub type Targets = BTreeMap<ArcStr, Target>;

pub fn find(sync: &ToConsul, objects: &Objects<'_>, ports: &Chooser<'_>) -> Targets {
    let service = objects.service;
    match service.kind {
        _ if !service.external_ips.is_empty() => whole(&service.external_ips, ports),
        ServiceType::LoadBalancer if !sync.load_balancer_endpoints => {
            whole(&service.balancer_addresses, ports)
        }
        ServiceType::NodePort => node_ports(sync, objects, ports),
        ServiceType::ClusterIp | ServiceType::LoadBalancer => {
            let endpoints = endpoints(objects, |slice| ports.of_slice(slice), |it, _| Some(it));
            match sync.ingress.and_then(|kind| ingress(kind, objects)) {
                Some((address, port)) => behind(address, port, endpoints),
                None => endpoints,
            }
        }
        ServiceType::ExternalName => Targets::new(),
    }
}

fn whole(addresses: &[String], ports: &Chooser<'_>) -> Targets {
    let target = |address: &String| {
        let (key, ports) = (ArcStr::from(&**address), ports.of_service());
        (key.clone(), Target { address: Some(key), ports, backend: None, is_ready: None })
    };
    addresses.iter().map(target).collect()
}

/// An address can be in two slices while it moves. It is then as ready as the readier of the two.
fn endpoints(
    objects: &Objects<'_>,
    ports_of: impl Fn(&EndpointSlice) -> Ports,
    adapt: impl Fn(Target, &SliceEndpoint) -> Option<Target>,
) -> Targets {
    let mut targets = Targets::new();
    for slice in &objects.slices {
        let ports = ports_of(slice);
        for endpoint in &slice.endpoints {
            for address in &endpoint.addresses {
                let target = Target {
                    address: Some(address.clone()),
                    ports: ports.clone(),
                    backend: Some(endpoint.backend.clone()),
                    // Kubernetes takes silence for ready, but consul-k8s does not.
                    is_ready: Some(endpoint.is_ready == Some(true)),
                };
                if let Some(target) = adapt(target, endpoint)
                    && targets.get(address).is_none_or(|other| other.is_ready < target.is_ready)
                {
                    targets.insert(address.clone(), target);
                }
            }
        }
    }
    targets
}

fn node_ports(sync: &ToConsul, objects: &Objects<'_>, ports: &Chooser<'_>) -> Targets {
    let ports = ports.of_service();
    let on_node = |target: Target, endpoint: &SliceEndpoint| {
        let address = match (objects.node)(endpoint.backend.node.as_ref()?) {
            Some(node) => Some(node_address(sync.node_address, node)?.to_string().into()),
            None => None,
        };
        let is_ready = target.is_ready.filter(|_| sync.node_port_health);
        Some(Target { address, is_ready, ..target })
    };
    endpoints(objects, |_| ports.clone(), on_node)
}

fn node_address(kind: NodeAddress, node: &Node) -> Option<IpAddr> {
    match kind {
        NodeAddress::ExternalOnly => node.external_ip,
        NodeAddress::ExternalFirst => node.external_ip.or(node.internal_ip),
        NodeAddress::InternalOnly => node.internal_ip,
    }
}

/// The address and the port of the last rule that leads to the Service.
fn ingress<'a>(kind: IngressAddress, objects: &Objects<'a>) -> Option<(&'a str, u16)> {
    let routes = objects.ingresses.iter().flat_map(|it| it.routes.iter().map(move |to| (*it, to)));
    let mut routes = routes.filter(|(_, route)| route.service == objects.service.key.name).rev();
    routes.find_map(|(ingress, route)| {
        let address = match kind {
            IngressAddress::Host => route.host.as_deref(),
            IngressAddress::LoadBalancerIp => ingress.ip.as_deref(),
        };
        Some((address?, if route.has_tls { 443 } else { 80 }))
    })
}

/// One instance in place of all endpoints, as healthy as the healthiest.
fn behind(address: &str, port: u16, endpoints: Targets) -> Targets {
    let healthiest = endpoints.into_values().min_by_key(|target| target.is_ready != Some(true));
    let target = healthiest.map(|target| {
        let (key, ports) = (ArcStr::from(address), Ports::One(Some(port)));
        (key.clone(), Target { address: Some(key), ports, ..target })
    });
    target.into_iter().collect()
}
