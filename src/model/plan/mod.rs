//! Builds the instance that a pod should have.

mod address;
mod checks;
mod salvage;
mod sidecar;

use std::net::IpAddr;

pub use salvage::{Salvage, salvage};

use super::{
    instance::{Instance, Mesh, OWNER_META, Origin, Service},
    interpolate::{Context, Room, Scope},
    pairs::Pairs,
    pod::{Container, Node, Pod},
    problem::{Problem, Reason},
};
use crate::api::{Meta, Port, ServiceRegistrationSpec, Text};

const MAX_META_VALUE: usize = 512;

pub struct Inputs<'a> {
    pub owner: &'a str,
    pub origin: &'a Origin,
    pub spec: &'a ServiceRegistrationSpec,
    pub pod: &'a Pod,
    pub node: &'a Node,
}

#[derive(Debug)]
pub struct Planned {
    pub instance: Instance,
    pub sidecar: Option<Instance>,
}

pub fn plan(inputs: &Inputs<'_>) -> Result<Planned, Problem> {
    let (spec, room) = (inputs.spec, Room::default());
    let planner = Planner::new(inputs, &room)?;
    let service = planner.service()?;
    let sidecar = spec.sidecar().map(|sidecar| planner.sidecar(sidecar, &service)).transpose()?;
    let mut checks = planner.checks("spec.checks", &spec.checks)?;
    checks.extend(spec.mirror_readiness.then(|| planner.pod_ready()));
    Ok(Planned { instance: Instance::sealed(service, checks), sidecar })
}

#[derive(Clone, Copy)]
struct Planner<'a> {
    inputs: &'a Inputs<'a>,
    ip: IpAddr,
    /// The service's container, whose variables `${env.NAME}` reads.
    main: &'a Container,
    /// What a check defaults to, which for a sidecar's checks is the sidecar's own.
    container: &'a Container,
    port: Option<&'a Port>,
    room: &'a Room,
}

impl<'a> Planner<'a> {
    fn new(inputs: &'a Inputs<'a>, room: &'a Room) -> Result<Self, Problem> {
        let Inputs { spec, pod, .. } = inputs;
        let container = match &spec.container {
            Some(name) => container(pod, name),
            None => pod.default_container().ok_or_else(|| no_container(pod, "")),
        };
        let container = container.map_err(|p| p.at("spec.container"))?;
        let ip = address::pod_ip(pod, spec.ip_family)?;
        Ok(Self { inputs, ip, main: container, container, port: spec.port.as_ref(), room })
    }

    fn service(&self) -> Result<Service, Problem> {
        let Inputs { origin, spec, pod, .. } = self.inputs;
        let name =
            self.text("spec.name", spec.name.as_deref().unwrap_or(&origin.registration.name))?;
        if !is_service_name(&name) {
            return Err(Reason::InvalidValue.because(format!(
                "spec.name: {name:?} must be at most 63 letters, digits and _, with any - and . inside"
            )));
        }
        let canary = spec.canary.as_ref().filter(|canary| pod.is_selected_by(&canary.selector));
        let advertised = self.advertised()?;
        let is_native = spec.connect.as_ref().is_some_and(|connect| connect.native);
        if is_native && advertised.port.is_none() {
            return Err(Reason::InvalidSpec.because(
                "spec.port: must be set with connect.native, since the mesh dials the service itself",
            ));
        }
        Ok(Service {
            id: origin.service_id(),
            name,
            tags: match canary.and_then(|canary| canary.tags.as_ref()) {
                Some(tags) => self.tags("spec.canary.tags", tags)?,
                None => self.tags("spec.tags", &spec.tags)?,
            },
            meta: match canary.and_then(|canary| canary.meta.as_ref()) {
                Some(meta) => self.meta("spec.canary.meta", Some(meta))?,
                None => self.meta("spec.meta", spec.meta.as_ref())?,
            },
            tagged_addresses: self.tagged_addresses(advertised.port)?,
            address: advertised.host,
            port: advertised.port,
            weights: spec.weights,
            tag_override: spec.enable_tag_override,
            mesh: if is_native { Mesh::Native } else { Mesh::Outside },
        })
    }

    fn tags(&self, field: &str, tags: &[Text<1024>]) -> Result<Vec<String>, Problem> {
        tags.iter().enumerate().map(|(n, tag)| self.text(&format!("{field}[{n}]"), tag)).collect()
    }

    /// The user's pairs, and those that mark the instance as ours.
    fn meta(&self, field: &str, pairs: Option<&Meta>) -> Result<Pairs, Problem> {
        let mut meta = Vec::new();
        for (key, template) in pairs.into_iter().flat_map(|pairs| &pairs.0) {
            let field = format!("{field}.{key}");
            let value = self.text(&field, template)?;
            if value.len() > MAX_META_VALUE {
                let message =
                    format!("is {} bytes, and Consul takes {MAX_META_VALUE}", value.len());
                return Err(Reason::InvalidValue.because(message).at(field));
            }
            meta.push((key.clone(), value));
        }
        meta.extend(self.inputs.origin.to_meta());
        meta.push((OWNER_META.into(), self.inputs.owner.into()));
        Ok(meta.into_iter().collect())
    }

    fn port(&self, field: &str, port: &Port) -> Result<u16, Problem> {
        match port {
            Port::Number(number) => Ok(*number),
            Port::Name(name) => {
                let own = self.container.ports.iter().find(|port| port.name.as_ref() == Some(name));
                own.map(|port| port.number).or(self.inputs.pod.port(name)).ok_or_else(|| {
                    let message =
                        format!("the pod has no port named {name}; name one, or give a number");
                    Reason::PortNotFound.because(message).at(field)
                })
            }
        }
    }

    fn text(&self, field: &str, template: &str) -> Result<String, Problem> {
        self.scope().expand(template, Context::Field).map_err(|problem| problem.at(field))
    }

    fn optional(&self, field: &str, template: Option<&str>) -> Result<Option<String>, Problem> {
        let text = template.map(|template| self.text(field, template)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    fn scope(&self) -> Scope<'_> {
        Scope {
            node: self.inputs.node,
            like: Some(self.ip),
            pod: Some((self.inputs.pod, self.main)),
            room: self.room,
        }
    }
}

fn container<'a>(pod: &'a Pod, name: &str) -> Result<&'a Container, Problem> {
    pod.container(name).ok_or_else(|| no_container(pod, name))
}

fn no_container(pod: &Pod, name: &str) -> Problem {
    let names: Vec<_> = pod.containers.iter().map(|container| container.name.as_str()).collect();
    Reason::ContainerNotFound
        .because(format!("the pod has no container {name:?}; it has {}", names.join(", ")))
}

fn is_service_name(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        && name.trim_matches(['-', '.']) == name
}

#[cfg(test)]
mod tests;
