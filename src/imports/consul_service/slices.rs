//! Lays endpoints out in `EndpointSlice`s.
//!
//! A slice has one IP family and one port. It also records which instances its endpoints stand for,
//! so that any leader can ask Consul about one that a list no longer shows.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use k8s_openapi::api::discovery::v1::{self as k8s, EndpointConditions, EndpointPort};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    endpoints::{Endpoint, Endpoints, family},
    service::{owned_by, port_name},
};
use crate::{
    imports::objects::{Import, Service, Slice},
    model::{
        discovery::{InstanceKey, Listing, NamedPod, Subject},
        text::head,
    },
};

const RECORD: &str = "proconsul.dev/instances";
const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
/// Kubernetes fills its own slices this far.
const CAPACITY: usize = 100;

#[derive(Deserialize, Serialize)]
struct Record {
    service: Subject,
    instances: BTreeSet<InstanceKey>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pods: BTreeMap<IpAddr, NamedPod>,
}

fn record(slice: &Slice) -> Option<Record> {
    serde_json::from_str(slice.annotations().get(RECORD)?).ok()
}

/// The instances that the slices have from this service, and that the listing lacks.
pub fn vanished(slices: &[Arc<Slice>], subject: &Subject, listing: &Listing) -> Vec<InstanceKey> {
    let listed: BTreeSet<_> = listing.instances.iter().map(|instance| &instance.key).collect();
    (slices.iter())
        .filter_map(|slice| record(slice))
        .filter(|record| record.service == *subject)
        .flat_map(|record| record.instances)
        .filter(|key| !listed.contains(key))
        .collect()
}

/// Takes away the endpoints of pods that are no longer reached at their address.
pub fn remove_pods(slice: &mut Slice, is_lost: impl Fn(&NamedPod, SocketAddr) -> bool) {
    let Some(Record { pods, .. }) = record(slice) else { return };
    let lost: BTreeSet<_> = addresses(slice)
        .filter(|at| pods.get(&at.ip()).is_some_and(|pod| is_lost(pod, *at)))
        .map(|at| at.ip().to_string())
        .collect();
    if let Some(endpoints) = &mut slice.endpoints {
        endpoints.retain(|endpoint| !endpoint.addresses.iter().any(|ip| lost.contains(ip)));
    }
}

/// Whether Kubernetes made this slice while the Service had a selector. It does not remove the slice
/// when the selector goes.
pub fn is_left_by_selector(slice: &Slice, service: &Service) -> bool {
    slice.owner_references().iter().any(|it| Some(&it.uid) == service.metadata.uid.as_ref())
        && slice.labels().get(MANAGED_BY).is_some_and(|it| it == "endpointslice-controller.k8s.io")
}

/// Gives a slice the import's protocol, without which the Service would not use it. Tells whether it
/// had another.
pub fn set_protocol(slice: &mut Slice, import: &Import) -> bool {
    let old = slice.ports.clone();
    for port in slice.ports.iter_mut().flatten() {
        port.name = Some(port_name(import));
        port.protocol = Some(import.spec.protocol.to_string());
    }
    slice.ports != old
}

/// Gives each endpoint that is among the `listed` the health that it has there.
pub fn set_health(slice: &mut Slice, listed: &Endpoints) {
    let Some(port) = addresses(slice).next().map(|address| address.port()) else { return };
    for endpoint in slice.endpoints.iter_mut().flatten() {
        let ip = endpoint.addresses.first().and_then(|ip| ip.parse().ok());
        if let Some(listed) = ip.and_then(|ip| listed.all.get(&SocketAddr::new(ip, port))) {
            endpoint.conditions = Some(conditions(listed));
        }
    }
}

/// How many endpoints get traffic.
pub fn ready(slices: &[Arc<Slice>]) -> usize {
    let endpoints = slices.iter().flat_map(|slice| slice.endpoints.iter().flatten());
    endpoints.filter_map(|it| it.conditions.as_ref()?.ready).filter(|ready| *ready).count()
}

/// An endpoint stays in the slice that has it, because one that moved would be missing for a moment.
pub fn desired(
    import: &Import,
    subject: &Subject,
    endpoints: &Endpoints,
    actual: &[Arc<Slice>],
) -> Vec<Slice> {
    let homes: BTreeMap<_, _> = (actual.iter())
        .flat_map(|slice| addresses(slice).map(|address| (address, slice.name_any())))
        .collect();
    let mut members = BTreeMap::<String, BTreeMap<SocketAddr, &Endpoint>>::new();
    let (settled, new): (Vec<_>, Vec<_>) = endpoints.all.iter().partition(|(address, _)| {
        homes.get(address).is_some_and(|home| home.starts_with(&stem(import, **address)))
    });
    for (address, endpoint) in settled {
        members.entry(homes[address].clone()).or_default().insert(*address, endpoint);
    }
    for (address, endpoint) in new {
        let mut names = (0..=members.len()).map(|n| format!("{}{n}", stem(import, *address)));
        let home = names.find(|name| members.get(name).is_none_or(|it| it.len() < CAPACITY));
        members.entry(home.unwrap_or_default()).or_default().insert(*address, endpoint);
    }
    members
        .into_iter()
        .filter_map(|(name, members)| slice(import, subject, name, &members))
        .collect()
}

