//! What is wrong with an instance that does not keep its registration from being ready.

use super::write_queue::WriteQueue;
use crate::{
    api::{Check, CheckTarget, GATE_CONDITION, GateMode, POD_READY, SIDECAR_ALIAS},
    engine::{
        desired::{DesiredInstance, Path, Readiness},
        health::{Course, Health},
        io::SubjectKind,
        state::State,
        sync::{Entry, RegistryState},
    },
    model::{
        health::Status,
        instance::ServiceId,
        pod::Pod,
        problem::{Problem, Reason},
        registry::StatusSource,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub struct Remark {
    pub problem: Problem,
    pub weight: Weight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// proconsul is not doing what the spec asks, so the registration is degraded.
    Fault,
    /// It is a matter of the pod's own health, which is worth an Event on the pod.
    Health,
    /// Only `status.problems` lists it.
    Note,
}

impl Weight {
    pub fn of(self, problem: Problem) -> Remark {
        Remark { problem, weight: self }
    }
}

pub fn remarks(
    state: &State,
    queue: &WriteQueue,
    id: &ServiceId,
    instance: &DesiredInstance,
    (registry, entry): (&RegistryState, &Entry),
) -> Vec<Remark> {
    let mut remarks = about_registry(registry, entry);
    if let Some(built) = instance.built()
        && (!instance.routes_by_gate() || instance.path == Path::Balancer)
        && id.parent().is_none()
        && built.service.name.contains('.')
    {
        remarks.push(Weight::Note.of(Reason::NameNotInDns.because(format!(
            "Consul's DNS reads a dot as the end of a tag, so only its HTTP API serves {}",
            built.service.name
        ))));
    }
    if let Some(pod) = &instance.pod {
        remarks.extend(about_traffic(state, instance, pod).map(|it| Weight::Fault.of(it)));
        if let Some(why) = queue.failure(SubjectKind::Pod, &pod.key) {
            remarks.push(Weight::Fault.of(
                Reason::GateNotWritten.because(format!("cannot set its readiness gate: {why}")),
            ));
        }
    }
    remarks.extend(about_checks(&state.health, id, instance, entry));
    remarks
}

/// Why a pod whose check fails would go on getting traffic.
fn about_traffic(state: &State, instance: &DesiredInstance, pod: &Pod) -> Option<Problem> {
    let registration = state.context.cache.registrations.get(instance.origin.source.key())?;
    let spec = registration.spec.as_ref().ok();
    let sets_health = |check: &Check| check.tags.is_none() && check.target == CheckTarget::Pod;
    let has_checks = spec.is_some_and(|spec| spec.checks.iter().any(sets_health));
    let needs_gate =
        if instance.path.is_proxied() { has_checks } else { instance.routes_by_gate() };
    if needs_gate && pod.gate.is_none() {
        return Some(Reason::GateMissing.because(format!(
            "its checks cannot take it out of a Service; add readinessGates: [{{conditionType: {GATE_CONDITION}}}] to the pod template"
        )));
    }
    let (spec, is_typed) =
        (spec.filter(|_| instance.path.is_proxied())?, instance.path == Path::TypedNodePort);
    let why = if registration.binding.bound().is_some_and(|service| service.serves_unready) {
        "its Service sends traffic to pods that are not Ready; remove publishNotReadyAddresses"
    } else if is_typed && has_checks && spec.readiness_gate.mode != GateMode::Always {
        "it keeps its share of the node port's traffic while a check fails; set readinessGate.mode: \
         Always, or use serviceRef with addressMode: NodePort"
    } else if is_typed && !spec.mirror_readiness {
        "it can pass before its node port leads to it; set mirrorReadiness: true"
    } else {
        return None;
    };
    Some(Reason::TrafficNotGated.because(why))
}

fn about_registry(registry: &RegistryState, entry: &Entry) -> Vec<Remark> {
    let mut remarks = Vec::new();
    if entry.is_listed() && (registry.node_in_maintenance() || entry.in_maintenance()) {
        let what = if entry.in_maintenance() { "service" } else { "node" };
        remarks.push(Weight::Health.of(
            Reason::Maintenance.because(format!("its {what} is in maintenance mode in Consul")),
        ));
    }
    if registry.reachability().is_reached() && !registry.identity().is_known() {
        remarks.push(Weight::Note.of(Reason::AgentUnidentified.because("the token lacks agent:read, so a load balancer in front of the agent would go unnoticed")));
    }
    if registry.is_catalog_hidden() {
        remarks.push(Weight::Note.of(Reason::CatalogHidden.because("the token lacks node:read, so an agent that fails to sync to the catalog would go unnoticed")));
    }
    let cut_off = registry.catalog_problem().filter(|_| entry.is_published());
    remarks.extend(cut_off.map(|problem| Weight::Fault.of(problem.clone())));
    remarks
}

fn about_checks(
    health: &Health,
    id: &ServiceId,
    instance: &DesiredInstance,
    entry: &Entry,
) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for (name, (problem, course)) in health.run_problems(id) {
        let weight = if course == Course::Lasting { Weight::Fault } else { Weight::Note };
        remarks.push(weight.of(problem.clone().at(format!("check {name} cannot run"))));
    }
    for (name, reading) in entry.readings().filter(|(_, it)| it.result.status != Status::Passing) {
        let status = reading.result.status;
        let failing = |output: &str| {
            Reason::CheckFailing.because(format!("check {name} is {status}: {output}"))
        };
        let is_silent = health.check(id, name).is_some_and(|(_, state)| state.is_silent());
        remarks.push(match reading.source {
            _ if name == SIDECAR_ALIAS => continue,
            _ if name == POD_READY && instance.readiness == Some(Readiness::Settling) => continue,
            // The kubelet has told the pod of that.
            _ if name == POD_READY && !instance.is_ready() => Weight::Note.of(failing("the pod is not Ready")),
            StatusSource::Result | StatusSource::Expired => Weight::Health.of(failing(&reading.result.output)),
            StatusSource::Initial if name != POD_READY && is_silent => Weight::Fault.of(Reason::CheckSilent.because(format!(
                "check {name} is {status} with no output, which restarts nothing; is discard_check_output set in Consul?"
            ))),
            StatusSource::Initial => continue,
        });
    }
    remarks
}
