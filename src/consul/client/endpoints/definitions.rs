//! The JSON that defines a service or a check in a request.
//!
//! Old versions of Consul refuse a field that they do not know, even a null one. So a field that is
//! unset or false is left out. Durations are text in Go's notation, such as `10s`.

use std::{collections::BTreeMap, ops::Not};

use serde::Serialize;
use serde_json::{Map, Value};

use super::rows::CheckStatus;

/// The body of a request that has nothing to say.
#[derive(Serialize)]
pub(super) struct Empty {}

/// A service without its name, because an agent and the catalog take the name in different fields.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceDefinition<'a> {
    #[serde(rename = "ID")]
    pub id: String,
    pub address: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// In place of `port`, from Consul 1.22 on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<PortDefinition<'a>>,
    pub tags: &'a [String],
    pub meta: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tagged_addresses: BTreeMap<&'a str, TaggedAddress<'a>>,
    pub weights: ServiceWeights,
    #[serde(skip_serializing_if = "Not::not")]
    pub enable_tag_override: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<ProxyDefinition<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connect: Option<ConnectDefinition>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct PortDefinition<'a> {
    pub name: &'a str,
    pub port: u16,
    pub default: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct TaggedAddress<'a> {
    pub address: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceWeights {
    pub passing: u16,
    pub warning: u16,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ConnectDefinition {
    pub native: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ProxyDefinition<'a> {
    pub destination_service_name: &'a str,
    #[serde(rename = "DestinationServiceID")]
    pub destination_service_id: String,
    pub local_service_address: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_service_port: Option<u16>,
    pub config: &'a Map<String, Value>,
    pub upstreams: Vec<UpstreamDefinition<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct UpstreamDefinition<'a> {
    pub destination_type: UpstreamType,
    pub destination_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub datacenter: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_bind_address: Option<&'a str>,
    pub local_bind_port: u16,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum UpstreamType {
    Service,
}

/// A check that is registered on an agent together with its service.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct CheckDefinition<'a> {
    #[serde(rename = "CheckID")]
    pub id: String,
    pub name: &'a str,
    /// The agent takes this only for a check that is new to it.
    pub status: CheckStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<&'a str>,
    #[serde(flatten)]
    pub kind: CheckKind<'a>,
}

/// How a check gets its status. Consul tells the kinds apart by which fields are present.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "PascalCase")]
pub enum CheckKind<'a> {
    Ttl {
        #[serde(rename = "TTL")]
        ttl: String,
    },
    Alias {
        alias_service: String,
    },
    Http {
        #[serde(rename = "HTTP")]
        url: String,
        method: &'a str,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        header: &'a BTreeMap<String, Vec<String>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        body: Option<&'a str>,
        #[serde(flatten)]
        tls: CheckTls<'a>,
        #[serde(flatten)]
        schedule: Schedule,
    },
    Tcp {
        #[serde(rename = "TCP")]
        address: String,
        #[serde(flatten)]
        schedule: Schedule,
    },
    Grpc {
        /// Either `host:port` or `host:port/service`.
        #[serde(rename = "GRPC")]
        target: String,
        #[serde(rename = "GRPCUseTLS", skip_serializing_if = "Not::not")]
        use_tls: bool,
        #[serde(flatten)]
        tls: CheckTls<'a>,
        #[serde(flatten)]
        schedule: Schedule,
    },
}

/// How often the agent runs a check, and how many results in a row change its status.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Schedule {
    pub interval: String,
    pub timeout: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub success_before_passing: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures_before_warning: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures_before_critical: Option<u16>,
}

#[derive(Serialize)]
pub struct CheckTls<'a> {
    #[serde(rename = "TLSSkipVerify", skip_serializing_if = "Not::not")]
    pub skip_verify: bool,
    #[serde(rename = "TLSServerName", skip_serializing_if = "Option::is_none")]
    pub server_name: Option<&'a str>,
}
