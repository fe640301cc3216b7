//! Which pods each registration matches, and what the registries are told to hold for them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use litemap::LiteMap;

use super::{Engine, watch::Watch};
use crate::{
    api::POD_READY,
    model::{
        coverage::Coverage,
        health::Status,
        instance::{Instance, Origin, ServiceId},
        key::Key,
        ledger::{Entry, RegistryState},
        plan::{Inputs, Planned, Salvage, plan, salvage},
        pod::{Node, Pod, PodPhase},
        problem::{Problem, Reason},
        registry_key::RegistryKey,
        resource::Registration,
        time::Timestamp,
    },
};

/// One registration's pods.
#[derive(Default)]
pub(super) struct Group {
    /// By the pod's name.
    pub members: BTreeMap<String, ServiceId>,
    pub coverage: Coverage,
    /// When this leader saw that the registration is being deleted.
    pub deleting_since: Option<Timestamp>,
    /// Service names that are known to be used from another namespace too.
    pub shared_names: BTreeSet<String>,
}

/// One matched pod under one registration. A sidecar is a member of its own.
pub(super) struct Member {
    pub origin: Arc<Origin>,
    pub pod: Arc<Pod>,
    pub address: Option<RegistryKey>,
    pub plan: Plan,
    /// The instance whose checks `watches` follow, which is the one that the registry has.
    pub live: Option<Arc<Instance>>,
    pub watches: LiteMap<String, Watch>,
}

