//! Tells of trouble with the catalog sync. A Service has no status of ours, so it gets Events.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    engine::{
        io::{Effects, SyncGauges},
        rest::Rest,
        state::State,
        sync::{RegistryState, Unmarked},
    },
    model::{
        health::Status,
        key::Key,
        origin::Source,
        problem::{Problem, Reason},
        time::Timestamp,
    },
};

/// The API server keeps an Event for an hour, so a trouble that lasts is told again.
const REPEAT: Duration = Duration::from_mins(30);

#[derive(Default)]
pub struct Services {
    has_news: bool,
    rest: Rest,
    /// When each trouble was last told. Its words count only if they come of the Service's own text.
    told: BTreeMap<(Key, Reason, Option<String>), Timestamp>,
    gauges: SyncGauges,
}

impl Services {
    pub fn note(&mut self) {
        self.has_news = true;
    }

    pub fn has_news(&self) -> bool {
        self.has_news
    }

    pub fn gauges(&self) -> SyncGauges {
        self.gauges
    }

    pub fn write(&mut self, state: &State, effects: &mut Effects) {
        if !self.rest.is_over(state.context.now) || !std::mem::take(&mut self.has_news) {
            return;
        }
        let (now, mut troubles) = (state.context.now, Vec::new());
        self.gauges = SyncGauges::default();
        let mut size = state.context.cache.services.count();
        for registry in state.registries.named_nodes() {
            size += registry.entries().len();
            self.count(registry, &mut troubles);
            troubles.extend(unmarked_troubles(state, registry.unmarked()));
        }
        self.rest = Rest::after_pass(size, now);
        let synced = state.desired.synced();
        for key in synced.all() {
            troubles.extend(synced.remarks(key).iter().map(|remark| (key, remark.clone())));
        }
        troubles.extend(forbidden(state));
        troubles.extend(synced.shadowed(|id| Some(state.desired.get(id)?.origin.source.key())));

        let affected: BTreeSet<_> = troubles.iter().map(|(key, _)| *key).collect();
        // Without the right to list Services, there are none to count.
        self.gauges.troubled = affected.len().max(lacks_a_right(state).into());
        self.gauges.synced = synced.all().filter(|key| !affected.contains(key)).count();
        let before = std::mem::take(&mut self.told);
        for (key, Problem { reason, message }) in troubles {
            let words = (reason == Reason::InvalidAnnotation).then(|| message.clone());
            let trouble = (key.clone(), reason, words);
            let told = before.get(&trouble).filter(|at| now < **at + REPEAT);
            if !self.told.contains_key(&trouble)
                && told.is_none()
                && let Some(service) = state.context.cache.services.get(key)
            {
                tracing::warn!(service = %key, %reason, "{message}");
                effects.warn(&**service, reason.to_string(), message);
            }
            self.told.insert(trouble, told.copied().unwrap_or(now));
        }
    }

    fn count<'a>(&mut self, registry: &'a RegistryState, troubles: &mut Vec<(&'a Key, Problem)>) {
        self.gauges.unmarked += registry.unmarked().len();
        for (_, entry) in registry.entries() {
            let Source::Service(key) = &entry.origin.source else { continue };
            let is_behind =
                if entry.is_wanted() { !entry.is_in_sync() } else { entry.is_leaving() };
            let outage = registry.reachability().problem().filter(|_| is_behind);
            troubles.extend(entry.problem().or(outage.cloned()).map(|problem| (key, problem)));
            *match entry.status() {
                _ if entry.is_unclaimed() => &mut self.gauges.abandoned,
                _ if !entry.is_wanted() => continue,
                Some(Status::Critical) => &mut self.gauges.critical,
                Some(_) => &mut self.gauges.passing,
                None => &mut self.gauges.unregistered,
            } += 1;
        }
    }
}

/// An instance that consul-k8s left under a synced Service's name may be a dead pod's.
fn unmarked_troubles<'a>(state: &'a State, unmarked: &[Unmarked]) -> Vec<(&'a Key, Problem)> {
    let synced = state.desired.synced();
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for instance in unmarked {
        by_name.entry(&*instance.name).or_default().push(&instance.id);
    }
    let trouble = |key: &'a Key| {
        let ids = by_name.get(synced.name_of(key)?)?;
        let message = format!(
            "the sync's node has {} more instances of this name, such as {}, which proconsul did not \
             register and does not update; proconsul diff lists them, so that you can remove the dead",
            ids.len(),
            ids.first()?
        );
        Some((key, Reason::UnmarkedInstances.because(message)))
    };
    synced.all().filter_map(trouble).collect()
}

fn lacks_a_right(state: &State) -> bool {
    let (cache, sync) = (&state.context.cache, &state.context.settings.sync_catalog.to_consul);
    let others = cache.slices.forbidden_namespaces().chain(cache.ingresses.forbidden_namespaces());
    let mut namespaces = cache.services.forbidden_namespaces().chain(others);
    sync.as_ref().is_some_and(|sync| namespaces.any(|name| name.is_empty() || sync.covers(name)))
}

fn forbidden(state: &State) -> impl Iterator<Item = (&Key, Problem)> {
    let (cache, sync) = (&state.context.cache, &state.context.settings.sync_catalog.to_consul);
    let is_covered = |key: &&Key| sync.as_ref().is_some_and(|sync| sync.covers(&key.namespace));
    cache.services.all().map(|service| &service.key).filter(is_covered).filter_map(|key| {
        let namespace = &key.namespace;
        let why = (cache.services.forbidden(namespace))
            .or(cache.slices.forbidden(namespace))
            .or(cache.ingresses.forbidden(namespace))?;
        Some((key, Reason::ServicesForbidden.because(format!("the sync stands still: {why}"))))
    })
}
