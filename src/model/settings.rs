//! The settings from the command line and the configuration file that the engine needs.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    ops::RangeInclusive,
    sync::LazyLock,
    time::Duration,
};

use ipnet::IpNet;
use wildmatch::WildMatch;

use super::{
    instance::{OWNER_META, Service},
    origin::Origin,
    problem::{Problem, Reason},
    registry_key::RegistryTemplate,
    sync_catalog::SyncCatalog,
};
use crate::api::{Provider, ServiceRegistrationSpec};

static GATE: LazyLock<Destination> =
    LazyLock::new(|| Destination { address: RegistryTemplate::gate(), allow: None });

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub owner: String,
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub clusters: BTreeMap<String, Destination>,
    /// The clusters whose mode is `none`.
    pub switched_off: BTreeSet<String>,
    pub poll_interval: Duration,
    pub resync_interval: Duration,
    /// For the whole installation. 0 sets no limit.
    pub max_restarts_per_minute: usize,
    /// How many registrations get metrics of their own.
    pub metrics_by_service: usize,
    pub sync_catalog: SyncCatalog,
    /// The allow list of imports. Unset, every name is allowed.
    pub importable: Option<Vec<Allowance>>,
    /// Where checks with `target: Advertised` may probe.
    pub advertised_checks: Vec<ProbeAllowance>,
}

/// Where a registration's instances go.
#[derive(Clone, Debug)]
pub struct Destination {
    pub address: RegistryTemplate,
    /// Unset, every name is allowed.
    pub allow: Option<Vec<Allowance>>,
}

/// Lets these namespaces register these service names.
#[derive(Clone, Debug)]
pub struct Allowance {
    pub namespaces: Vec<WildMatch>,
    pub services: Vec<WildMatch>,
}

/// Lets the checks of these namespaces probe these addresses on these ports.
#[derive(Clone, Debug)]
pub struct ProbeAllowance {
    pub namespaces: Vec<WildMatch>,
    pub addresses: Vec<IpNet>,
    pub ports: Vec<RangeInclusive<u16>>,
}

impl ProbeAllowance {
    pub fn covers(&self, namespace: &str, address: SocketAddr) -> bool {
        self.namespaces.iter().any(|glob| glob.matches(namespace))
            && self.addresses.iter().any(|range| range.contains(&address.ip().to_canonical()))
            && self.ports.iter().any(|range| range.contains(&address.port()))
    }
}

impl Destination {
    pub fn permit(&self, namespace: &str, service: &str) -> Result<(), Problem> {
        let covers = |rule: &Allowance| rule.covers(namespace, service);
        if self.allow.as_ref().is_none_or(|rules| rules.iter().any(covers)) {
            return Ok(());
        }
        Err(Reason::NameNotAllowed.because(format!(
            "this cluster's allow list does not let namespace {namespace} register {service}"
        )))
    }
}

impl Allowance {
    pub fn covers(&self, namespace: &str, service: &str) -> bool {
        let any = |globs: &[WildMatch], name| globs.iter().any(|glob| glob.matches(name));
        any(&self.namespaces, namespace) && any(&self.services, service)
    }
}

impl Settings {
    pub fn destination(&self, spec: &ServiceRegistrationSpec) -> Result<&Destination, Problem> {
        let name = &spec.cluster;
        if spec.provider == Provider::Kubernetes {
            return Ok(&GATE);
        }
        if self.switched_off.contains(name) {
            return Err(Reason::ConsulDisabled.because(format!(
                "spec.provider: the mode of the Consul cluster {name} is none; \
                 set provider: Kubernetes, or give the controller a Consul"
            )));
        }
        self.clusters.get(name).ok_or_else(|| {
            let known = self.clusters.keys().chain(&self.switched_off);
            let known: Vec<_> = known.map(String::as_str).collect();
            Reason::ClusterNotFound.because(format!(
                "spec.cluster: the controller knows no cluster {name}, only {}",
                known.join(", ")
            ))
        })
    }

    /// Where the catalog sync registers, while it is on.
    pub fn sync_node(&self) -> Option<RegistryTemplate> {
        let sync = self.sync_catalog.to_consul.as_ref()?;
        Some(self.clusters.get(&sync.cluster)?.address.on_node(&sync.node))
    }

    /// Where a cluster has the instances that stand for load balancers.
    pub fn balancer_node(&self, address: &RegistryTemplate) -> RegistryTemplate {
        address.on_node(&format!("proconsul-balancers-{}", self.owner))
    }

    /// Every place in Consul that the configuration leads to.
    pub fn registries(&self) -> Vec<RegistryTemplate> {
        let of_clusters = self.clusters.values();
        let of_clusters =
            of_clusters.flat_map(|it| [it.address.clone(), self.balancer_node(&it.address)]);
        of_clusters.chain(self.sync_node()).collect()
    }

    pub fn watches(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|it| it == namespace)
    }

    /// Only services with our owner, from a watched namespace, are ours to change.
    pub fn origin_if_ours(&self, service: &Service) -> Option<Origin> {
        service.meta.get(OWNER_META).filter(|owner| *owner == self.owner)?;
        Origin::from_meta(&service.meta).filter(|origin| self.watches(origin.namespace()))
    }
}
