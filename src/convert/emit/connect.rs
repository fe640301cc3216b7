//! Converts a service's `connect` block, and adds the sidecar's proxy to the pod template.

use serde_json::{Map, Value};

use super::{
    address::{self, Target},
    bounds,
    context::Context,
    field,
    pod_template::PodTemplate,
};
use crate::{
    api::{Connect, Port, Proxy, Sidecar, Upstream},
    convert::{
        job,
        source::{At, Result},
    },
};

const MAX_UPSTREAMS: usize = 64;
const MAX_HOST: usize = 253;
const MAX_UPSTREAM_FIELD: usize = 64;

const CONNECT_FIELDS: &[&str] = &["native", "sidecar_service", "sidecar_task", "gateway"];
const SIDECAR_FIELDS: &[&str] = &["port", "tags", "meta", "disable_default_tcp_check", "proxy"];
const PROXY_FIELDS: &[&str] =
    &["local_service_address", "local_service_port", "upstreams", "config"];
const UPSTREAM_FIELDS: &[&str] =
    &["destination_name", "datacenter", "local_bind_address", "local_bind_port"];

pub fn convert(
    cx: &Context<'_>,
    block: &job::Connect,
    template: &mut PodTemplate,
) -> Result<Option<Connect>> {
    let native = block.native.is_true()?;
    let sidecar_service = match block.sidecar_service.get()? {
        Some(sidecar) if native => {
            return Err(sidecar.at.says("a native service has no sidecar_service; remove one"));
        }
        Some(service) => Some(sidecar(cx, service, template)?),
        None => None,
    };
    if let Some(at) = *block.sidecar_task.get()? {
        cx.warn(at, "sidecar_task is left out: set these on the proxy's container");
    }
    cx.warn_of_other_fields(&block.set_fields, CONNECT_FIELDS, "connect");
    Ok((native || sidecar_service.is_some()).then_some(Connect { native, sidecar_service }))
}

fn sidecar(
    cx: &Context<'_>,
    block: &job::SidecarService,
    template: &mut PodTemplate,
) -> Result<Sidecar> {
    let port = address::port(cx, &block.port, &block.address_mode)?;
    // A sidecar's `address_mode` only says how to read its `port`.
    let port_fields: &[&str] = if port.is_some() { &["address_mode"] } else { &[] };
    let (container, port) = template.add_proxy(port.map(Target::port));
    let sidecar = Sidecar {
        port,
        container: Some(container),
        tags: field::tags(cx, &block.tags)?,
        meta: field::meta(cx, &block.meta)?,
        disable_default_tcp_check: block.disable_default_tcp_check.is_true()?,
        checks: Vec::new(),
        proxy: match block.proxy.get()? {
            Some(inner) => proxy(cx, inner)?,
            None => Proxy::default(),
        },
    };
    cx.warn_of_other_fields(
        &block.set_fields,
        &[SIDECAR_FIELDS, port_fields].concat(),
        "a sidecar",
    );
    Ok(sidecar)
}

fn proxy(cx: &Context<'_>, block: &job::Proxy) -> Result<Proxy> {
    let mut upstreams = Vec::new();
    for inner in block.upstreams.get()? {
        upstreams.extend(upstream(cx, inner)?.map(|it| inner.at.holds(it)));
    }
    let mut config = Map::new();
    for entry in block.config.entries.get()? {
        config.insert(entry.key.clone(), setting(cx, entry.at, entry.value.get()?.value.clone())?);
    }
    let proxy = Proxy {
        local_service_address: field::short_word(cx, &block.local_service_address, MAX_HOST)?,
        local_service_port: block
            .local_service_port
            .value()?
            .filter(|&it| it > 0)
            .map(Port::Number),
        config,
        upstreams: bounds::at_most(cx, MAX_UPSTREAMS, "upstreams", upstreams),
    };
    cx.warn_of_other_fields(&block.set_fields, PROXY_FIELDS, "a proxy");
    Ok(proxy)
}

/// A value of the proxy's `config`, with variables filled in at every depth.
fn setting(cx: &Context<'_>, at: At, value: Value) -> Result<Value> {
    match value {
        Value::String(text) => Ok(field::constant(cx, "config", at.holds(text))?.value.into()),
        Value::Array(items) => items.into_iter().map(|item| setting(cx, at, item)).collect(),
        Value::Object(map) => {
            map.into_iter().map(|(key, value)| Ok((key, setting(cx, at, value)?))).collect()
        }
        scalar => Ok(scalar),
    }
}

fn upstream(cx: &Context<'_>, block: &job::Upstream) -> Result<Option<Upstream>> {
    let name = field::text(cx, &block.destination_name)?.filter(|name| !name.is_empty());
    let port = block.local_bind_port.value()?.filter(|&port| port > 0);
    let Some((destination_name, local_bind_port)) = name.zip(port) else {
        cx.warn(
            block.at,
            "this upstream is left out: it needs destination_name and local_bind_port",
        );
        return Ok(None);
    };
    let upstream = Upstream {
        destination_name,
        local_bind_port,
        local_bind_address: field::short_word(cx, &block.local_bind_address, MAX_UPSTREAM_FIELD)?,
        datacenter: field::short_word(cx, &block.datacenter, MAX_UPSTREAM_FIELD)?,
    };
    cx.warn_of_other_fields(&block.set_fields, UPSTREAM_FIELDS, "an upstream");
    Ok(Some(upstream))
}
