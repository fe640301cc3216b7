//! One pass over one `ConsulService`: its Service, then its slices, and then its status.
//!
//! An endpoint is taken away on three grounds only: Consul lists its instance, which is no longer
//! healthy or wanted; the servers have confirmed that the instance does not exist; or it is one of this
//! installation's pods, and Kubernetes says that the pod is gone.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::{
        controller::Action,
        reflector::{ObjectRef, Store},
    },
};
use serde_json::json;

use super::{
    endpoints::Endpoints,
    pods::{Found, Pods},
    service, slices,
    status::{self, Outcome},
    subscriptions::Subscriptions,
};
use crate::{
    api::ConsulServiceStatus,
    imports::{
        objects::{Import, Service, Slice, if_unchanged},
        parts::Parts,
    },
    kubernetes::{CallError, with_deadline},
    model::{
        discovery::Subject,
        problem::{Problem, Reason},
    },
};

/// How soon a pass is made again, if its trouble can end with no event.
pub const RETRY: Duration = Duration::from_secs(5);

pub struct Context {
    pub parts: Arc<Parts>,
    pub imports: Store<Import>,
    pub services: Store<Service>,
    pub slices: Store<Slice>,
    pub pods: Arc<Pods>,
    pub subscriptions: Subscriptions,
}

pub async fn reconcile(import: Arc<Import>, context: Arc<Context>) -> Result<Action, CallError> {
    // Without the slices, nothing would show which instances have vanished.
    let listed =
        tokio::try_join!(context.services.wait_until_ready(), context.slices.wait_until_ready());
    if listed.is_err() || import.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let pass = Pass::new(&import, &context);
    let outcome = match pass.run().await {
        Ok(Some(outcome)) => outcome,
        Ok(None) => return Ok(Action::await_change()),
        Err(error) if error.is_outdated() => return Err(error),
        Err(error) => Outcome::Kept(
            Reason::WriteFailed.because(format!("cannot write the Service or its slices: {error}")),
        ),
    };
    let kept = slices::ready(&pass.slices);
    pass.report(status::of(&import, &pass.subject, &outcome, kept)).await?;
    Ok(match outcome {
        Outcome::Followed(..) => Action::await_change(),
        Outcome::Kept(_) | Outcome::Removed(_) => Action::requeue(RETRY),
    })
}

struct Pass<'a> {
    import: &'a Import,
    context: &'a Context,
    parts: &'a Parts,
    name: String,
    namespace: String,
    subject: Subject,
    slices: Vec<Arc<Slice>>,
}

impl<'a> Pass<'a> {
    fn new(import: &'a Import, context: &'a Context) -> Self {
        let (name, spec) = (import.name_any(), &import.spec);
        let subject = Subject {
            cluster: spec.cluster.clone(),
            datacenter: spec.datacenter.clone(),
            name: spec.name.clone().unwrap_or_else(|| name.clone()),
        };
        let slices = context.slices.state_filter(|slice| {
            slice.metadata.namespace == import.metadata.namespace
                && service::is_owned_by(import, slice)
        });
        let namespace = import.namespace().unwrap_or_default();
        Self { import, context, parts: &context.parts, name, namespace, subject, slices }
    }

    /// Gives nothing while Consul has yet to answer, or a pod that it names has yet to be listed.
    async fn run(&self) -> Result<Option<Outcome>, CallError> {
        let Self { import, context, parts, subject, .. } = self;
        let service = match parts.permit(&self.namespace, subject) {
            Ok(()) => self.service().await?.ok_or_else(|| {
                Reason::ServiceTaken.because(format!(
                    "metadata.name: the Service {} belongs to something else; \
                     delete it, or give this ConsulService another name",
                    self.name
                ))
            }),
            Err(problem) => Err(problem),
        };
        let service = match service {
            Ok(service) => service,
            // Slices attach to a Service by its name, so ours would steer the traffic of another's.
            Err(problem) => {
                context.subscriptions.end(import);
                self.write_slices(Vec::new()).await?;
                return Ok(Some(Outcome::Removed(problem)));
            }
        };
        self.delete_leftovers(&service).await?;
        let discovery = match parts.discovery(&subject.cluster) {
            Ok(discovery) => discovery,
            Err(problem) => {
                context.subscriptions.end(import);
                return self.keep(problem, &Endpoints::default()).await.map(Some);
            }
        };
        let subscription = context.subscriptions.follow(import, subject, discovery, &parts.jobs);
        let listing = match subscription.latest() {
            Some(Ok(listing)) => listing,
            Some(Err(problem)) => return self.keep(problem, &Endpoints::default()).await.map(Some),
            None => return Ok(None),
        };
        let (families, owner) = (service::families(&service), &parts.settings.owner);
        let (listed, pods) = (&listing.instances, &context.pods);
        let own = listed.iter().filter(|instance| instance.owner.as_ref() == Some(owner));
        if own.filter_map(|it| it.pod.as_ref()).any(|it| matches!(pods.find(it), Found::NotYet)) {
            return Ok(None);
        }
        let endpoints = Endpoints::of(listed, &import.spec, &families, owner, pods);
        let reader = discovery.reader(subject.datacenter.as_deref());
        for instance in slices::vanished(&self.slices, subject, &listing) {
            if let Err(problem) = reader.confirm_gone(subject, &instance).await {
                subscription.refresh();
                return self.keep(problem, &endpoints).await.map(Some);
            }
        }
        self.write_slices(slices::desired(import, subject, &endpoints, &self.slices)).await?;
        Ok(Some(Outcome::Followed(endpoints, listing.blindness.clone())))
    }

