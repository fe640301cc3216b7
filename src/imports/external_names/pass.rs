//! Carries out a plan, and asks Consul for whatever a step must know first.

use std::{collections::BTreeMap, sync::Arc};

use kube::{Api, ResourceExt, api::PostParams};
use tokio::time::Instant;

use super::{
    hold::MassHold,
    plan::{self, Step},
};
use crate::{
    consul::{Names, Reader},
    imports::objects::{Service, if_unchanged},
    kubernetes::{CallError, with_deadline},
    model::{problem::Problem, sync_catalog::ToKubernetes},
    telemetry::ExternalNameCounts,
};

/// How many of the services that proconsul registered are looked at again in one pass.
const REVIEWS: usize = 20;

/// What has become of one name. All but the first two give their cause.
#[derive(PartialEq)]
enum State {
    Synced,
    /// It needs no Service, or has just lost it.
    Absent,
    Held(String),
    Skipped(String),
    Failed(String),
}

impl From<Problem> for State {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem.message)
    }
}

impl From<CallError> for State {
    /// If the cache was behind, its next event brings another pass.
    fn from(error: CallError) -> Self {
        if error.is_outdated() { Self::Absent } else { Self::Failed(error.to_string()) }
    }
}

pub struct Passes<'a> {
    sync: &'a ToKubernetes,
    reader: &'a Reader,
    api: Api<Service>,
    hold: MassHold,
    /// The services that had only proconsul's instances, each with the index at which that was so.
    registered: BTreeMap<String, u64>,
    states: BTreeMap<String, State>,
}

impl<'a> Passes<'a> {
    pub fn new(sync: &'a ToKubernetes, reader: &'a Reader, api: Api<Service>) -> Self {
        let (registered, states) = (BTreeMap::new(), BTreeMap::new());
        Self { sync, reader, api, hold: MassHold::default(), registered, states }
    }

    /// Whether some service may have gained an instance that is not proconsul's.
    pub fn has_reviews(&self, names: &Names) -> bool {
        self.registered.values().any(|index| *index != names.index)
    }

    pub async fn run(&mut self, names: &Names, services: &[Arc<Service>]) -> ExternalNameCounts {
        let steps = plan::plan(self.sync, names, services);
        self.choose_reviews(names, &steps);
        let missing = steps.values().filter(|it| matches!(it, Step::DeleteIfGone(..))).count();
        let all = services.iter().filter(|service| plan::is_ours(service)).count();
        let is_held = self.hold.holds(missing, all, Instant::now());

        let (mut states, mut counts) = (BTreeMap::new(), ExternalNameCounts::default());
        for (name, step) in steps {
            let state = self.take(step, names, is_held).await.unwrap_or_else(|state| state);
            let (count, cause) = match &state {
                State::Absent => continue,
                State::Synced => (&mut counts.synced, None),
                State::Held(why) => (&mut counts.held, Some(("keeping", why))),
                State::Skipped(why) => (&mut counts.skipped, Some(("skipping", why))),
                State::Failed(why) => (&mut counts.failed, Some(("cannot sync", why))),
            };
            *count += 1;
            if let Some((verb, why)) = cause.filter(|_| self.states.get(&name) != Some(&state)) {
                tracing::warn!(service = name, "{verb} an ExternalName Service: {why}");
            }
            states.insert(name, state);
        }
        self.states = states;
        counts
    }

    /// Forgets the oldest few verdicts, so that those services are read again.
    fn choose_reviews(&mut self, names: &Names, steps: &BTreeMap<String, Step>) {
        let mut old = std::mem::take(&mut self.registered);
        let mut verdicts: Vec<_> = (steps.values())
            .filter_map(
                |step| if let Step::Create(it, _) = step { old.remove_entry(it) } else { None },
            )
            .collect();
        verdicts.sort_by_key(|(_, index)| *index);
        let stands =
            |(rank, (_, index)): &(usize, (String, u64))| *rank >= REVIEWS || *index == names.index;
        self.registered = verdicts.into_iter().enumerate().filter(stands).map(|it| it.1).collect();
    }

    async fn take(&mut self, step: Step, names: &Names, is_held: bool) -> Result<State, State> {
        match step {
            Step::Keep => Ok(State::Synced),
            Step::Skip(why) => Ok(State::Skipped(why.into())),
            Step::Create(source, service) => self.create(source, &service, names.index).await,
            Step::Replace(service) => {
                let name = service.name_any();
                with_deadline(self.api.replace(&name, &PostParams::default(), &service)).await?;
                tracing::info!(service = name, "reset an ExternalName Service");
                Ok(State::Synced)
            }
            Step::Delete(service) => self.delete(&service).await,
            Step::DeleteIfGone(source, service) => {
                if !self.reader.may_read(&source).await? {
                    return Ok(State::Held(format!(
                        "Consul may be hiding it; give the token the right to read service {source:?}"
                    )));
                }
                if is_held {
                    return Ok(State::Held("Consul has lost most services at once".into()));
                }
                // The right may have come back after the list was read.
                if plan::lists(&self.reader.names(None).await?, &source) {
                    return Ok(State::Synced);
                }
                self.delete(&service).await
            }
        }
    }

    async fn create(
        &mut self,
        source: String,
        service: &Service,
        index: u64,
    ) -> Result<State, State> {
        if self.registered.contains_key(&source) {
            return Ok(State::Absent);
        }
        let instances = self.reader.instances(&source).await?;
        if instances.is_empty() {
            return Ok(State::Failed(
                "Consul shows none of its instances; if that lasts, give the token the right to read node_prefix \"\"".into(),
            ));
        }
        if instances.iter().all(|instance| instance.owner.is_some()) {
            self.registered.insert(source, index);
            return Ok(State::Absent);
        }
        match with_deadline(self.api.create(&PostParams::default(), service)).await {
            // Here it is the namespace that is not found.
            Err(error) if error.code() == Some(404) => return Ok(State::Failed(error.to_string())),
            created => created?,
        };
        tracing::info!(service = service.name_any(), "created an ExternalName Service");
        Ok(State::Synced)
    }

    async fn delete(&self, service: &Service) -> Result<State, State> {
        let name = service.name_any();
        with_deadline(self.api.delete(&name, &if_unchanged(&service.metadata))).await?;
        tracing::info!(service = name, "deleted an ExternalName Service");
        Ok(State::Absent)
    }
}
