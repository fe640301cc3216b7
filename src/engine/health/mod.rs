//! Follows each check of each instance. It starts the runners of the checks that we run, applies their
//! thresholds, and decides which results and polls are evidence about a pod.
//!
//! It follows the checks of the instance that the registry has accepted, and not those of the spec. So
//! no script runs before its check exists, and none stops for an edit that Consul refused.

mod balancers;
mod check_state;
mod finding;
mod looks;
mod passes;
mod run_trouble;
mod runners;
mod tag_checks;
mod tag_state;
mod thresholds;

use std::{sync::Arc, time::Duration};

use arcstr::ArcStr;
use litemap::LiteMap;

use self::{
    balancers::Balancers, check_state::Poll, looks::Looks, runners::Runners, tag_checks::TagChecks,
};
pub use self::{
    check_state::CheckState,
    finding::{Evidence, Finding, Observation},
    run_trouble::Course,
    thresholds::ThresholdState,
};
use super::{
    context::Context,
    desired::{DesiredInstance, DesiredInstances, Plan},
    io::Effects,
    map::Map,
    sync::{Entry, OwnCheck, Registries},
};
use crate::model::{
    check_task::{Outcome, RunnerId},
    health::{CheckResult, Status},
    instance::{Check, Instance, Probe, ServiceId},
    origin::Origin,
    pod::Run,
    problem::Problem,
    registry::StatusSource,
    registry_key::RegistryKey,
    text::excerpt,
};

#[derive(Default)]
pub struct Health {
    instances: Map<ServiceId, Box<Followed>>,
    tag_checks: TagChecks,
    balancers: Balancers,
    runners: Runners,
    looks: Looks,
    states_begun: u64,
}

/// An instance as its registry has accepted it, with the state of each check.
struct Followed {
    instance: Arc<Instance>,
    registry: RegistryKey,
    checks: LiteMap<ArcStr, CheckState>,
}

/// One check of an instance that its registry has accepted.
struct Target<'a> {
    id: &'a ServiceId,
    desired: &'a DesiredInstance,
    entry: &'a Entry,
    check: &'a Check,
    run: Option<Run>,
}

impl Health {
    /// The instance whose checks are being followed.
    pub fn instance(&self, id: &ServiceId) -> Option<&Arc<Instance>> {
        Some(&self.instances.get(id)?.instance)
    }

    pub fn check(&self, id: &ServiceId, name: &str) -> Option<(&Check, &CheckState)> {
        let Followed { instance, checks, .. } = &**self.instances.get(id)?;
        instance.check(name).zip(checks.get(name))
    }

    /// The status of a check that sets tags, once it has one.
    pub fn tag_status(&self, id: &ServiceId, name: &str) -> Option<Status> {
        self.tag_checks.status(id, name)
    }

    /// The instance's checks that cannot run, by name, each with the reason.
    pub fn run_problems(
        &self,
        id: &ServiceId,
    ) -> impl Iterator<Item = (&ArcStr, (&Problem, Course))> {
        let checks = self.instances.get(id).into_iter().flat_map(|followed| &followed.checks);
        let problems = checks.filter_map(|(name, state)| Some((name, state.run_trouble.get()?)));
        problems.chain(self.tag_checks.run_problems(id))
    }

