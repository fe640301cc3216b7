//! Builds the instances of one Service, as consul-k8s would register them.

use super::{
    annotations::{self, Before, PORT_META, choose_port},
    ports::{Chooser, Ports},
    targets::{self, Objects, Target, Targets},
};
use crate::{
    api::{POD_READY, Weights},
    model::{
        instance::{Check, EXTERNAL_SOURCE, Instance, OWNER_META, Probe, Service},
        network::{Backend, KubeService},
        origin::{Origin, Source, synced_id},
        problem::{Problem, Reason},
        registry_key::RegistryKind,
        settings::Settings,
        sync_catalog::ToConsul,
    },
};

/// Consul takes 64 pairs of meta. This leaves room for an endpoint's four, and for our own five.
const MAX_SHARED_META: usize = 55;

#[derive(Default)]
pub struct ServicePlan {
    /// Unset for a Service that is not synced.
    pub shape: Option<Shape>,
    pub targets: Targets,
    pub remarks: Vec<Problem>,
    /// Each address of each slice is a target by itself, and nothing is wrong. The plan is then the sum
    /// of those that its slices would give alone.
    pub is_sum_of_slices: bool,
}

/// What all of a Service's instances share.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub name: String,
    /// The text of `service-port`.
    port: Option<String>,
    tags: Vec<String>,
    meta: Vec<(String, String)>,
    weights: Weights,
}

pub fn plan(settings: &Settings, objects: &Objects<'_>, before: Option<&Before>) -> ServicePlan {
    let (service, mut plan) = (objects.service, ServicePlan::default());
    let namespace = &service.key.namespace;
    let sync = settings.sync_catalog.to_consul.as_ref().filter(|sync| sync.covers(namespace));
    let Some(sync) = sync else { return plan };
    let Some(read) = annotations::read(sync, service, before, &mut plan.remarks) else {
        return plan;
    };
    let (mut name, port) = (read.name, read.port);
    if let Err(problem) = permit(settings, sync, namespace, &name) {
        plan.remarks.push(problem);
        match before.filter(|it| permit(settings, sync, namespace, &it.name).is_ok()) {
            Some(before) => name.clone_from(&before.name),
            None => return plan,
        }
    }
    let choice = choose_port(port.as_deref(), service);
    let ports = Chooser { service, choice, lists_all: sync.multi_port };
    plan.targets = targets::find(sync, objects, &ports);

    let lacks_a_port = |target: &Target| target.ports == Ports::One(None);
    if !service.ports.is_empty() && plan.targets.values().any(lacks_a_port) {
        plan.remarks.push(Reason::PortNotFound.because(
            "an EndpointSlice lacks the port, so its instances have port 0; make the Service's \
             targetPort name a port of every pod, or add the port to a hand-written slice",
        ));
    }
    let endpoints = || objects.slices.iter().flat_map(|slice| &slice.endpoints);
    let has_failure = plan.targets.values().any(|target| target.is_ready == Some(false));
    if has_failure && endpoints().any(|endpoint| endpoint.is_ready.is_none()) {
        plan.remarks.push(Reason::MissingValue.because(
            "an endpoint does not say whether it is ready, so it is critical, as in consul-k8s; set \
             conditions.ready in its EndpointSlice",
        ));
    }
    let has_endpoints = plan.targets.values().any(|target| target.backend.is_some());
    if read.weights != Weights::default() && has_endpoints {
        plan.remarks.push(Reason::InvalidAnnotation.because(
            "consul.hashicorp.com/service-weight: applies only to externalIPs and to a load \
             balancer's addresses; remove it",
        ));
    }
    let mut meta = shared_meta(service, read.meta, &mut plan.remarks);
    meta.extend(Origin::from(Source::Service(service.key.clone())).to_meta());
    meta.push((OWNER_META.into(), settings.owner.clone()));
    meta.extend(port.clone().map(|port| (PORT_META.into(), port)));
    plan.is_sum_of_slices = plan.remarks.is_empty()
        && objects.ingresses.is_empty()
        && plan.targets.values().all(|target| target.backend.is_some())
        && endpoints().all(|endpoint| endpoint.is_ready.is_some())
        && endpoints().map(|endpoint| endpoint.addresses.len()).sum::<usize>()
            == plan.targets.len();
    plan.shape = Some(Shape {
        name,
        port,
        tags: [sync.tag.clone()].into_iter().chain(read.tags).collect(),
        meta,
        weights: if has_endpoints { Weights::default() } else { read.weights },
    });
    plan
}

