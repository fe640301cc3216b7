//! An instance in a registry: the service, its checks, and the meta that marks it as ours.
//!
//! The IDs, the meta keys and the hash are stored in Consul, and later releases adopt them.

use std::{
    cmp::Ordering, collections::BTreeMap, fmt, fmt::Write as _, net::SocketAddr, time::Duration,
};

use arcstr::ArcStr;
use serde::Serialize;

use super::{
    health::{Status, Thresholds},
    pairs::Pairs,
    registry_key::RegistryKind,
    text::compare,
};
use crate::api::{ExecMode, OnUpdate, Weights};

pub const OWNER_META: &str = "proconsul-owner";
pub const HASH_META: &str = "proconsul-hash";
/// Begins each key of our own meta.
pub const OWN_META: &str = "proconsul-";
/// Gives a service the Kubernetes badge in Consul's UI. It is in no hash, so that an instance from a
/// release without it is not rewritten for its sake.
pub const EXTERNAL_SOURCE: (&str, &str) = ("external-source", "kubernetes");
/// Ends both the ID and the name of a sidecar, as in Consul.
pub const SIDECAR_SUFFIX: &str = "-sidecar-proxy";
/// What a default TTL adds to its check's period: enough to outlast a control plane's upgrade.
pub const TTL_SLACK: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct ServiceId(ArcStr);

impl ServiceId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn sidecar(&self) -> Self {
        Self([&self.0, SIDECAR_SUFFIX].concat().into())
    }

    /// The service that this is the sidecar of. Any other ID of ours ends in hex digits.
    pub fn parent(&self) -> Option<Self> {
        self.0.strip_suffix(SIDECAR_SUFFIX).map(Self::from)
    }

    pub fn check(&self, name: &str) -> String {
        format!("{self}:{name}")
    }

    /// The name in a check's ID, if [`Self::check`] made it.
    pub fn check_name<'a>(&self, check_id: &'a str) -> Option<&'a str> {
        check_id.strip_prefix(&*self.0)?.strip_prefix(':')
    }
}

impl Ord for ServiceId {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(&self.0, &other.0)
    }
}

impl PartialOrd for ServiceId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<&str> for ServiceId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl fmt::Display for ServiceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub service: Service,
    pub checks: Vec<Check>,
    /// No registry is told of these, so neither they nor their tags are in the hash.
    pub tag_checks: Vec<TagCheck>,
}

