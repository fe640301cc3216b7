//! Describes a service's `connect` block, which puts the service in Consul's service mesh.

use serde_json::Value;

use super::field::{Deferred, Field, FieldName, List, Map};
use crate::convert::source::At;

pub struct Connect {
    pub at: At,
    pub native: Field<bool>,
    pub sidecar_service: Deferred<Option<SidecarService>>,
    /// Where the `sidecar_task` block is. Its contents are not read.
    pub sidecar_task: Deferred<Option<At>>,
    /// Where the `gateway` block is. Its contents are not read.
    pub gateway: Deferred<Option<At>>,
    pub set_fields: Vec<FieldName>,
}

pub struct SidecarService {
    pub at: At,
    pub port: Field<String>,
    pub address_mode: Field<String>,
    pub tags: List,
    pub meta: Map<String>,
    pub disable_default_tcp_check: Field<bool>,
    pub proxy: Deferred<Option<Proxy>>,
    pub set_fields: Vec<FieldName>,
}

pub struct Proxy {
    pub local_service_address: Field<String>,
    pub local_service_port: Field<u16>,
    pub upstreams: Deferred<Vec<Upstream>>,
    pub config: Map<Value>,
    pub set_fields: Vec<FieldName>,
}

/// An `upstreams` block.
pub struct Upstream {
    pub at: At,
    pub destination_name: Field<String>,
    pub datacenter: Field<String>,
    pub local_bind_address: Field<String>,
    pub local_bind_port: Field<u16>,
    pub set_fields: Vec<FieldName>,
}