/// Whether writing `desired` would change nothing that matters.
pub fn is_same(desired: &Slice, actual: &Slice) -> bool {
    desired.endpoints == actual.endpoints
        && desired.ports == actual.ports
        && desired.annotations().get(RECORD) == actual.annotations().get(RECORD)
        && desired.labels().iter().all(|(key, value)| actual.labels().get(key) == Some(value))
}

/// The start of the name of each slice that could hold this address. The UID in it keeps the name
/// apart from those of all other slices.
fn stem(import: &Import, address: SocketAddr) -> String {
    let uid = import.uid().unwrap_or_default();
    let family = family(address.ip()).to_lowercase();
    format!("{}-{}-{family}-{}-", import.name_any(), head(&uid, 8), address.port())
}

fn addresses(slice: &Slice) -> impl Iterator<Item = SocketAddr> {
    let port = slice.ports.iter().flatten().find_map(|port| u16::try_from(port.port?).ok());
    let ips = slice.endpoints.iter().flatten().flat_map(|endpoint| &endpoint.addresses);
    ips.filter_map(move |ip| Some(SocketAddr::new(ip.parse().ok()?, port?)))
}

fn conditions(endpoint: &Endpoint) -> EndpointConditions {
    let ready = Some(endpoint.is_ready);
    EndpointConditions { ready, serving: ready, terminating: Some(false) }
}

fn slice(
    import: &Import,
    subject: &Subject,
    name: String,
    members: &BTreeMap<SocketAddr, &Endpoint>,
) -> Option<Slice> {
    let any = members.keys().next()?;
    let endpoint = |(address, endpoint): (&SocketAddr, &&Endpoint)| k8s::Endpoint {
        addresses: vec![address.ip().to_string()],
        conditions: Some(conditions(endpoint)),
        ..k8s::Endpoint::default()
    };
    let mut slice = Slice {
        metadata: owned_by(import, name),
        address_type: family(any.ip()).into(),
        endpoints: Some(members.iter().map(endpoint).collect()),
        ports: Some(vec![EndpointPort {
            name: Some(port_name(import)),
            port: Some(any.port().into()),
            protocol: Some(import.spec.protocol.to_string()),
            ..EndpointPort::default()
        }]),
    };
    slice.labels_mut().extend([
        ("kubernetes.io/service-name".into(), import.name_any()),
        (MANAGED_BY.into(), "proconsul.dev".into()),
    ]);
    let instances = members.values().flat_map(|it| it.instances.iter().cloned()).collect();
    let pods = members.iter().filter_map(|(at, it)| Some((at.ip(), it.pod.clone()?))).collect();
    let record = Record { service: subject.clone(), instances, pods };
    slice.annotations_mut().insert(RECORD.into(), json!(record).to_string());
    Some(slice)
}

#[cfg(test)]
mod tests {
    use super::{
        super::endpoints::tests::{endpoints, instance},
        *,
    };
    use crate::{api::ConsulServiceSpec, model::discovery::ListedInstance};

    fn subject(name: &str) -> Subject {
        Subject { cluster: "default".into(), datacenter: None, name: name.into() }
    }

    fn lay_out(listed: &[ListedInstance], actual: &[Arc<Slice>]) -> Vec<Arc<Slice>> {
        let mut import = Import::default();
        (import.metadata.name, import.metadata.uid) = (Some("db".into()), Some("u".into()));
        let endpoints = endpoints(listed, ConsulServiceSpec::default());
        desired(&import, &subject("db"), &endpoints, actual).into_iter().map(Arc::new).collect()
    }

    #[test]
    fn each_family_and_port_has_its_slices_and_no_endpoint_moves_between_them() {
        let mut listed: Vec<_> =
            (1..=150).map(|n| instance(&n.to_string(), &format!("10.0.1.{n}"), 80)).collect();
        listed.extend([instance("a", "10.0.1.1", 81), instance("b", "fd00::1", 80)]);
        let before = lay_out(&listed, &[]);
        let sizes: Vec<_> =
            before.iter().map(|it| (it.name_any(), addresses(it).count())).collect();
        let expected = [("ipv4-80-0", 100), ("ipv4-80-1", 50), ("ipv4-81-0", 1), ("ipv6-80-0", 1)];
        assert_eq!(sizes, expected.map(|(name, size)| (format!("db-u-{name}"), size)));

        listed.push(instance("first", "10.0.0.1", 80));
        let after = lay_out(&listed, &before);

        let same: Vec<_> = after.iter().zip(&before).map(|(new, old)| is_same(new, old)).collect();
        assert_eq!(same, [true, false, true, true]);
    }

    #[test]
    fn only_an_instance_of_the_same_service_can_vanish() {
        let listed = [instance("a", "10.0.0.1", 80), instance("b", "10.0.0.2", 80)];
        let slices = lay_out(&listed, &[]);
        let listing = Listing { instances: listed[..1].into(), blindness: None };

        assert_eq!(vanished(&slices, &subject("db"), &listing), [listed[1].key.clone()]);
        assert_eq!(vanished(&slices, &subject("other"), &listing), []);
    }
}
