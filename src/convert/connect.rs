//! A service's `connect` block.

use serde_json::{Map, Value};

use super::{
    hcl::Block,
    pod::Template,
    site::{Site, Target},
    source::{At, Result},
};
use crate::api::{Connect, Port, Proxy, Sidecar, Upstream};

const MAX_UPSTREAMS: usize = 64;
const MAX_HOST: usize = 253;
const MAX_UPSTREAM_FIELD: usize = 64;

impl Site<'_> {
    pub fn connect(&self, block: &Block<'_>, template: &mut Template) -> Result<Option<Connect>> {
        let native = block.flag("native")?;
        let sidecar_service = match block.block("sidecar_service")? {
            Some(sidecar) if native => {
                return Err(sidecar.at.says("a native service has no sidecar_service; remove one"));
            }
            sidecar => sidecar.map(|sidecar| self.sidecar(&sidecar, template)).transpose()?,
        };
        if let Some(task) = block.block("sidecar_task")? {
            self.warn(task.at, "sidecar_task is left out: set these on the proxy's container");
        }
        self.finish(block, "connect");
        Ok((native || sidecar_service.is_some()).then_some(Connect { native, sidecar_service }))
    }

    fn sidecar(&self, block: &Block<'_>, template: &mut Template) -> Result<Sidecar> {
        let (container, port) = template.add_proxy(self.port(block)?.map(Target::port));
        let sidecar = Sidecar {
            port,
            container: Some(container),
            tags: self.tags(block, "tags")?,
            meta: self.meta(block, "meta")?,
            disable_default_tcp_check: block.flag("disable_default_tcp_check")?,
            checks: Vec::new(),
            proxy: block.block("proxy")?.map(|it| self.proxy(&it)).transpose()?.unwrap_or_default(),
        };
        self.finish(block, "a sidecar");
        Ok(sidecar)
    }

    fn proxy(&self, block: &Block<'_>) -> Result<Proxy> {
        let mut upstreams = Vec::new();
        for upstream in block.blocks("upstreams")? {
            upstreams.extend(self.upstream(&upstream)?.map(|it| upstream.at.holds(it)));
        }
        let mut config = Map::new();
        for pair in block.pairs("config")? {
            config.insert(pair.key.clone(), self.setting(pair.at, pair.value()?.value)?);
        }
        let proxy = Proxy {
            local_service_address: self.short_word(block, "local_service_address", MAX_HOST)?,
            local_service_port: block
                .value("local_service_port")?
                .filter(|&it| it > 0)
                .map(Port::Number),
            config,
            upstreams: self.at_most(MAX_UPSTREAMS, "upstreams", upstreams),
        };
        self.finish(block, "a proxy");
        Ok(proxy)
    }

    /// A value of the proxy's `config`, with variables filled in at every depth.
    fn setting(&self, at: At, value: Value) -> Result<Value> {
        match value {
            Value::String(text) => Ok(self.constant("config", at.holds(text))?.value.into()),
            Value::Array(items) => items.into_iter().map(|item| self.setting(at, item)).collect(),
            Value::Object(map) => {
                map.into_iter().map(|(key, value)| Ok((key, self.setting(at, value)?))).collect()
            }
            scalar => Ok(scalar),
        }
    }

    fn upstream(&self, block: &Block<'_>) -> Result<Option<Upstream>> {
        let name = self.text(block, "destination_name")?.filter(|name| !name.is_empty());
        let port = block.value("local_bind_port")?.filter(|&port| port > 0);
        let Some((destination_name, local_bind_port)) = name.zip(port) else {
            self.warn(
                block.at,
                "this upstream is left out: it needs destination_name and local_bind_port",
            );
            return Ok(None);
        };
        let upstream = Upstream {
            destination_name,
            local_bind_port,
            local_bind_address: self.short_word(block, "local_bind_address", MAX_UPSTREAM_FIELD)?,
            datacenter: self.short_word(block, "datacenter", MAX_UPSTREAM_FIELD)?,
        };
        self.finish(block, "an upstream");
        Ok(Some(upstream))
    }
}