/// The part of an instance that a registry lists back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Service {
    pub id: ServiceId,
    pub name: String,
    pub address: String,
    pub port: Option<u16>,
    pub tags: Vec<String>,
    pub meta: Pairs,
    #[serde(skip_serializing_if = "is_default")]
    pub tagged_addresses: BTreeMap<String, Endpoint>,
    #[serde(skip_serializing_if = "is_default")]
    pub weights: Weights,
    #[serde(skip_serializing_if = "is_default")]
    pub tag_override: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub mesh: Mesh,
    /// In place of `port`, on Consul 1.22 and later. The first is the default.
    #[serde(skip_serializing_if = "is_default")]
    pub ports: Box<[NamedPort]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct NamedPort {
    pub name: String,
    pub port: u16,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Endpoint {
    pub host: String,
    pub port: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub enum Mesh {
    #[default]
    Outside,
    Native,
    Proxy(Box<Proxy>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Proxy {
    pub service_name: String,
    pub service_id: ServiceId,
    pub local: Endpoint,
    pub config: serde_json::Map<String, serde_json::Value>,
    pub upstreams: Vec<Upstream>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Upstream {
    pub service: String,
    pub port: u16,
    pub address: Option<String>,
    pub datacenter: Option<String>,
}

impl Service {
    /// The service without what others may rightly change, so that a comparison settles.
    pub fn comparable(&self) -> Self {
        let mut service = self.clone();
        if service.tag_override {
            service.tags.clear();
        }
        if service.meta.get(EXTERNAL_SOURCE.0) == Some(EXTERNAL_SOURCE.1) {
            service.meta = self.meta.iter().filter(|pair| *pair != EXTERNAL_SOURCE).collect();
        }
        // The servers and the agent add these by themselves.
        service.tagged_addresses.retain(|name, _| !name.starts_with("consul-"));
        service.tagged_addresses.retain(|name, at| {
            !["lan_ipv4", "wan_ipv4", "lan_ipv6", "wan_ipv6"].contains(&&**name)
                || (&at.host, at.port) != (&self.address, self.port)
        });
        // It also merges in central configuration. The hash still covers our own.
        if let Mesh::Proxy(proxy) = &mut service.mesh {
            proxy.config.clear();
            proxy.upstreams.retain(|upstream| upstream.port > 0);
        }
        service
    }
}

/// The hash covers what is serialized, which is all that Consul is told and no more. A field that
/// is added must be skipped while it is unset, or an upgrade would rewrite every instance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Check {
    pub name: ArcStr,
    pub probe: Probe,
    pub interval: Duration,
    pub timeout: Duration,
    pub thresholds: Thresholds,
    pub notes: Option<ArcStr>,
    #[serde(skip)]
    pub initial: Option<Status>,
    #[serde(skip)]
    pub on_update: OnUpdate,
    /// The container whose life decides whether a status is evidence.
    #[serde(skip)]
    pub container: ArcStr,
    /// Its registry runs nothing, so its status comes from us, whatever its probe.
    #[serde(skip)]
    pub falls_to_us: bool,
    /// Set if `probe` goes to the advertised address. This is the same probe at the pod's own.
    #[serde(skip)]
    pub own_probe: Option<Box<Probe>>,
}

/// A check that sets tags on its instance, and not health. We always run it ourselves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagCheck {
    pub check: Check,
    /// How long a result stands.
    pub ttl: Duration,
    pub passing: Vec<String>,
    pub failing: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Probe {
    PodReady,
    /// Has the health of another service on the same agent.
    Alias {
        of: ServiceId,
    },
    Script {
        ttl: Duration,
        #[serde(skip)]
        command: Vec<String>,
        #[serde(skip)]
        mode: ExecMode,
    },
    Http {
        url: ArcStr,
        method: ArcStr,
        headers: BTreeMap<String, Vec<String>>,
        body: Option<ArcStr>,
        tls: TlsOptions,
    },
    Tcp {
        address: SocketAddr,
    },
    Grpc {
        address: SocketAddr,
        service: Option<ArcStr>,
        use_tls: bool,
        tls: TlsOptions,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TlsOptions {
    pub skip_verify: bool,
    pub server_name: Option<ArcStr>,
}

/// How a registry comes by a check's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// We tell it.
    Ttl,
    Http,
    Tcp,
    Grpc,
    Alias,
    Other,
}

/// With one of these, many frameworks take a GET for another method.
const OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

impl Probe {
    /// Whether it is known to ask for no change.
    pub fn only_reads(&self) -> bool {
        match self {
            Self::Http { method, headers, body, .. } => {
                matches!(&**method, "GET" | "HEAD")
                    && body.as_ref().is_none_or(ArcStr::is_empty)
                    && !headers.keys().any(|name| OVERRIDES.contains(&&*name.to_ascii_lowercase()))
            }
            Self::Script { .. } => false,
            Self::Tcp { .. } | Self::Grpc { .. } | Self::PodReady | Self::Alias { .. } => true,
        }
    }

    /// The port that it connects to, if it connects to one.
    pub fn port(&self) -> Option<u16> {
        match self {
            Self::Http { url, .. } => url.parse::<http::Uri>().ok()?.port_u16(),
            Self::Tcp { address } | Self::Grpc { address, .. } => Some(address.port()),
            Self::PodReady | Self::Alias { .. } | Self::Script { .. } => None,
        }
    }
}

impl Check {
    /// A check that no spec defines.
    pub fn built_in(name: impl Into<ArcStr>, probe: Probe) -> Self {
        Self {
            name: name.into(),
            probe,
            interval: Duration::from_secs(10),
            timeout: Duration::from_secs(5),
            thresholds: Thresholds::default(),
            notes: None,
            initial: None,
            on_update: OnUpdate::RequireHealthy,
            container: ArcStr::new(),
            falls_to_us: false,
            own_probe: None,
        }
    }

    pub fn kind(&self) -> Kind {
        match self.probe {
            _ if self.falls_to_us => Kind::Ttl,
            Probe::PodReady | Probe::Script { .. } => Kind::Ttl,
            Probe::Alias { .. } => Kind::Alias,
            Probe::Http { .. } => Kind::Http,
            Probe::Tcp { .. } => Kind::Tcp,
            Probe::Grpc { .. } => Kind::Grpc,
        }
    }

    /// How long a result stands, if this is a check that we run on its interval.
    pub fn ttl(&self) -> Option<Duration> {
        match self.probe {
            Probe::Script { ttl, .. } => Some(ttl),
            Probe::Http { .. } | Probe::Tcp { .. } | Probe::Grpc { .. } => {
                self.falls_to_us.then(|| self.period() + TTL_SLACK)
            }
            Probe::PodReady | Probe::Alias { .. } => None,
        }
    }

    /// The longest that a working check goes without a result.
    pub fn period(&self) -> Duration {
        self.interval + self.timeout
    }
}

impl Instance {
    /// Adds the hash to the meta. An agent does not list its checks' definitions, so the hash is
    /// how a new leader knows that they are current.
    pub fn sealed(mut service: Service, mut checks: Vec<Check>) -> Self {
        checks.shrink_to_fit();
        // Writing JSON fails only on maps whose keys are not strings.
        let definition = serde_json::to_vec(&(&service, &checks)).unwrap_or_default();
        service.meta.set(HASH_META, &short_digest(&definition));
        Self { service, checks, tag_checks: Vec::new() }
    }

    /// Stands for an instance that is known only by its ID and its checks. It is never registered.
    pub fn unbuilt(id: &ServiceId, checks: Vec<Check>) -> Self {
        let service = Service { id: id.clone(), ..Service::default() };
        Self { service, checks, tag_checks: Vec::new() }
    }

    /// Takes on the checks that this registry cannot run.
    pub fn bound_for(mut self, kind: RegistryKind) -> Self {
        self.checks.iter_mut().for_each(|check| check.falls_to_us = !kind.runs_checks());
        self
    }

    pub fn check(&self, name: &str) -> Option<&Check> {
        self.checks.iter().find(|check| check.name == name)
    }
}

/// The first 64 bits of SHA-256, in hex.
pub fn short_digest(bytes: &[u8]) -> String {
    hex(&ring::digest::digest(&ring::digest::SHA256, bytes).as_ref()[..8])
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}