    /// Brings an instance's checks in line with what its registry has accepted, and with its pod.
    pub fn on_instance(
        &mut self,
        context: &Context,
        desired: &DesiredInstances,
        registries: &Registries,
        (id, origin): (&ServiceId, &Origin),
        effects: &mut Effects,
    ) -> Vec<Finding> {
        let mut findings = self.balancers.follow(desired, registries, id, origin);
        let desired = desired.get(id).filter(|it| it.pod.is_some());
        let (old_instance, mut old_checks) = self
            .instances
            .remove(id)
            .inspect(|old| self.looks.set(&old.registry, id, None))
            .map(|old| (Some(old.instance), old.checks))
            .unwrap_or_default();
        let old_check = |name: &str| old_instance.as_ref().and_then(|old| old.check(name));

        let entry = (desired.filter(|it| !matches!(it.plan, Plan::Withdrawn)))
            .and_then(|desired| Some(registries.entry_of(id, desired)?.1));
        if let Some((desired, entry)) = desired.zip(entry)
            && let Some(instance) = entry.applied().cloned()
            && let Some(registry) = desired.registry.clone()
        {
            let mut checks = LiteMap::with_capacity(instance.checks.len());
            for check in &instance.checks {
                let container =
                    desired.pod.as_ref().and_then(|pod| pod.container(&check.container));
                let target =
                    Target { id, desired, entry, check, run: container.and_then(|it| it.run) };
                let state = match old_checks.remove(&check.name) {
                    Some(old) if old.run == target.run && old_check(&check.name) == Some(check) => {
                        old
                    }
                    old => {
                        let old_run = old.as_ref().map(|old| old.run);
                        findings
                            .extend(old.and_then(|old| self.end(id, &check.name, old, effects)));
                        self.begin(context, &target, old_run, &mut findings, effects)
                    }
                };
                checks.insert(check.name.clone(), state);
            }
            self.looks.set(&registry, id, Some(context.now));
            self.instances.insert(id.clone(), Followed { instance, registry, checks }.into());
        }
        for (name, state) in old_checks {
            findings.extend(self.end(id, &name, state, effects));
            if let Some(desired) =
                desired.filter(|_| old_check(&name).and_then(Check::ttl).is_some())
            {
                findings.extend(own_check(id, desired, &name, None, None));
            }
        }
        findings.extend(self.tag_checks.follow(
            id,
            desired,
            entry,
            &mut self.runners,
            context.now,
            effects,
        ));
        findings
    }

    /// Takes the outcome of one of our own runs.
    pub fn on_outcome(
        &mut self,
        context: &Context,
        desired: &DesiredInstances,
        registries: &Registries,
        runner: RunnerId,
        outcome: Outcome,
    ) -> Vec<Finding> {
        let Some((id, name)) = self.runners.check_of(runner) else { return Vec::new() };
        let Some((desired, followed)) = desired.get(id).zip(self.instances.get_mut(id)) else {
            return Vec::new();
        };
        let Some((check, state)) = followed.instance.check(name).zip(followed.checks.get_mut(name))
        else {
            return self.tag_checks.on_outcome(id, name, desired, outcome, context.now);
        };
        let (pod, mut findings) = (desired.origin.subject(), Vec::new());
        let problem = outcome.as_ref().err();
        if let Some(problem) = problem.filter(|it| !state.run_trouble.has_reason(it.reason)) {
            tracing::warn!(%pod, check = &**name, "a check gave no result: {problem}");
        }
        if state.run_trouble.on_run(problem.cloned()) {
            findings.push(Finding::Remark(desired.origin.clone()));
        }
        let observation = match outcome {
            Ok(result) => {
                let (result, observation) =
                    state.on_run(check, desired.pod.as_deref(), result, context.now);
                // Our own last word comes first, or an outage would make news of every run.
                let known = registries.entry_of(id, desired).and_then(|(_, entry)| {
                    entry.own_status(check).or(entry.reading(name).map(|it| it.result.status))
                });
                if known.is_some_and(|known| known != result.status) {
                    let output = excerpt(&result.output);
                    tracing::info!(%pod, check = &**name, ?output, "check is {}", result.status);
                }
                findings.extend(own_check(id, desired, name, Some(result), check.ttl()));
                observation
            }
            Err(_) => state.tell(Observation::Inconclusive),
        };
        findings.extend(evidence(id, name, observation));
        findings
    }

