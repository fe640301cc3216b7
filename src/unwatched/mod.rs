//! Says so on the registrations, policies and imports of a namespace that no installation watches.
//!
//! It runs beside the engine, in an installation that is limited to some namespaces. Such an installation
//! has no sure way to know of the others, so it goes by whether anybody keeps an object's status. Whoever
//! serves an object writes its whole status, and so undoes whatever is written here.

mod rules;

use std::{collections::BTreeMap, fmt::Debug, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    api::core::v1::ObjectReference, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp,
};
use kube::{Resource, runtime::watcher::Event};
use serde_json::{Value, json};
use tokio::time::{Instant, MissedTickBehavior, interval};

use self::rules::{PATIENCE, Step};
use crate::{
    api::{CheckRestart, ConsulService, ServiceRegistration},
    kubernetes::{Installed, KubeClient, Outline},
    model::{key::Key, settings::Settings},
    telemetry::Metrics,
};

const WRITES_IN_A_SECOND: usize = 10;

pub struct Unwatched<'a> {
    pub kubernetes: &'a KubeClient,
    pub settings: &'a Settings,
    pub metrics: &'a Metrics,
    pub serves_imports: bool,
    /// What this installation's Lease said before this process could take it.
    pub former: Option<&'a Installed>,
}

struct Seen {
    object: Outline,
    next: Option<(Step, Instant)>,
}

impl Unwatched<'_> {
    /// Ends only if a watch has died.
    pub async fn run(&self) {
        // Nobody follows these pods, so no count may go on vouching for them. `registered` stays, since
        // the instances do.
        let health = json!({"passing": 0, "warning": 0, "critical": 0});
        tokio::select! {
            () = self.follow::<ServiceRegistration>(health) => {}
            () = self.follow::<CheckRestart>(json!({"watchedPods": 0, "failingPods": 0})) => {}
            () = self.follow::<ConsulService>(json!({})), if self.serves_imports => {}
        }
    }

    async fn follow<K>(&self, zeros: Value)
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
    {
        let (mut events, mut ticks) =
            (self.kubernetes.outlines::<K>(), interval(Duration::from_secs(1)));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut all, mut former) = (BTreeMap::new(), self.former);
        loop {
            tokio::select! {
                event = events.next() => match event {
                    None => return,
                    Some(Event::Init) => all.clear(),
                    Some(Event::InitDone) => former = None,
                    Some(Event::InitApply(it) | Event::Apply(it)) => self.take_in(&mut all, it, former),
                    Some(Event::Delete(it)) => drop(all.remove(&it.meta.key)),
                },
                _ = ticks.tick() => {
                    let marked = all.values().filter(|it| rules::is_marked(&it.object)).count();
                    self.metrics.show_unwatched(&K::kind(&()), marked);
                    self.take_steps::<K>(&mut all, &zeros).await;
                }
            }
        }
    }

    fn take_in(&self, all: &mut BTreeMap<Key, Seen>, object: Outline, former: Option<&Installed>) {
        let key = object.meta.key.clone();
        if !self.settings.watches(&key.namespace) {
            let was_ours = former.and_then(|it| it.watches(&key.namespace)) == Some(true);
            let next = rules::next_step(&object, was_ours);
            let next = next.map(|(step, wait)| (step, Instant::now() + wait));
            all.insert(key, Seen { object, next });
        }
    }

    async fn take_steps<K>(&self, all: &mut BTreeMap<Key, Seen>, zeros: &Value)
    where
        K: Resource<DynamicType = ()> + Clone + Debug,
    {
        let now = Instant::now();
        let due = all.values_mut().filter(|it| it.next.is_some_and(|(_, at)| at <= now));
        let due: Vec<_> = due.take(WRITES_IN_A_SECOND).collect();
        if due.is_empty() {
            return;
        }
        // The chart does not grant this list. Where it is allowed, it spares a needless write.
        let others = self.kubernetes.installations(None).await.unwrap_or_default();
        for Seen { object, next } in due {
            let Some((step, _)) = *next else { continue };
            let namespace = &object.meta.key.namespace;
            let is_claimed =
                others.iter().any(|it| it.is_held && it.watches(namespace) == Some(true));
            let is_done = !is_claimed && self.take_step::<K>(step, object, zeros.clone()).await;
            // An installation that claims the namespace has rewritten the status, and needs no asking.
            let is_moot = is_claimed && step == Step::Ask;
            *next = (!is_done && !is_moot).then(|| (step, Instant::now() + PATIENCE));
        }
    }

    /// Answers whether there is nothing more to do for this version of the object.
    async fn take_step<K>(&self, step: Step, object: &Outline, zeros: Value) -> bool
    where
        K: Resource<DynamicType = ()> + Clone + Debug,
    {
        let (meta, kind) = (&object.meta, K::kind(&()));
        let mut status = if step == Step::Mark { zeros } else { json!({}) };
        status["observedGeneration"] = json!(meta.generation);
        status["conditions"] = json!(rules::conditions(step, object, Time(Timestamp::now())));
        if let Err(error) = self.kubernetes.merge_status::<K>(meta, status).await {
            if !error.is_outdated() {
                tracing::warn!(%kind, object = %meta.key, "cannot say that it is not watched: {error}");
            }
            return error.is_outdated();
        }
        if step == Step::Mark && !rules::is_marked(object) {
            let problem = rules::problem(step, object);
            tracing::warn!(%kind, object = %meta.key, reason = %problem.reason, "{problem}");
            let about = ObjectReference {
                api_version: Some(K::api_version(&()).into()),
                kind: Some(kind.into()),
                namespace: Some(meta.key.namespace.to_string()),
                name: Some(meta.key.name.to_string()),
                uid: Some(meta.uid.clone()),
                ..ObjectReference::default()
            };
            self.kubernetes
                .emit_about(about, true, problem.reason.to_string(), problem.message)
                .await;
        }
        true
    }
}
