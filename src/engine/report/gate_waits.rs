//! Finds out what each of a pod's instances keeps the pod's gate waiting for.

use super::{
    gate_rules::{self, Objection, Wait},
    selectors::near_miss,
};
use crate::{
    api::{GateMode, INJECT_LABEL, ReadinessGate},
    engine::{
        desired::{DesiredInstance, Plan},
        state::State,
        sync::{Entry, Reachability, RegistryState},
    },
    model::{
        health::Status,
        instance::{Check, Kind, Probe, ServiceId},
        key::Key,
        origin::Source,
        pod::{GateState, Pod},
        problem::{Problem, Reason},
        time::Timestamp,
    },
};

/// The checks of a pod that the gate accepts, by the number of each check's state, and since when.
pub type Accepted = Vec<(u64, Timestamp)>;

#[derive(Default)]
pub struct Assessment {
    pub waits: Vec<Wait>,
    pub accepted: Accepted,
    /// No registration selects the pod, and it need not wait for one.
    is_excused: bool,
}

/// `before` is what the last assessment accepted. Gives nothing while one of the pod's registries has
/// yet to be heard from.
pub fn assess(state: &State, pod: &Key, before: &Accepted) -> Option<Assessment> {
    // A registration that cannot say which pods it selects must not hold the gates of them all.
    let is_selected = |(id, instance): &(&ServiceId, &DesiredInstance)| {
        let registration = state.context.cache.registrations.get(instance.origin.source.key());
        registration.is_some_and(|it| it.selector.is_some())
            || state.registries.entry_of(id, instance).is_some_and(|(_, entry)| entry.is_listed())
    };
    let mut instances = state.desired.of_pod(&state.context, pod).filter(is_selected).peekable();
    let mut assessment = Assessment::default();
    if instances.peek().is_none() {
        let what = "waiting for a ServiceRegistration that selects this pod";
        let labelled = state.context.cache.pods.get(pod).filter(|pod| needs_no_registration(pod));
        let what = match labelled.map(|pod| claim_on(state, pod)) {
            Some(None) => return Some(Assessment { is_excused: true, ..assessment }),
            Some(Some(claim)) => format!("{what}; {claim}"),
            None => what.into(),
        };
        assessment.waits.push(Wait::Registration(what));
    }
    for (id, instance) in instances {
        let place = state.registries.entry_of(id, instance);
        if place.is_some_and(|(registry, _)| registry.is_starting()) {
            return None;
        }
        assessment.add_registration(instance, place, state.context.now);
        if let Some(place) = place {
            assessment.add_checks(state, id, instance, place, before);
        }
    }
    Some(assessment)
}

/// A label can be on pods that nobody means to register. Until such a pod is otherwise ready, the wait
/// costs it nothing, and gives a registration that is applied with it the time to arrive.
fn needs_no_registration(pod: &Pod) -> bool {
    pod.labels.get(INJECT_LABEL) == Some("true")
        && pod.gate.as_ref().is_some_and(|gate| gate.rest_is_ready)
}

/// Says so if a registration has other pods of the same workload, and may have missed this one by mistake.
/// With an open gate, a rollout would replace those pods with ones that are not in Consul.
fn claim_on(State { context, desired, .. }: &State, pod: &Pod) -> Option<String> {
    context.cache.registrations.within(&pod.key.namespace).find_map(|registration| {
        let why = match &registration.selector {
            Some(selector) => near_miss(selector, pod)?,
            None => "its selector is not known".into(),
        };
        let key = &registration.meta.key;
        let mut instances = desired.of_source(&Source::Registration(key.clone()));
        let has_sibling = instances.any(|(_, id)| {
            let other = desired.get(id).and_then(|it| it.pod.as_ref());
            other.is_some_and(|other| other.key != pod.key && other.is_of(pod.workload))
        });
        has_sibling.then(|| format!("{} has the other pods of its workload, but {why}", key.name))
    })
}

impl Assessment {
    /// The state that the gate should take, or nothing if it stays open.
    pub fn decide(&self, is_open: bool) -> Option<GateState> {
        if self.is_excused {
            return (!is_open).then(gate_rules::excused);
        }
        gate_rules::decide(is_open, &self.waits)
    }