    /// Takes in what a poll, or its failure, shows of the checks that we do not run.
    pub fn on_poll(
        &mut self,
        context: &Context,
        desired: &DesiredInstances,
        registries: &Registries,
        key: &RegistryKey,
    ) -> Vec<Finding> {
        let (Some(registry), mut findings) = (registries.get(key), Vec::new()) else {
            return Vec::new();
        };
        for id in &self.looks.due(key, context.now) {
            let Some(entry) = registry.entry(id) else { continue };
            let desired = desired.get(id).filter(|it| it.registry.as_ref() == Some(key));
            let Some((desired, followed)) = desired.zip(self.instances.get_mut(id)) else {
                continue;
            };
            let (pod, mut next_look) = (desired.pod.as_deref(), None);
            for check in followed.instance.checks.iter().filter(|check| check.ttl().is_none()) {
                let Some(state) = followed.checks.get_mut(&check.name) else { continue };
                let poll = Poll {
                    shown: entry.reading(&check.name),
                    result: registry.evidence(entry, check),
                    is_node_ready: pod.is_some_and(|pod| context.cache.is_node_ready(&pod.node)),
                    is_held_back: !desired.is_ready()
                        && pod.is_some_and(|pod| pod.is_ready(context.cache.node(&pod.node))),
                };
                state.wake(registry.answered_before());
                let was_silent = state.is_silent();
                let observation = state.on_poll(check, pod, &poll, context.now);
                findings.extend(evidence(id, &check.name, observation));
                if state.is_silent() != was_silent {
                    findings.push(Finding::Remark(desired.origin.clone()));
                }
                let needed = state.next_look(check, pod, &poll, context.now);
                state.is_resting = needed.is_none_or(|at| at > context.now);
                next_look = next_look.into_iter().chain(needed).min();
            }
            self.looks.set(key, id, next_look);
        }
        findings
    }

    /// Starts grace, and the runs of a check that we run. If the check had a state before, `old_run`
    /// is the life of the container that it was for.
    #[expect(clippy::option_option, reason = "the container may not have been running")]
    fn begin(
        &mut self,
        context: &Context,
        &Target { id, desired, entry, check, run }: &Target<'_>,
        old_run: Option<Option<Run>>,
        findings: &mut Vec<Finding>,
        effects: &mut Effects,
    ) -> CheckState {
        self.states_begun += 1;
        let mut state = CheckState::new(self.states_begun, run, context.now);
        let shown = entry.reading(&check.name);
        findings.extend(evidence(id, &check.name, state.inherit(shown)));
        let Some(pod) = desired.pod.as_ref().filter(|_| check.ttl().is_some()) else {
            return state;
        };

        // A probe goes to the pod, and not into a container, so it goes on as an agent's would.
        let is_in_container = matches!(check.probe, Probe::Script { .. });
        if is_in_container && run.is_none() {
            let fact =
                Status::Critical.saying(format!("container {} is not running", check.container));
            findings.extend(own_check(id, desired, &check.name, Some(fact), None));
            return state;
        }
        if !is_in_container || old_run.is_none_or(|old| old == run) {
            // A script that passes in silence leaves a status that looks like an initial one.
            let standing = shown.filter(|shown| {
                shown.source == StatusSource::Result
                    || (entry.is_adopted() && shown.result.status == Status::Passing)
            });
            state.thresholds = ThresholdState::resuming(standing.map(|shown| shown.result.clone()));
        }
        let is_takeover = old_run.is_none() && entry.is_adopted();
        let inherited_ttl = check.ttl().filter(|_| is_takeover);
        state.runner = Some(self.runners.start(id, pod, check, inherited_ttl, effects));
        state
    }

    fn end(
        &mut self,
        id: &ServiceId,
        name: &ArcStr,
        mut state: CheckState,
        effects: &mut Effects,
    ) -> Option<Finding> {
        if let Some(runner) = state.runner {
            self.runners.stop(runner, effects);
        }
        evidence(id, name, state.tell(Observation::Reset))
    }
}

fn evidence(id: &ServiceId, check: &ArcStr, observation: Option<Observation>) -> Option<Finding> {
    let evidence = |observation| Evidence { id: id.clone(), check: check.clone(), observation };
    observation.map(evidence).map(Finding::Evidence)
}

fn own_check(
    id: &ServiceId,
    desired: &DesiredInstance,
    check: &ArcStr,
    result: Option<CheckResult>,
    ttl: Option<Duration>,
) -> Option<Finding> {
    let registry = desired.registry.clone()?;
    Some(Finding::Result(OwnCheck { registry, id: id.clone(), check: check.clone(), result, ttl }))
}