    /// Keeps the endpoints while Consul cannot be believed. Those of pods that are gone must still go,
    /// because any other pod may be given their IPs. Those that Consul has `listed` while it hides others
    /// still follow their health.
    async fn keep(&self, problem: Problem, listed: &Endpoints) -> Result<Outcome, CallError> {
        let (pods, protocol) = (&self.context.pods, self.import.spec.protocol);
        for slice in &self.slices {
            let mut slice = Slice::clone(slice);
            let is_new_protocol = slices::set_protocol(&mut slice, self.import);
            slices::remove_pods(&mut slice, |pod, address| {
                matches!(pods.find(pod), Found::Gone)
                    || (is_new_protocol && pods.vouch(Some(pod), address, protocol).is_err())
            });
            slices::set_health(&mut slice, listed);
            self.write_slice(slice).await?;
        }
        Ok(Outcome::Kept(problem))
    }

    /// Deletes the slices that would send the Service's traffic to the pods of a former selector.
    async fn delete_leftovers(&self, service: &Service) -> Result<(), CallError> {
        let api = self.parts.api::<Slice>(&self.namespace);
        let left = self.context.slices.state_filter(|it| slices::is_left_by_selector(it, service));
        for slice in left {
            with_deadline(api.delete(&slice.name_any(), &if_unchanged(&slice.metadata))).await?;
        }
        Ok(())
    }

    /// Brings the Service up to date. Gives nothing if one that is not ours has its name.
    async fn service(&self) -> Result<Option<Service>, CallError> {
        let Self { import, name, .. } = self;
        let api = self.parts.api::<Service>(&self.namespace);
        let actual = match self.context.services.get(&ObjectRef::new(name).within(&self.namespace))
        {
            Some(cached) => Some(Service::clone(&cached)),
            None => with_deadline(api.get_opt(name)).await?,
        };
        match actual {
            Some(actual) if !service::is_owned_by(import, &actual) => return Ok(None),
            // Kubernetes cannot add or remove a cluster IP.
            Some(actual) if service::is_headless(&actual) != import.spec.headless => {
                with_deadline(api.delete(name, &if_unchanged(&actual.metadata))).await?;
            }
            Some(actual) => {
                let Some(patch) = service::repair(import, &actual) else { return Ok(Some(actual)) };
                let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
                return with_deadline(api.patch(name, &params, &patch)).await.map(Some);
            }
            None => {}
        }
        with_deadline(api.create(&PostParams::default(), &service::desired(import))).await.map(Some)
    }

    /// Adds before it removes, so that a Service whose instances change port is never empty.
    async fn write_slices(&self, desired: Vec<Slice>) -> Result<(), CallError> {
        let is_surplus =
            |it: &&Arc<Slice>| desired.iter().all(|new| new.metadata.name != it.metadata.name);
        let surplus: Vec<_> = self.slices.iter().filter(is_surplus).collect();
        try_join_all(desired.into_iter().map(|slice| self.write_slice(slice))).await?;
        let api = self.parts.api::<Slice>(&self.namespace);
        for slice in surplus {
            with_deadline(api.delete(&slice.name_any(), &if_unchanged(&slice.metadata))).await?;
        }
        Ok(())
    }

    async fn write_slice(&self, mut slice: Slice) -> Result<(), CallError> {
        let (api, name) = (self.parts.api::<Slice>(&self.namespace), slice.name_any());
        let params = PostParams::default();
        match self.slices.iter().find(|actual| actual.metadata.name == slice.metadata.name) {
            Some(actual) if slices::is_same(&slice, actual) => Ok(()),
            Some(actual) => {
                slice.metadata.resource_version.clone_from(&actual.metadata.resource_version);
                with_deadline(api.replace(&name, &params, &slice)).await.map(drop)
            }
            None => match with_deadline(api.create(&params, &slice)).await {
                // The cache is behind, or the slice has lost the marks by which it is found.
                Err(conflict) if conflict.code() == Some(409) => {
                    let marks = json!({"labels": slice.labels(), "ownerReferences": slice.owner_references()});
                    let patch = Patch::Merge(json!({"metadata": marks}));
                    with_deadline(api.patch(&name, &PatchParams::default(), &patch)).await?;
                    Err(conflict)
                }
                created => created.map(drop),
            },
        }
    }

    /// Writes the status if it has changed, and emits an Event when trouble begins or ends.
    async fn report(&self, new: ConsulServiceStatus) -> Result<(), CallError> {
        let Self { import, parts, .. } = self;
        if new == import.status {
            return Ok(());
        }
        let mut patch = json!({"metadata": {"resourceVersion": import.metadata.resource_version}, "status": new});
        if new.problems.is_empty() {
            patch["status"]["problems"] = json!(null);
        }
        let (api, params) = (parts.api::<Import>(&self.namespace), PatchParams::default());
        with_deadline(api.patch_status(&self.name, &params, &Patch::Merge(patch))).await?;

        let trouble = |status| {
            status::ready_condition(status).filter(|it| it.status != "True").map(|it| &it.reason)
        };
        if let Some(ready) = status::ready_condition(&new)
            && trouble(&new) != trouble(&import.status)
        {
            let (reason, note) = (ready.reason.clone(), ready.message.clone());
            let object = format!("{}/{}", self.namespace, self.name);
            tracing::info!(
                kind = "ConsulService",
                object,
                reason,
                "Ready is {}: {note}",
                ready.status
            );
            let (kubernetes, about) = (parts.kubernetes.clone(), import.object_ref(&()));
            let warning = trouble(&new).is_some();
            let event = async move { kubernetes.emit_about(about, warning, reason, note).await };
            drop(parts.jobs.unbounded_send(Box::pin(event)));
        }
        Ok(())
    }
}