    fn add_registration(
        &mut self,
        instance: &DesiredInstance,
        place: Option<(&RegistryState, &Entry)>,
        now: Timestamp,
    ) {
        let obstacle = match (&instance.plan, place) {
            (Plan::Broken(problem, _), _) => Some(problem.message.clone()),
            (Plan::Withdrawn, _) if instance.gate_follows_checks() => {
                return self.waits.push(Wait::Restart);
            }
            (Plan::Withdrawn, _) => Some("the pod is being restarted".into()),
            (Plan::AwaitingIp, _) | (_, None) => Some("the pod has no IP yet".into()),
            (Plan::Built(_), Some((registry, _))) if !registry.is_readable(now) => {
                Some("Consul cannot be read".into())
            }
            (Plan::Built(_), Some((registry, entry))) if entry.is_in_sync() => {
                self.waits.extend((!entry.is_published()).then_some(Wait::Catalog));
                sync_problem(registry, entry).map(|problem| problem.message)
            }
            (Plan::Built(_), Some((_, entry))) => {
                Some(entry.problem().map_or("being registered".into(), |problem| problem.message))
            }
        };
        let name = &instance.origin.source.key().name;
        self.waits.extend(obstacle.map(|why| {
            Wait::Registration(format!("waiting for ServiceRegistration {name}: {why}"))
        }));
    }

    /// Goes by the checks that should exist, and not by those that the registry happens to list.
    fn add_checks(
        &mut self,
        State { context, health, .. }: &State,
        id: &ServiceId,
        instance: &DesiredInstance,
        (registry, entry): (&RegistryState, &Entry),
        before: &Accepted,
    ) {
        let (Some(built), Reachability::Readable { at: polled_at }) =
            (instance.built(), registry.reachability())
        else {
            return;
        };
        if !registry.is_readable(context.now) || !entry.is_listed() {
            return;
        }
        let key = instance.origin.source.key();
        let spec = context.cache.registrations.get(key).and_then(|it| it.spec.as_ref().ok());
        let ReadinessGate { mode, min_healthy_time } =
            spec.map(|spec| spec.readiness_gate).unwrap_or_default();
        let mode = if instance.gate_follows_checks() { GateMode::Always } else { mode };

        // Behind kube-proxy, `pod-ready` and the advertised address both wait for the gate.
        let is_awaited = |check: &&Check| match check.probe {
            Probe::Alias { .. } => false,
            Probe::PodReady => !instance.path.is_proxied(),
            _ => check.own_probe.is_none(),
        };
        let mut checks: Vec<_> = built.checks.iter().filter(is_awaited).collect();
        checks.sort_by_key(|check| &check.name);
        for check in checks {
            let objection = objection(registry, entry, check).or_else(|| {
                let Some((_, state)) = health.check(id, &check.name) else {
                    return Some(Objection::TooRecent);
                };
                let earlier = before.iter().find(|(number, _)| *number == state.number);
                let since = earlier.map_or(context.now, |(_, since)| *since);
                self.accepted.push((state.number, since));
                // A check has held only for as long as a poll has seen it do so.
                (polled_at.since(since) < min_healthy_time.0).then_some(Objection::TooRecent)
            });
            self.waits.extend(objection.map(|objection| {
                let (service, check) = (built.service.name.clone(), check.name.clone());
                Wait::Check { service, check, objection, mode }
            }));
        }
    }
}

/// A failure that may be a leftover from before a reset is no result, so it shuts no gate.
fn objection(registry: &RegistryState, entry: &Entry, check: &Check) -> Option<Objection> {
    let reading = entry.polled_reading(&check.name).map(|reading| entry.vouched(check, reading));
    let is_proven = |status: Status| match entry.own_status(check) {
        Some(own) => own == status,
        None => check.kind() != Kind::Ttl && registry.is_settled(entry, check),
    };
    Some(match gate_rules::object(check.on_update, reading.as_ref())? {
        Objection::Unhealthy(status) if !is_proven(status) => Objection::NoResult,
        objection => objection,
    })
}

/// Clients see the catalog. An old pod that went while its agent is cut off would also stay there.
fn sync_problem(registry: &RegistryState, entry: &Entry) -> Option<Problem> {
    let cut_off = registry.catalog_problem().filter(|it| it.reason == Reason::CatalogOutOfSync);
    registry.sync_problem(entry).or_else(|| cut_off.cloned())
}
