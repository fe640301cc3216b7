//! Sums up a registration's instances, for its status.

use arcstr::ArcStr;

use super::{
    remarks::{Remark, remarks},
    write_queue::WriteQueue,
};
use crate::{
    api::{AddressMode, ServiceRegistrationSpec, ServiceRegistrationStatus},
    engine::{
        desired::{DesiredInstance, Plan},
        state::State,
        sync::{Entry, RegistryState},
    },
    model::{
        health::Status,
        key::Key,
        origin::Source,
        problem::{Problem, Reason},
        resource::Registration,
    },
};

/// Counts, and problems by the name of their pod.
#[derive(Default)]
pub struct Summary {
    pub counts: ServiceRegistrationStatus,
    /// What keeps the registration from being ready.
    pub blockers: Vec<(ArcStr, Problem)>,
    /// What is wrong with instances that are registered.
    pub remarks: Vec<(ArcStr, Remark)>,
    /// Whether any matched pod lists the readiness gate.
    pub has_gates: bool,
    /// The pods stand behind a load balancer whose instance cannot be read.
    is_in_the_dark: bool,
}

/// Instances that should be gone and may not be, by the name of their pod, with what stands in the way.
pub type Leftovers = Vec<(ArcStr, Option<Problem>)>;

/// Gives nothing while a registry has yet to be heard from, so that a takeover shows no false dip.
pub fn summarise(
    state: &State,
    queue: &WriteQueue,
    registration: &Registration,
) -> Option<Summary> {
    let mut summary = Summary::default();
    let is_advertised = summary.add_balancer(state, registration)?;
    for (pod, id) in state.desired.of_source(&Source::Registration(registration.meta.key.clone())) {
        let parts: Vec<_> = (state.desired.parts(id))
            .map(|(id, instance)| (id, instance, state.registries.entry_of(id, instance)))
            .collect();
        let Some(&(_, service, place)) = parts.first() else { continue };
        if place.is_some_and(|(registry, entry)| registry.is_starting() || entry.is_presumed()) {
            return None;
        }
        let worst = parts.iter().filter_map(|(.., place)| status((*place)?)).max();
        let status = place.and_then(status).and(worst);
        // With no selector, every pod of the namespace is matched, so that none is removed.
        if registration.selector.is_none() && status.is_none() {
            continue;
        }
        let is_known = place.is_some_and(|(registry, _)| shows_health(registry));
        summary.count(status.filter(|_| is_advertised), is_known);
        summary.has_gates |= service.pod.as_ref().is_some_and(|pod| pod.gate.is_some());
        let blockers = parts.iter().filter_map(|(_, instance, place)| blocker(instance, *place));
        let blocker = blockers.min_by_key(|problem| problem.reason);
        summary.blockers.extend(blocker.map(|problem| (pod.clone(), problem)));

        let first = summary.remarks.len();
        for (id, instance, place) in parts.into_iter().filter(|_| service.plan != Plan::Withdrawn) {
            for remark in place.into_iter().flat_map(|it| remarks(state, queue, id, instance, it)) {
                if summary.remarks[first..].iter().all(|(_, other)| *other != remark) {
                    summary.remarks.push((pod.clone(), remark));
                }
            }
        }
    }
    Some(summary)
}

pub fn leftovers(state: &State, registration: &Key) -> Leftovers {
    let strays = state.registries.strays_of(registration);
    (strays.map(|(registry, entry)| {
        let pod = entry.origin.pod.as_ref().map(|pod| pod.key.name.clone()).unwrap_or_default();
        (pod, trouble(registry, entry))
    }))
    .collect()
}

impl Summary {
    /// Answers whether clients can find the pods, which behind a load balancer takes an instance for it.
    fn add_balancer(&mut self, state: &State, registration: &Registration) -> Option<bool> {
        let is_balanced =
            |spec: &ServiceRegistrationSpec| spec.address_mode == AddressMode::LoadBalancer;
        if !registration.spec.as_ref().is_ok_and(is_balanced) {
            return Some(true);
        }
        let mut is_listed = false;
        for (address, id) in
            state.desired.of_source(&Source::Balancer(registration.meta.key.clone()))
        {
            let instance = state.desired.get(id)?;
            let place = state.registries.entry_of(id, instance);
            if place.is_some_and(|(registry, _)| registry.is_starting()) {
                return None;
            }
            self.is_in_the_dark |= place.is_some_and(|(registry, _)| !shows_health(registry));
            is_listed |= place.is_some_and(|(_, entry)| entry.is_listed());
            let node = instance.registry.as_ref().and_then(|it| it.node.as_ref());
            // With no pod there is nothing to build, but the instance must still turn critical.
            let stuck = || place.and_then(|(registry, entry)| trouble(registry, entry));
            let problem =
                blocker(instance, place).or_else(stuck).map(|it| match (it.reason, node) {
                    // The policy for agent mode lets a token write to no node.
                    (Reason::ConsulForbidden, Some(node)) => {
                        let needs = format!("service:write on its name and node:write on {node}");
                        it.at(format!("load balancer {address}, which needs {needs}"))
                    }
                    _ => it.at(format!("load balancer {address}")),
                });
            self.blockers.extend(problem.map(|problem| (ArcStr::new(), problem)));
        }
        if let Some(bound) =
            registration.binding.bound().filter(|it| it.balancer_addresses.is_empty())
        {
            let why =
                format!("the load balancer of the Service {} has no address yet", bound.service);
            self.blockers.push((ArcStr::new(), Reason::AddressNotFound.because(why)));
        }
        Some(is_listed)
    }

    fn count(&mut self, status: Option<Status>, is_known: bool) {
        self.counts.matched_pods += 1;
        self.counts.registered += usize::from(status.is_some());
        match status.filter(|_| is_known && !self.is_in_the_dark) {
            Some(Status::Passing) => self.counts.passing += 1,
            Some(Status::Warning) => self.counts.warning += 1,
            Some(Status::Critical) => self.counts.critical += 1,
            None => {}
        }
    }
}

/// An instance's status as clients see it, if they see it at all.
pub fn status((registry, entry): (&RegistryState, &Entry)) -> Option<Status> {
    let is_withheld = !entry.is_in_catalog() && registry.sync_problem(entry).is_some();
    let in_maintenance = registry.node_in_maintenance() || entry.in_maintenance();
    let status = entry.status().filter(|_| !is_withheld)?;
    Some(if in_maintenance { Status::Critical } else { status })
}

/// The last statuses of an agent that is down, or cut off from the servers, are not what clients see.
pub fn shows_health(registry: &RegistryState) -> bool {
    let is_cut_off = registry.kind().syncs_to_catalog() && registry.catalog_problem().is_some();
    registry.reachability().problem().is_none() && !is_cut_off
}

pub fn blocker(
    instance: &DesiredInstance,
    place: Option<(&RegistryState, &Entry)>,
) -> Option<Problem> {
    match &instance.plan {
        Plan::Broken(problem, _) => Some(problem.clone()),
        Plan::AwaitingIp | Plan::Withdrawn => None,
        Plan::Built(_) => {
            let (registry, entry) = place?;
            trouble(registry, entry).or_else(|| {
                (!entry.is_in_sync() || !entry.is_in_catalog())
                    .then(|| Reason::Registering.because("being registered"))
            })
        }
    }
}

pub fn trouble(registry: &RegistryState, entry: &Entry) -> Option<Problem> {
    let outage = registry.reachability().problem().cloned();
    outage.or_else(|| entry.problem()).or_else(|| registry.sync_problem(entry))
}