impl Member {
    pub fn routes_by_gate(&self) -> bool {
        self.address.as_ref().is_some_and(|address| address.backend.routes_by_gate())
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum Plan {
    Built(Arc<Instance>),
    Broken(Problem),
    AwaitingIp,
    Restarting,
}

impl Plan {
    /// Whether it is broken for longer than a registration's first moments.
    fn needs_salvage(&self) -> bool {
        matches!(self, Self::Broken(problem) if problem.reason != Reason::Registering)
    }
}

impl Engine {
    pub(super) fn sync_pod(&mut self, pod: &Key) {
        self.note_gate(pod);
        let groups = self.groups.range(pod.sibling("")..).map(|(key, _)| key);
        let nearby: Vec<_> =
            groups.take_while(|key| key.namespace == pod.namespace).cloned().collect();
        for registration in nearby {
            self.sync_member(&registration, pod);
        }
    }

    pub(super) fn sync_group(&mut self, key: &Key) {
        let registration = self.cache.registrations.get(key).cloned();
        let group = self.groups.entry(key.clone()).or_default();
        let deleting = registration.as_ref().filter(|registration| registration.meta.deleting);
        let was_deleting = group.deleting_since.is_some();
        group.deleting_since = deleting.map(|_| group.deleting_since.unwrap_or(self.now));

        let is_concerned = |pod: &&Arc<Pod>| {
            group.members.contains_key(&pod.key.name)
                || registration.as_ref().is_some_and(|registration| registration.selects(pod))
        };
        let pods = self.cache.pods.within(&key.namespace).filter(is_concerned);
        for pod in pods.cloned().collect::<Vec<_>>() {
            self.sync_member(key, &pod.key);
            // A new leader has no members to remove, and the finalizer must wait for these pods.
            if deleting
                .is_some_and(|r| !was_deleting && pod.phase == PodPhase::Alive && r.selects(&pod))
                && let Some(Ok(address)) = deleting.map(|r| self.address_of(r, &pod))
            {
                let (origin, now) = (Arc::new(Origin::of(key, &pod)), self.now);
                self.site(&address).remove(&origin.service_id(), &origin, now);
            }
        }
        if registration.is_some() {
            self.sync_coverage(key);
        } else {
            self.groups.remove(key);
        }
    }

    /// Plans anew for the pods whose spec leads to this address.
    pub(super) fn sync_pods_of(&mut self, home: &RegistryKey) {
        let belongs = |member: &&Member| {
            let registration = self.cache.registrations.get(&member.origin.registration);
            registration.is_some_and(|r| self.address_of(r, &member.pod).as_ref() == Ok(home))
        };
        let pods = self.members.values().filter(belongs).map(|member| member.pod.key.clone());
        for pod in pods.collect::<BTreeSet<_>>() {
            self.sync_pod(&pod);
        }
    }

    pub(super) fn sync_coverage(&mut self, key: &Key) {
        let Some(group) = self.groups.get_mut(key) else { return };
        let policies = self.cache.policies.within(&key.namespace).filter_map(|policy| {
            let spec = policy.spec.as_ref().ok()?;
            (spec.service_registration == key.name && !policy.meta.deleting)
                .then_some((&**policy, spec))
        });
        let spec = self.cache.registrations.get(key).and_then(|r| r.spec.as_ref().ok());
        group.coverage = spec.map(|spec| Coverage::of(spec, policies)).unwrap_or_default();
        for id in group.members.values().cloned().collect::<Vec<_>>() {
            self.sync_checks(&id);
            self.sync_checks(&id.sidecar());
        }
    }

    fn sync_member(&mut self, key: &Key, pod: &Key) {
        let matched = (self.cache.registrations.get(key).zip(self.cache.pods.get(pod)))
            .filter(|(registration, pod)| registration.matches(pod))
            .map(|(registration, pod)| (registration.clone(), pod.clone(), Origin::of(key, pod)));
        let id = matched.as_ref().map(|(.., origin)| origin.service_id());
        let Some(group) = self.groups.get_mut(key) else { return };
        let former = match &id {
            Some(id) => group.members.insert(pod.name.clone(), id.clone()),
            None => group.members.remove(&pod.name),
        };
        if let Some(former) = former.filter(|former| Some(former) != id.as_ref()) {
            self.dismiss(&former.sidecar());
            self.dismiss(&former);
        }
        if let Some(((registration, pod, origin), id)) = matched.zip(id) {
            self.enrol(&id, &registration, &pod, &origin.into());
        }
    }

    fn dismiss(&mut self, id: &ServiceId) {
        let Some(member) = self.members.remove(id) else { return };
        for watch in member.watches.values() {
            self.runners.stop(watch, &mut self.effects);
        }
        self.failing.remove(id);
        if let Some(site) = member.address.and_then(|address| self.sites.get_mut(&address)) {
            site.remove(id, &member.origin, self.now);
        }
        if !self.record.former.is_empty() {
            let former = self.sites.iter_mut().filter(|(address, _)| address.is_former);
            for (_, site) in former.filter(|(_, site)| site.entry(id).is_some()) {
                site.remove(id, &member.origin, self.now);
            }
        }
    }

    fn enrol(
        &mut self,
        id: &ServiceId,
        registration: &Registration,
        pod: &Arc<Pod>,
        origin: &Arc<Origin>,
    ) {
        let (plan, sidecar_plan) = match self.plan(registration, pod, origin) {
            Ok(Planned { instance, sidecar }) => {
                (Plan::Built(instance.into()), sidecar.map(|sidecar| Plan::Built(sidecar.into())))
            }
            Err(plan) => {
                // An earlier leader may have registered a sidecar, whose checks must not stand still.
                let may_have_sidecar = self.members.contains_key(&id.sidecar())
                    || plan.needs_salvage()
                        && registration.spec.as_ref().map_or(true, |spec| spec.sidecar().is_some());
                (plan.clone(), may_have_sidecar.then_some(plan))
            }
        };
        // Only an instance that can be built moves. Any other stays where it is.
        let former = self.members.get(id).and_then(|member| member.address.clone());
        let stays = former.filter(|_| !matches!(plan, Plan::Built(_)));
        let address = stays.or_else(|| self.address_of(registration, pod).ok());
        let member = |plan| Member {
            origin: origin.clone(),
            pod: pod.clone(),
            address: address.clone(),
            plan,
            live: None,
            watches: LiteMap::new(),
        };
        self.place(id, member(plan));
        match sidecar_plan {
            Some(plan) => self.place(&id.sidecar(), member(plan)),
            None => self.dismiss(&id.sidecar()),
        }
    }

    fn place(&mut self, id: &ServiceId, mut member: Member) {
        let now = self.now;
        if let Some(former) = self.members.remove(id) {
            (member.live, member.watches) = (former.live, former.watches);
            // The ledger keeps an instance that has not changed, and one copy will do.
            if member.plan == former.plan {
                member.plan = former.plan;
            }
            match (&former.address, &member.address) {
                (Some(old), Some(new)) if old.cluster != new.cluster && old.url != new.url => {
                    self.site(old).remove(id, &member.origin, now);
                }
                // The two may be one agent, so the old copy is left to the sweep for orphans.
                (Some(old), new) if Some(old) != new.as_ref() => self.site(old).disclaim(id, now),
                _ => {}
            }
        }
        if let Some(address) = &member.address {
            let readiness = if member.pod.is_ready(self.cache.node(&member.pod.node)) {
                Status::Passing.saying("the pod is Ready")
            } else {
                Status::Critical.saying("the pod is not Ready")
            };
            let salvage = self.salvage(id, &member).unwrap_or_default();
            let site = self.site(address);
            match &member.plan {
                Plan::Built(instance) => site.register(&member.origin, instance.clone(), now),
                Plan::Broken(_) | Plan::AwaitingIp => site.keep(id, &member.origin, salvage, now),
                Plan::Restarting => site.remove(id, &member.origin, now),
            }
            site.mirror(id, POD_READY, readiness, now);
        }
        self.members.insert(id.clone(), member);
        self.sync_checks(id);
    }

    /// The error is the plan of a pod that gets no instance.
    fn plan(
        &self,
        registration: &Registration,
        pod: &Pod,
        origin: &Origin,
    ) -> Result<Planned, Plan> {
        if self.is_restarting(&pod.uid) {
            return Err(Plan::Restarting);
        }
        if pod.ips.is_empty() {
            return Err(Plan::AwaitingIp);
        }
        let build = || {
            let spec = registration.spec.as_ref().map_err(Problem::clone)?;
            if !registration.has_finalizer() {
                return Err(Reason::Registering.because("waiting for the registration's finalizer"));
            }
            let home = self.address_of(registration, pod)?;
            // Until a new address answers, the instance is looked after at the former one.
            if !self.record.former.is_empty()
                && let Some(problem) = self.sites.get(&home).and_then(RegistryState::first_refusal)
            {
                return Err(problem.clone());
            }
            let backend = home.backend;
            let Planned { instance, sidecar } = plan(&Inputs {
                owner: &self.settings.owner,
                origin,
                spec,
                pod,
                node: self.node_of(pod)?,
            })?;
            self.settings.destination(spec)?.permit(&pod.key.namespace, &instance.service.name)?;
            let sidecar = sidecar.map(|sidecar| sidecar.bound_for(backend));
            Ok(Planned { instance: instance.bound_for(backend), sidecar })
        };
        build().map_err(Plan::Broken)
    }

    fn salvage(&self, id: &ServiceId, member: &Member) -> Option<Salvage> {
        let Member { origin, pod, address, .. } =
            Some(member).filter(|m| m.plan.needs_salvage())?;
        let spec = self.cache.registrations.get(&origin.registration)?.spec.as_ref().ok()?;
        let node = self.cache.node(&pod.node)?;
        let inputs = Inputs { owner: &self.settings.owner, origin, spec, pod, node };
        Some(salvage(&inputs, id, address.as_ref()?.backend))
    }

    fn node_of(&self, pod: &Pod) -> Result<&Node, Problem> {
        let missing = || Reason::NodeNotFound.because(format!("there is no node {}", pod.node));
        self.cache.node(&pod.node).ok_or_else(missing)
    }

    fn address_of(&self, registration: &Registration, pod: &Pod) -> Result<RegistryKey, Problem> {
        let spec = registration.spec.as_ref().map_err(Problem::clone)?;
        let (cluster, template) = (&spec.cluster, &self.settings.destination(spec)?.address);
        if let Some(address) = template.fixed() {
            return Ok(address);
        }
        let address = template.of(self.node_of(pod)?);
        address.map_err(|problem| {
            problem.at(format!("the address of cluster {cluster}, for node {}", pod.node))
        })
    }

    /// A pod's member under one registration, and its sidecar's.
    pub(super) fn parts(
        &self,
        id: &ServiceId,
    ) -> impl Iterator<Item = (&ServiceId, &Member)> + use<'_> {
        let service = id.parent().unwrap_or_else(|| id.clone());
        [self.members.get_key_value(&service), self.members.get_key_value(&service.sidecar())]
            .into_iter()
            .flatten()
    }

    /// A member's place in the books.
    pub(super) fn entry_of(
        &self,
        id: &ServiceId,
        member: &Member,
    ) -> Option<(&RegistryState, &Entry)> {
        let site = self.sites.get(member.address.as_ref()?)?;
        Some((site, site.entry(id)?))
    }
}
