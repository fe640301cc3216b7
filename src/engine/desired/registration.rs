//! A `ServiceRegistration` as a source: one instance for each pod that it matches.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use arcstr::ArcStr;

use super::{
    instance::{DesiredInstance, Path, Plan, Readiness},
    plan::{Inputs, Planned, Salvage, plan, salvage},
    settling::Settling,
    store::{Store, Wanted},
};
use crate::{
    api::{AddressMode, ServiceRegistrationSpec},
    engine::{context::Context, io::LiveObjects},
    model::{
        instance::{Service, ServiceId},
        origin::Origin,
        pod::{ContainerPort, Node, Pod},
        problem::{Problem, Reason},
        registry_key::{RegistryKey, RegistryTemplate},
        resource::Registration,
    },
};

/// What the later components have said, which a plan must respect.
#[derive(Default)]
pub struct Constraints {
    /// The UIDs of the pods that a restart has taken out of service.
    pub withdrawn: BTreeSet<ArcStr>,
    /// Newly configured registries that have yet to answer. Until one does, its instances are
    /// looked after at their former address.
    pub refusals: BTreeMap<RegistryKey, Problem>,
    pub settling: Settling,
}

/// One pod under one registration that matches it.
pub struct Match<'a> {
    pub context: &'a Context,
    pub registration: &'a Registration,
    pub pod: &'a Arc<Pod>,
}

