//! Follows the checks that set tags. Their results go to `sync` alone, and are never evidence.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use litemap::LiteMap;

use super::{
    finding::Finding,
    run_trouble::Course,
    runners::Runners,
    tag_state::{TagState, problem_in, status_behind},
};
use crate::{
    engine::{
        desired::DesiredInstance,
        io::Effects,
        sync::{CheckTags, Choice, Entry, Standing},
    },
    model::{
        check_task::Outcome,
        health::Status,
        instance::{ServiceId, TagCheck},
        pod::Run,
        problem::Problem,
        text::excerpt,
        time::Timestamp,
    },
};

/// By the instance, and by the check's name. An instance with no such check is not listed.
#[derive(Default)]
pub struct TagChecks(BTreeMap<ServiceId, LiteMap<ArcStr, TagState>>);

impl TagChecks {
    pub fn status(&self, id: &ServiceId, name: &str) -> Option<Status> {
        self.0.get(id)?.get(name)?.status()
    }

    pub fn run_problems(
        &self,
        id: &ServiceId,
    ) -> impl Iterator<Item = (&ArcStr, (&Problem, Course))> {
        let states = self.0.get(id).into_iter().flatten();
        states.filter_map(|(name, state)| Some((name, state.run_trouble.get()?)))
    }

    /// Brings an instance's checks in line with what its registry has accepted, and with its pod. With
    /// no `entry`, they all end.
    pub fn follow(
        &mut self,
        id: &ServiceId,
        desired: Option<&DesiredInstance>,
        entry: Option<&Entry>,
        runners: &mut Runners,
        now: Timestamp,
        effects: &mut Effects,
    ) -> Vec<Finding> {
        let mut old_states = self.0.remove(id).unwrap_or_default();
        let (mut findings, mut stopped) = (Vec::new(), Vec::new());
        if let Some((desired, entry)) = desired.zip(entry)
            && let Some((pod, instance)) = desired.pod.as_ref().zip(entry.applied())
        {
            for definition in &instance.tag_checks {
                let check = &definition.check;
                let run = pod.container(&check.container).and_then(|container| container.run);
                let state = match old_states.remove(&check.name) {
                    Some(old) if old.run == run && old.definition == *definition => old,
                    old => {
                        stopped.extend(old.as_ref().and_then(|old| old.runner));
                        let mut state = begin(definition, run, old.as_ref(), entry, now);
                        let is_takeover = old.is_none() && entry.is_adopted();
                        let ttl = is_takeover.then_some(definition.ttl);
                        state.runner = run.map(|_| runners.start(id, pod, check, ttl, effects));
                        findings.extend(tags(id, desired, &check.name, Some(state.standing)));
                        state
                    }
                };
                self.0.entry(id.clone()).or_default().insert(check.name.clone(), state);
            }
        }
        for (name, state) in old_states {
            stopped.extend(state.runner);
            findings.extend(desired.and_then(|desired| tags(id, desired, &name, None)));
        }
        for runner in stopped {
            runners.stop(runner, effects);
        }
        findings
    }

    pub fn on_outcome(
        &mut self,
        id: &ServiceId,
        name: &str,
        desired: &DesiredInstance,
        outcome: Outcome,
        now: Timestamp,
    ) -> Vec<Finding> {
        let Some(state) = self.0.get_mut(id).and_then(|states| states.get_mut(name)) else {
            return Vec::new();
        };
        let (pod, mut findings) = (desired.origin.subject(), Vec::new());
        let problem = match outcome {
            Ok(result) => {
                let before = state.standing.choice;
                state.on_result(&result, now);
                if before != state.standing.choice && before != Choice::AsListed {
                    let output = excerpt(&result.output);
                    tracing::info!(%pod, check = name, ?output, "check is {}", result.status);
                }
                findings.extend(tags(id, desired, name, Some(state.standing)));
                problem_in(&result)
            }
            Err(problem) => Some(problem),
        };
        if let Some(problem) =
            problem.as_ref().filter(|it| !state.run_trouble.has_reason(it.reason))
        {
            tracing::warn!(%pod, check = name, "a check that sets tags cannot run: {problem}");
        }
        if state.run_trouble.on_run(problem) {
            findings.push(Finding::Remark(desired.origin.clone()));
        }
        findings
    }
}

/// What one life of a container has said does not hold for the next. Within one life, an edited check
/// keeps its result, and a check that is new to this leader keeps the tags that it finds.
fn begin(
    definition: &TagCheck,
    run: Option<Run>,
    old: Option<&TagState>,
    entry: &Entry,
    now: Timestamp,
) -> TagState {
    let (blank, until) = (TagState::blank(definition, run, now), now + definition.ttl);
    match old {
        _ if run.is_none() => blank,
        Some(old) if old.run != run => blank,
        Some(old) => {
            let standing = Standing { until: old.standing.until.min(until), ..old.standing };
            blank.resuming(standing, old.status())
        }
        None => {
            let adopted = entry.applied().filter(|_| entry.is_adopted());
            let status = adopted
                .and_then(|it| status_behind(definition, &it.service.tags, entry.listed_tags()));
            blank.resuming(Standing { choice: Choice::AsListed, until }, status)
        }
    }
}

fn tags(
    id: &ServiceId,
    desired: &DesiredInstance,
    check: &str,
    standing: Option<Standing>,
) -> Option<Finding> {
    let registry = desired.registry.clone()?;
    Some(Finding::Tags(CheckTags { registry, id: id.clone(), check: check.into(), standing }))
}
