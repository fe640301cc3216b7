//! A service's Connect sidecar.
//!
//! It is a whole instance of its own. Consul's `SidecarService` shorthand would dial 127.0.0.1 on
//! old agents, drop the alias check beside custom ones, and stay behind when it is left out.

use std::net::SocketAddr;

use serde_json::{Map, Value};

use super::planner::{Planner, container};
use crate::{
    api::{SIDECAR_ALIAS, SIDECAR_LISTENING, Sidecar},
    model::{
        instance::{
            Check, Endpoint, Instance, Mesh, Probe, Proxy, SIDECAR_SUFFIX, Service, Upstream,
        },
        problem::{Problem, Reason},
    },
};

const FIELD: &str = "spec.connect.sidecarService";
const MAX_CONFIG_DEPTH: usize = 32;

impl<'a> Planner<'a> {
    pub(super) fn sidecar(
        &self,
        sidecar: &'a Sidecar,
        service: &Service,
    ) -> Result<Instance, Problem> {
        let field = |name| format!("{FIELD}.{name}");
        let own = self.within(sidecar)?;
        let mut checks = own.checks(&field("checks"), &sidecar.checks)?;
        checks.extend(own.listening_check(sidecar)?);
        checks.push(own.built_in(SIDECAR_ALIAS, Probe::Alias { of: service.id.clone() }));

        // An address whose ports are mapped would not lead to the sidecar's.
        let is_mapped = self.inputs.spec.advertised_port.is_some();
        let proxy = Service {
            id: service.id.sidecar(),
            name: format!("{}{SIDECAR_SUFFIX}", service.name),
            address: if is_mapped { self.own_host()? } else { service.address.clone() },
            port: Some(own.own_port(&field("port"), &sidecar.port)?),
            tags: sidecar
                .tags
                .as_ref()
                .map_or_else(|| Ok(service.tags.clone()), |tags| self.tags(&field("tags"), tags))?,
            meta: sidecar.meta.as_ref().map_or_else(
                || Ok(service.meta.clone()),
                |meta| self.meta(&field("meta"), Some(meta)),
            )?,
            tagged_addresses: [].into(),
            weights: service.weights,
            tag_override: service.tag_override,
            mesh: Mesh::Proxy(Box::new(self.proxy(sidecar, service)?)),
            ports: Box::default(),
        };
        Ok(Instance::sealed(proxy, checks))
    }

    /// The planner of the sidecar's own checks.
    pub(super) fn within(&self, sidecar: &'a Sidecar) -> Result<Self, Problem> {
        let container = match &sidecar.container {
            Some(name) => container(self.inputs.pod, name)
                .map_err(|problem| problem.at(format!("{FIELD}.container")))?,
            None => self.container,
        };
        Ok(Planner { container, port: Some(&sidecar.port), ..*self })
    }

    pub(super) fn listening_check(&self, sidecar: &Sidecar) -> Result<Option<Check>, Problem> {
        if !sidecar.has_default_check() {
            return Ok(None);
        }
        let address = SocketAddr::new(self.ip, self.port(&format!("{FIELD}.port"), &sidecar.port)?);
        Ok(Some(self.built_in(SIDECAR_LISTENING, Probe::Tcp { address })))
    }

    /// Every instance on an agent comes back in one reply, which one deep value could make unreadable.
    fn config(&self, config: &Map<String, Value>) -> Result<Map<String, Value>, Problem> {
        config
            .iter()
            .try_for_each(|(key, value)| self.weigh(key, value, 1))
            .map_err(|problem| problem.at(format!("{FIELD}.proxy.config")))?;
        Ok(config.clone())
    }

    fn weigh(&self, key: &str, value: &Value, depth: usize) -> Result<(), Problem> {
        if depth > MAX_CONFIG_DEPTH {
            let message = format!("may be nested at most {MAX_CONFIG_DEPTH} levels deep");
            return Err(Reason::InvalidSpec.because(message));
        }
        self.room.take(size_of::<Value>() + key.len() + value.as_str().map_or(0, str::len))?;
        match value {
            Value::Array(items) => {
                items.iter().try_for_each(|item| self.weigh("", item, depth + 1))
            }
            Value::Object(fields) => {
                fields.iter().try_for_each(|(key, value)| self.weigh(key, value, depth + 1))
            }
            _ => Ok(()),
        }
    }

    fn proxy(&self, Sidecar { proxy, .. }: &Sidecar, service: &Service) -> Result<Proxy, Problem> {
        let local_port = match (&proxy.local_service_port, self.port) {
            (Some(port), _) => Some(self.port(&format!("{FIELD}.proxy.localServicePort"), port)?),
            (None, port) => port.map(|port| self.port("spec.port", port)).transpose()?,
        };
        let upstreams = proxy.upstreams.iter().enumerate().map(|(n, upstream)| {
            Ok(Upstream {
                service: self.text(
                    &format!("{FIELD}.proxy.upstreams[{n}].destinationName"),
                    &upstream.destination_name,
                )?,
                port: upstream.local_bind_port,
                address: upstream.local_bind_address.clone(),
                datacenter: upstream.datacenter.clone(),
            })
        });
        Ok(Proxy {
            service_name: service.name.clone(),
            service_id: service.id.clone(),
            local: Endpoint {
                host: proxy.local_service_address.as_deref().unwrap_or("127.0.0.1").into(),
                port: local_port,
            },
            config: self.config(&proxy.config)?,
            upstreams: upstreams.collect::<Result<_, Problem>>()?,
        })
    }
}