impl Match<'_> {
    pub fn wanted(&self, constraints: &Constraints, store: &Store) -> Wanted {
        let origin = Arc::new(Origin::of(&self.registration.meta.key, self.pod));
        // Every component keeps the ID, and they can all share its first copy.
        let id = origin.service_id();
        let id = store.known_id(&id).cloned().unwrap_or(id);
        let has_sidecar = store.get(&id.sidecar()).is_some();
        // Only an instance that can be built moves. Any other stays where it is.
        let stays = || store.get(&id).and_then(|it| it.registry.clone()).or(self.registry().ok());

        let (registry, service, sidecar) = if constraints.withdrawn.contains(&self.pod.uid) {
            (stays(), Plan::Withdrawn, has_sidecar.then_some(Plan::Withdrawn))
        } else if self.pod.ips.is_empty() {
            (stays(), Plan::AwaitingIp, has_sidecar.then_some(Plan::AwaitingIp))
        } else {
            match self.build(&origin, constraints) {
                Ok((registry, Planned { mut instance, sidecar })) => {
                    instance.service.id = id.clone();
                    let sidecar = sidecar.map(|sidecar| Plan::Built(sidecar.into()));
                    (Some(registry), Plan::Built(instance.into()), sidecar)
                }
                Err(problem) => {
                    let registry = stays();
                    let is_lasting = problem.reason != Reason::Registering;
                    let broken = |id: &ServiceId| {
                        let registry = registry.as_ref().filter(|_| is_lasting);
                        let salvage = registry.and_then(|it| self.salvage(&origin, id, it));
                        Plan::Broken(problem.clone(), salvage.unwrap_or_default().into())
                    };
                    // An earlier leader may have registered a sidecar, whose checks must go on.
                    let sidecar = (has_sidecar
                        || (is_lasting && may_have_sidecar(self.registration)))
                    .then(|| broken(&id.sidecar()));
                    (registry.clone(), broken(&id), sidecar)
                }
            }
        };
        let path = self.path(&service, store.get(&id));
        let is_ready = self.pod.is_ready(self.node().ok());
        let readiness = match (is_ready, self.pod.ready) {
            _ if !path.is_proxied() => Readiness::Pod(is_ready),
            (true, true) if constraints.settling.contains(&self.pod.key) => Readiness::Settling,
            (is_ready, gates_are_open) => Readiness::Pod(is_ready && gates_are_open),
        };
        let desired = |plan| DesiredInstance {
            origin: origin.clone(),
            pod: Some(self.pod.clone()),
            registry: registry.clone(),
            plan,
            path,
            readiness: Some(readiness),
        };
        Wanted { id, service: desired(service), sidecar: sidecar.map(desired) }
    }

    /// The registry that the spec leads to.
    pub fn registry(&self) -> Result<RegistryKey, Problem> {
        let spec = self.registration.spec.as_ref().map_err(Problem::clone)?;
        let template = match &self.context.settings.destination(spec)?.address {
            _ if spec.address_mode == AddressMode::LoadBalancer => &RegistryTemplate::gate(),
            address => address,
        };
        if let Some(registry) = template.fixed() {
            return Ok(registry);
        }
        template.of(self.node()?).map_err(|problem| {
            let (cluster, node) = (&spec.cluster, &self.pod.node);
            problem.at(format!("the address of cluster {cluster}, for node {node}"))
        })
    }

    fn build(
        &self,
        origin: &Origin,
        constraints: &Constraints,
    ) -> Result<(RegistryKey, Planned), Problem> {
        let (settings, pod) = (&self.context.settings, self.pod);
        let spec = self.registration.usable_spec()?;
        if !self.registration.has_finalizer() {
            return Err(Reason::Registering.because("waiting for the registration's finalizer"));
        }
        let registry = self.registry()?;
        if let Some(problem) = constraints.refusals.get(&registry) {
            return Err(problem.clone());
        }
        let Planned { instance, sidecar } = plan(&self.inputs(origin, spec)?)?;
        let permitted =
            settings.destination(spec)?.permit(&pod.key.namespace, &instance.service.name);
        permitted.map_err(|problem| problem.at("spec.name"))?;
        let instance = instance.bound_for(registry.kind);
        let sidecar = sidecar.map(|sidecar| sidecar.bound_for(registry.kind));
        Ok((registry, Planned { instance, sidecar }))
    }

    fn salvage(&self, origin: &Origin, id: &ServiceId, registry: &RegistryKey) -> Option<Salvage> {
        let inputs = self.inputs(origin, self.registration.spec.as_ref().ok()?).ok()?;
        Some(salvage(&inputs, id, registry.kind))
    }

    fn inputs<'a>(
        &'a self,
        origin: &'a Origin,
        spec: &'a ServiceRegistrationSpec,
    ) -> Result<Inputs<'a>, Problem> {
        let settings = &self.context.settings;
        Ok(Inputs {
            owner: &settings.owner,
            origin,
            spec,
            pod: self.pod,
            node: self.node()?,
            service: self.registration.binding.bound(),
            may_probe: &settings.advertised_checks,
        })
    }

    /// An instance that cannot be built keeps the path that it had.
    fn path(&self, plan: &Plan, old: Option<&DesiredInstance>) -> Path {
        let spec = self.registration.spec.as_ref().ok();
        match (spec.map(|spec| (spec.address_mode, spec.advertised_port)), plan, old) {
            (_, Plan::Broken(..) | Plan::Withdrawn, Some(old)) => old.path,
            (Some((AddressMode::NodePort, _)), ..) => Path::NodePort,
            (Some((AddressMode::LoadBalancer, _)), ..) => Path::Balancer,
            (Some((_, Some(_))), Plan::Built(built), _) if self.is_on_node_port(&built.service) => {
                Path::TypedNodePort
            }
            _ => Path::Direct,
        }
    }

    fn is_on_node_port(&self, Service { address, port, .. }: &Service) -> bool {
        let is_its_node = |node: &Node| {
            *address == node.name || address.parse().is_ok_and(|ip| node.ips.contains(&ip))
        };
        let pod = self.pod;
        let is_the_pods = |it: &ContainerPort| {
            it.on_host == *port || (pod.host_network && Some(it.number) == *port)
        };
        self.node().is_ok_and(is_its_node) && !pod.ports().any(is_the_pods)
    }

    fn node(&self) -> Result<&Node, Problem> {
        let name = &self.pod.node;
        let missing = || Reason::NodeNotFound.because(format!("there is no node {name}"));
        self.context.cache.node(name).ok_or_else(missing)
    }
}

/// Whether the API server's own objects still ask for this instance.
pub fn is_still_wanted(id: &ServiceId, origin: &Origin, live: &LiveObjects) -> bool {
    let pod = live.pod.as_ref().filter(|pod| Some(&*pod.uid) == origin.pod_uid());
    pod.zip(live.registration.as_ref()).is_some_and(|(pod, registration)| {
        registration.matches(pod) && (id.parent().is_none() || may_have_sidecar(registration))
    })
}

/// A spec that cannot be read rules nothing out.
fn may_have_sidecar(registration: &Registration) -> bool {
    registration.spec.as_ref().map_or(true, |spec| spec.sidecar().is_some())
}