fn permit(
    settings: &Settings,
    sync: &ToConsul,
    namespace: &str,
    name: &str,
) -> Result<(), Problem> {
    let Some(destination) = settings.clusters.get(&sync.cluster) else { return Ok(()) };
    destination.permit(namespace, name).map_err(|problem| {
        let fix =
            "choose another with consul.hashicorp.com/service-name, or have the list extended";
        problem.reason.because(format!("{problem}; {fix}"))
    })
}

/// The annotations' pairs override the others.
fn shared_meta(
    service: &KubeService,
    annotated: Vec<(String, String)>,
    remarks: &mut Vec<Problem>,
) -> Vec<(String, String)> {
    let fixed = [EXTERNAL_SOURCE, ("external-k8s-ns", &service.key.namespace)];
    let mut meta: Vec<_> = fixed.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    meta.extend(service.ports.iter().map(|it| (format!("port-{}", it.name), it.port.to_string())));
    for (key, value) in annotated {
        match meta.iter_mut().find(|(other, _)| *other == key) {
            Some(pair) => pair.1 = value,
            None => meta.push((key, value)),
        }
    }
    if let Some((first, _)) = meta.get(MAX_SHARED_META) {
        remarks.push(Reason::InvalidAnnotation.because(format!(
            "Consul has no room for the meta from {first} on; have at most {} ports and \
             consul.hashicorp.com/service-meta annotations together",
            MAX_SHARED_META - fixed.len()
        )));
        meta.truncate(MAX_SHARED_META);
    }
    meta
}

impl ServicePlan {
    /// What the next plan falls back on.
    pub fn as_before(&self) -> Option<Before> {
        let Shape { name, port, weights, .. } = self.shape.clone()?;
        let number = self.targets.values().find_map(|target| match target.ports {
            Ports::One(number) => number,
            Ports::Many(_) => None,
        });
        Some(Before { name, port, number, weights })
    }
}

impl Shape {
    /// `key` is the address that goes into the ID. Gives nothing while the target has no address.
    pub fn instance(&self, key: &str, target: &Target) -> Option<Instance> {
        let shared = self.meta.iter().map(|(key, value)| (&**key, &**value));
        let (port, ports) = match &target.ports {
            Ports::One(port) => (*port, Box::default()),
            Ports::Many(ports) => (None, ports.to_vec().into()),
        };
        let service = Service {
            id: synced_id(&self.name, key),
            name: self.name.clone(),
            address: target.address.as_deref()?.into(),
            port,
            ports,
            tags: self.tags.clone(),
            meta: shared.chain(target.backend.iter().flat_map(|it| backend_meta(it))).collect(),
            weights: self.weights,
            ..Service::default()
        };
        let checks = target.is_ready.map(|_| Check::built_in(POD_READY, Probe::PodReady));
        Some(Instance::sealed(service, checks.into_iter().collect()).bound_for(RegistryKind::Node))
    }
}

fn backend_meta(
    Backend { kind, name, node, zone }: &Backend,
) -> impl Iterator<Item = (&str, &str)> {
    let pairs = [
        ("external-k8s-ref-kind", kind),
        ("external-k8s-ref-name", name),
        ("external-k8s-node-name", node),
        ("external-k8s-topology-zone", zone),
    ];
    pairs.into_iter().filter_map(|(key, value)| Some((key, value.as_deref()?)))
}
