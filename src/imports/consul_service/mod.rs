//! The controller of `ConsulService`s.
//!
//! ```text
//! reconcile       one pass over one ConsulService
//! subscriptions   which service each one follows in Consul
//! status          what it reports
//! slices          lays endpoints out in EndpointSlices
//! service         the Service, and the marks that make an object ours
//! endpoints       decides which instances are endpoints
//! pods            the pods behind this installation's own instances
//! ```

mod endpoints;
mod pods;
mod reconcile;
mod service;
mod slices;
mod status;
mod subscriptions;

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt, Stream, StreamExt,
    channel::mpsc,
    future::{self, select_all},
    stream::{self, BoxStream},
};
use kube::{
    ResourceExt,
    runtime::{
        Controller,
        controller::{Action, Config},
        reflector::{ObjectRef, Store},
        watcher::{self, Event},
    },
};

use self::{
    pods::{Pod, Pods},
    reconcile::{Context, RETRY, reconcile},
    subscriptions::Subscriptions,
};
use super::{
    objects::{Import, Slice},
    parts::Parts,
};
use crate::{model::key::Key, telemetry::ImportCounts};

/// How many `ConsulService`s of one watch are reconciled at once.
const AT_ONCE: u16 = 16;
const TICK: Duration = Duration::from_secs(1);

/// Runs a controller for each watched namespace, or one for all. It ends only if one of them does.
pub async fn run(parts: Arc<Parts>) {
    let namespaces = &parts.settings.namespaces;
    let everywhere = namespaces.is_empty().then_some(None);
    let scopes = namespaces.iter().map(|name| Some(name.as_str())).chain(everywhere);
    // An instance may name a pod in another namespace than its import's, so all share these stores.
    let reflect = |scope: Option<&str>| {
        let (store, events) = parts.kubernetes.reflect(scope, "");
        ((scope.map(String::from), store), events)
    };
    let (stores, pod_events): (Vec<_>, Vec<_>) = scopes.clone().map(reflect).unzip();
    let pods = Arc::new(Pods(stores));
    let (contexts, controllers): (Vec<_>, Vec<_>) =
        scopes.map(|scope| control(&parts, &pods, scope)).unzip();
    tokio::select! {
        () = follow_pods(stream::select_all(pod_events), &contexts) => {}
        _ = select_all(controllers) => {}
        () = keep_house(&parts, &contexts) => {}
    }
}

fn control(
    parts: &Arc<Parts>,
    pods: &Arc<Pods>,
    namespace: Option<&str>,
) -> (Arc<Context>, future::BoxFuture<'static, ()>) {
    let kubernetes = &parts.kubernetes;
    let (imports, import_events) = kubernetes.reflect::<Import>(namespace, "");
    let (services, service_events) = kubernetes.reflect(namespace, service::LABEL);
    let (slices, slice_events) = kubernetes.reflect(namespace, service::LABEL);
    let (wake, woken) = mpsc::unbounded();
    let subscriptions = Subscriptions::new(wake.clone());
    let context = Context {
        parts: parts.clone(),
        imports,
        services,
        slices,
        pods: pods.clone(),
        subscriptions,
    };
    let context = Arc::new(context);
    let imports = &context.imports;

    let controller =
        Controller::for_stream(changes(import_events, imports, &wake), imports.clone())
            .owns_stream(changes::<super::objects::Service>(service_events, imports, &wake))
            .watches_stream(changes(slice_events, imports, &wake), |slice| labelled_for(&slice))
            .reconcile_on(woken)
            .with_config(Config::default().concurrency(AT_ONCE))
            .run(
                // Each pass is a task of its own, so each must check the Lease for itself.
                |import, context| {
                    let guarded =
                        context.parts.term.clone().guard(reconcile(import, context).boxed());
                    guarded.map(|outcome| outcome.unwrap_or(Ok(Action::await_change())))
                },
                |import, error, _| {
                    let object = ObjectRef::from_obj(&*import);
                    if error.is_outdated() {
                        tracing::debug!(%object, "the cache was behind: {error}");
                        return Action::requeue(TICK);
                    }
                    tracing::warn!(%object, "cannot write the status: {error}");
                    Action::requeue(RETRY)
                },
                context.clone(),
            );
    (context, controller.for_each(|_| future::ready(())).boxed())
}

/// Goes by the label, because the slices that Kubernetes makes for a selector have another owner.
fn labelled_for(slice: &Slice) -> Option<ObjectRef<Import>> {
    Some(ObjectRef::new(slice.labels().get(service::LABEL)?).within(&slice.namespace()?))
}

/// Gives the objects that change. A store shows a list only once it is whole, and gives no event for
/// what the list lacks, so the end of a list wakes every `ConsulService` instead.
fn changes<K: Send + 'static>(
    events: BoxStream<'static, Event<K>>,
    imports: &Store<Import>,
    wake: &mpsc::UnboundedSender<ObjectRef<Import>>,
) -> impl Stream<Item = Result<K, watcher::Error>> + Send + use<K> {
    let (imports, wake) = (imports.clone(), wake.clone());
    events.filter_map(move |event| {
        future::ready(match event {
            Event::Apply(object) | Event::Delete(object) => Some(Ok(object)),
            Event::Init | Event::InitApply(_) => None,
            Event::InitDone => {
                for import in imports.state() {
                    wake.unbounded_send(ObjectRef::from_obj(&*import)).ok();
                }
                None
            }
        })
    })
}

/// Wakes the `ConsulService`s that a change of pods may concern.
async fn follow_pods(
    mut events: impl Stream<Item = Event<Pod>> + Unpin,
    contexts: &[Arc<Context>],
) {
    while let Some(event) = events.next().await {
        let only = match event {
            Event::Apply(pod) | Event::Delete(pod) => Some(Key::of(&pod.metadata)),
            Event::Init | Event::InitApply(_) => continue,
            Event::InitDone => None,
        };
        for context in contexts {
            context.subscriptions.wake_for(|pod| only.as_ref().is_none_or(|it| it == pod));
        }
    }
}

/// Stops following what deleted `ConsulService`s followed, and keeps the gauges current.
async fn keep_house(parts: &Parts, contexts: &[Arc<Context>]) {
    loop {
        let mut counts = ImportCounts::default();
        for context in contexts {
            context.subscriptions.retain(|import| context.imports.get(import).is_some());
            for import in context.imports.state() {
                let is_ready = status::is_ready(&import.status);
                counts.ready += usize::from(is_ready);
                counts.unready += usize::from(!is_ready);
                counts.endpoints = counts.endpoints.saturating_add(import.status.ready);
            }
        }
        parts.metrics.imports.show_imports(counts);
        tokio::time::sleep(TICK).await;
    }
}
