//! Carries out the engine's requests to Kubernetes.

use std::fmt::Debug;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{
    Api, Resource,
    api::{DeleteParams, EvictParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde::Serialize;
use serde_json::json;

use super::{
    call::{CallError, with_deadline},
    client::KubeClient,
    network::ApiService,
    node::ApiNode,
    pod::ApiPod,
    stored::Stored,
};
use crate::{
    api::{Action, CheckRestart, GATE_CONDITION, ServiceRegistration},
    engine::{Input, LiveObjects, Purpose, Request, SaveError},
    model::{
        binding::Lookup,
        key::Key,
        network::KubeService,
        origin::Origin,
        pod::{GateState, Pod},
        problem::{Problem, Reason},
        remedy::{InPlace, Remedy},
        resource::{Meta, Policy, Registration},
    },
};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Real,
    DryRun,
}

impl KubeClient {
    /// Gives the answer, if the request has one.
    pub async fn perform(&self, request: Request) -> Option<Input> {
        if let Request::Emit(event) = request {
            self.emit(event).await;
            return None;
        }
        let _turn = self.calls.acquire().await.ok()?;
        Some(match request {
            Request::LiveGet { purpose, origin, dry_run } => {
                let live =
                    self.live_get(&origin, matches!(purpose, Purpose::Restart(_)), dry_run).await;
                Input::GotLive(purpose, live.map(Box::new))
            }
            Request::LiveGetService { purpose, service, with_ingresses } => {
                let live = self.live_service(&service, with_ingresses).await;
                let live = live.map_err(|error| Reason::Unconfirmed.because(error.to_string()));
                Input::GotLive(purpose, live.map(Box::new))
            }
            Request::SetFinalizers(meta, finalizers) => {
                let reply = self.set_finalizers(&meta, &finalizers).await;
                Input::SavedRegistration(meta.key, saved(reply))
            }
            Request::SetRegistrationStatus(meta, status) => {
                let reply = self.set_status::<ServiceRegistration>(&meta, status).await;
                Input::SavedRegistration(meta.key, saved(reply))
            }
            Request::SetPolicyStatus(meta, status) => {
                let reply = self.set_status::<CheckRestart>(&meta, status).await;
                Input::SavedPolicy(meta.key, saved(reply))
            }
            Request::SetPolicyConditions(meta, conditions) => {
                let patch = Patch::Merge(json!({
                    "metadata": {"resourceVersion": meta.version},
                    "status": {"observedGeneration": meta.generation, "conditions": conditions},
                }));
                let (policies, params) = (self.stored::<CheckRestart>(&meta.key), patch_params());
                let reply =
                    with_deadline(policies.patch_status(&meta.key.name, &params, &patch)).await;
                Input::SavedPolicy(meta.key, saved(reply))
            }
            Request::Restart { restart, pod, uid, remedy, policy } => {
                let outcome = match self.confirm_record(&policy, &uid, &remedy).await {
                    Ok(()) => self.apply(&pod, &uid, &remedy, Mode::Real).await,
                    unconfirmed => unconfirmed,
                };
                let outcome = outcome.inspect(|()| match &remedy {
                    Remedy::InPlace(InPlace { container, .. }) => {
                        tracing::info!(%pod, container = &**container, "container is being restarted");
                    }
                    Remedy::Action(_) => tracing::info!(%pod, "pod removed"),
                });
                Input::Restarted(restart, outcome.map(|()| remedy))
            }
            Request::SetGate { pod, uid, state, changed } => {
                let reply = self.set_gate(&pod, &uid, state, changed).await;
                Input::SavedGate(pod, reply.map_err(SaveError::from))
            }
            Request::AskRight(namespace, right) => {
                let is_granted = self.has_right(&namespace, right).await;
                Input::HasRight(namespace, right, is_granted)
            }
            Request::Emit(_) => return None,
        })
    }

    pub async fn set_finalizers(
        &self,
        meta: &Meta,
        finalizers: &[String],
    ) -> Result<Stored<ServiceRegistration>, CallError> {
        let patch =
            json!({"metadata": {"resourceVersion": meta.version, "finalizers": finalizers}});
        let api = self.stored::<ServiceRegistration>(&meta.key);
        with_deadline(api.patch(&meta.key.name, &patch_params(), &Patch::Merge(patch))).await
    }

    async fn live_get(
        &self,
        origin: &Origin,
        with_node: bool,
        dry_run: Option<Remedy>,
    ) -> Result<LiveObjects, Problem> {
        let key = origin.source.key();
        let (pods, nodes) = (self.pods(key), Api::<ApiNode>::all(self.client.clone()));
        let registrations = self.stored::<ServiceRegistration>(key);
        let read = with_deadline(async {
            let mut registration = registrations.get_opt(&key.name).await?.map(Registration::from);
            if let Some(registration) = registration.as_mut().filter(|it| !it.meta.deleting)
                && let Some(reference) = registration.service_ref()
            {
                let services = Api::<ApiService>::namespaced(self.client.clone(), &key.namespace);
                let service = match services.get_opt(&reference.name).await {
                    Ok(service) => Ok(service.map(KubeService::from)),
                    // Without the right to the Service, a pod that has gone is still known to be gone.
                    Err(kube::Error::Api(status)) if status.code == 403 => Err(status.message),
                    Err(error) => return Err(error),
                };
                registration.bind(|_| match &service {
                    Ok(service) => service.as_ref().map_or(Lookup::Missing, Lookup::Found),
                    Err(why) => Lookup::Unknown(Reason::ServicesForbidden.because(why), None),
                });
            }
            // Without a registration the pod does not matter, and its namespace may be gone, rights and all.
            let pod = match registration.as_ref().zip(origin.pod.as_ref()) {
                Some((registration, pod)) if !registration.meta.deleting => {
                    pods.get_opt(&pod.key.name).await?.map(Pod::from)
                }
                _ => None,
            };
            let node = match &pod {
                Some(pod) if with_node => nodes.get_opt(&pod.node).await?,
                _ => None,
            };
            Ok(LiveObjects {
                pod,
                node: node.map(Into::into),
                registration,
                ..LiveObjects::default()
            })
        });
        let live = read.await.map_err(|error| Reason::Unconfirmed.because(error.to_string()))?;
        if let Some((remedy, pod)) = dry_run.zip(origin.pod.as_ref()) {
            self.apply(&pod.key, &pod.uid, &remedy, Mode::DryRun).await?;
        }
        Ok(live)
    }

    /// A cache that lags may still show a restart that has since been called off.
    async fn confirm_record(
        &self,
        cached: &Policy,
        uid: &str,
        remedy: &Remedy,
    ) -> Result<(), Problem> {
        let key = &cached.meta.key;
        let live = with_deadline(self.stored::<CheckRestart>(key).get(&key.name)).await;
        let live =
            Policy::from(live.map_err(|error| Reason::Unconfirmed.because(error.to_string()))?);
        let stands = (&live.spec, &live.pause) == (&cached.spec, &cached.pause)
            && live
                .restart_of(uid)
                .is_some_and(|it| it.in_place.is_some() == matches!(remedy, Remedy::InPlace(_)));
        stands.then_some(()).ok_or_else(|| Reason::Unconfirmed.because("the policy has changed"))
    }

    /// Replaces the whole status, which a merge patch could not do without listing what to drop.
    async fn set_status<K: Resource<DynamicType = ()> + Clone + Debug>(
        &self,
        meta: &Meta,
        status: impl Serialize,
    ) -> Result<Stored<K>, CallError> {
        let operations = serde_json::from_value(json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": meta.version},
            {"op": "add", "path": "/status", "value": status},
        ]));
        let patch = Patch::<()>::Json(operations.map_err(kube::Error::SerdeError)?);
        with_deadline(self.stored::<K>(&meta.key).patch_status(
            &meta.key.name,
            &patch_params(),
            &patch,
        ))
        .await
    }

    /// A strategic merge, since a plain one would erase the other conditions. The UID cannot be
    /// changed, which makes it a precondition.
    async fn set_gate(
        &self,
        pod: &Key,
        uid: &str,
        state: GateState,
        changed: bool,
    ) -> Result<(), CallError> {
        let status = if state.open { "True" } else { "False" };
        let mut condition = json!({"type": GATE_CONDITION, "status": status, "reason": state.reason, "message": state.message});
        if changed {
            condition["lastTransitionTime"] = json!(Time(Timestamp::now()));
        }
        let patch = Patch::Strategic(
            json!({"metadata": {"uid": uid}, "status": {"conditions": [condition]}}),
        );
        with_deadline(self.pods(pod).patch_status(&pod.name, &patch_params(), &patch))
            .await
            .map(drop)
    }

    async fn apply(
        &self,
        pod: &Key,
        uid: &str,
        remedy: &Remedy,
        mode: Mode,
    ) -> Result<(), Problem> {
        match remedy {
            Remedy::InPlace(what) => {
                self.restart_container(pod, uid, what, mode == Mode::DryRun).await
            }
            Remedy::Action(action) => self.remove(pod, uid, *action, mode).await,
        }
    }

    /// Deletes or evicts this very pod, with its own grace period.
    async fn remove(
        &self,
        pod: &Key,
        uid: &str,
        action: Action,
        mode: Mode,
    ) -> Result<(), Problem> {
        let (pods, dry_run) = (self.pods(pod), mode == Mode::DryRun);
        let preconditions = Some(Preconditions { uid: Some(uid.into()), resource_version: None });
        let options = DeleteParams { preconditions, dry_run, ..DeleteParams::default() };
        let removal = with_deadline(async {
            match action {
                Action::Report => Ok(()),
                Action::Delete => pods.delete(&pod.name, &options).await.map(drop),
                Action::Evict => {
                    // With another pod's name, an eviction would fail and still use up the budget.
                    if pods.get_metadata(&pod.name).await?.metadata.uid.as_deref() != Some(uid) {
                        return Ok(());
                    }
                    let post_options = PostParams { dry_run, ..PostParams::default() };
                    pods.evict(
                        &pod.name,
                        &EvictParams { delete_options: Some(options), post_options },
                    )
                    .await
                    .map(drop)
                }
            }
        });
        match removal.await {
            Err(CallError::Refused { code: 404, .. }) | Ok(()) => Ok(()),
            Err(CallError::Refused { code: 409, message }) if message.contains("UID") => Ok(()),
            Err(error) => Err(Reason::RestartRefused.because(error.to_string())),
        }
    }

    fn pods(&self, key: &Key) -> Api<ApiPod> {
        Api::namespaced(self.client.clone(), &key.namespace)
    }

    fn stored<K: Resource<DynamicType = ()>>(&self, key: &Key) -> Api<Stored<K>> {
        Api::namespaced(self.client.clone(), &key.namespace)
    }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some("proconsul".into()), ..PatchParams::default() }
}

fn saved<S, T: From<S>>(reply: Result<S, CallError>) -> Result<Box<T>, SaveError> {
    Ok(Box::new(reply?.into()))
}

impl From<CallError> for SaveError {
    fn from(error: CallError) -> Self {
        if error.is_outdated() { Self::Outdated } else { Self::Failed(error.to_string()) }
    }
}
