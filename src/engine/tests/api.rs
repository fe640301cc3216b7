//! An API server in memory.

use std::collections::BTreeMap;

use crate::{
    api::{Action, CheckRestartStatus, RestartInProgress},
    engine::{Change, Event, Input, LiveObjects, Request, SaveError, Update, cache::Cached},
    model::{
        binding::Lookup,
        key::Key,
        network::{EndpointSlice, KubeService},
        pod::{Node, Pod, PodPhase, Run},
        problem::{Problem, Reason},
        remedy::Remedy,
        resource::{Meta, Policy, Registration},
        right::Right,
        time::Timestamp,
    },
};

#[derive(Default)]
pub struct Api {
    pub pods: BTreeMap<Key, Pod>,
    pub nodes: BTreeMap<String, Node>,
    pub registrations: BTreeMap<Key, Registration>,
    pub policies: BTreeMap<Key, Policy>,
    pub services: BTreeMap<Key, KubeService>,
    pub slices: BTreeMap<Key, EndpointSlice>,
    pub refuses_removal: bool,
    pub refuses_status: bool,
    /// The rights that it says we lack, and each time that it was asked for one.
    pub denied: Vec<Right>,
    pub asked: Vec<Right>,
    pub events: Vec<Event>,
    /// The UID of each pod that was removed, and when and how.
    pub removed: Vec<(String, Timestamp, Action)>,
    /// The UID of each pod whose container was told to restart, and when.
    pub patched: Vec<(String, Timestamp)>,
    /// Each restart that was put on record, with its policy as it was just before.
    pub recorded: Vec<(Policy, RestartInProgress)>,
    /// What the watches have yet to pick up.
    pub changes: Vec<Update>,
    version: u64,
}

impl Api {
    pub fn put_node(&mut self, node: Node) {
        self.changes.push(Update::Node(Change::Applied(node.clone())));
        self.nodes.insert(node.name.clone(), node);
    }

    pub fn put_pod(&mut self, pod: Pod) {
        self.changes.push(Update::Pod(Change::Applied(pod.clone())));
        self.pods.insert(pod.key.clone(), pod);
    }

    pub fn put_service(&mut self, service: KubeService) {
        self.changes.push(Update::Service(Change::Applied(service.clone()).into()));
        self.services.insert(service.key.clone(), service);
    }

    pub fn drop_service(&mut self, key: &Key) {
        self.services.remove(key);
        self.changes.push(Update::Service(Change::Deleted(key.clone()).into()));
    }

    pub fn put_slice(&mut self, slice: EndpointSlice) {
        self.changes.push(Update::Slice(Change::Applied(slice.clone())));
        self.slices.insert(slice.key.clone(), slice);
    }

    pub fn drop_slice(&mut self, key: &Key) {
        self.slices.remove(key);
        self.changes.push(Update::Slice(Change::Deleted(key.clone())));
    }

    pub fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut Pod)) {
        self.edit_pod_at(&Key::new("shop", name), edit);
    }

    pub fn edit_pod_at(&mut self, key: &Key, edit: impl FnOnce(&mut Pod)) {
        let mut pod = self.pods[key].clone();
        edit(&mut pod);
        self.put_pod(pod);
    }

    /// Does nothing if the pod has gone.
    pub fn restart_container(&mut self, uid: &str, now: Timestamp) {
        let Some(key) = self.pods.values().find(|pod| pod.uid == uid).map(|pod| pod.key.clone())
        else {
            return;
        };
        self.edit_pod_at(&key, |pod| {
            let container = &mut pod.containers[0];
            container.restart_count += 1;
            container.run = Some(Run { restarts: container.restart_count, since: now });
        });
    }

    pub fn drop_pod(&mut self, key: &Key) {
        self.pods.remove(key);
        self.changes.push(Update::Pod(Change::Deleted(key.clone())));
    }

    /// Stores a new spec, and keeps the rest of what is there.
    pub fn apply_registration(&mut self, new: Registration) {
        let mut stored = self.registrations.get(&new.meta.key).unwrap_or(&new).clone();
        (stored.spec, stored.selector) = (new.spec, new.selector);
        stored.meta.generation += 1;
        self.put_registration(stored);
    }

    pub fn put_registration(&mut self, mut registration: Registration) -> Registration {
        self.stamp(&mut registration.meta);
        let is_gone = registration.meta.deleting && registration.finalizers.is_empty();
        let key = registration.meta.key.clone();
        let change = if is_gone {
            self.registrations.remove(&key);
            Change::Deleted(key)
        } else {
            self.registrations.insert(key, registration.clone());
            Change::Applied(registration.clone())
        };
        self.changes.push(Update::Registration(Box::new(change)));
        registration
    }

    pub fn put_policy(&mut self, mut policy: Policy) -> Policy {
        self.stamp(&mut policy.meta);
        self.changes.push(Update::Policy(Change::Applied(policy.clone()).into()));
        self.policies.insert(policy.meta.key.clone(), policy.clone());
        policy
    }

    /// Has each watch list its kind anew, as it does after it has missed events.
    pub fn relist(&mut self) {
        fn list<T: Cached + Clone>(all: &BTreeMap<impl Ord, T>) -> impl Iterator<Item = Change<T>> {
            let end = Change::Listed { namespace: None, keys: all.values().map(T::key).collect() };
            all.values().cloned().map(Change::Found).chain([end])
        }
        self.changes.extend(list(&self.pods).map(Update::Pod));
        self.changes.extend(list(&self.nodes).map(Update::Node));
        self.changes.extend(list(&self.registrations).map(|it| Update::Registration(it.into())));
        self.changes.extend(list(&self.policies).map(|it| Update::Policy(it.into())));
        self.changes.extend(list(&self.services).map(|it| Update::Service(it.into())));
        self.changes.extend(list(&self.slices).map(Update::Slice));
    }

    pub fn registration(&self) -> &Registration {
        &self.registrations[&Key::new("shop", "web")]
    }

    pub fn policy(&self, name: &str) -> &Policy {
        &self.policies[&Key::new("shop", name)]
    }

    fn stamp(&mut self, meta: &mut Meta) {
        self.version += 1;
        meta.version = self.version.to_string();
    }

    pub fn perform(&mut self, request: Request, now: Timestamp) -> Option<Input> {
        Some(match request {
            Request::LiveGet { purpose, origin, dry_run } => {
                let pod = self.pods.get(origin.subject()).cloned();
                let node = pod.as_ref().and_then(|pod| self.nodes.get(&*pod.node)).cloned();
                let mut registration = self.registrations.get(origin.source.key()).cloned();
                if let Some(registration) = &mut registration {
                    registration
                        .bind(|key| self.services.get(key).map_or(Lookup::Missing, Lookup::Found));
                }
                let live =
                    Box::new(LiveObjects { pod, node, registration, ..LiveObjects::default() });
                Input::GotLive(purpose, dry_run.map_or(Ok(()), |_| self.admit()).map(|()| live))
            }
            Request::LiveGetService { purpose, service, .. } => {
                let slices =
                    self.slices.values().filter(|it| it.key.sibling(&it.service) == service);
                let (service, slices) =
                    (self.services.get(&service).cloned(), slices.cloned().collect());
                Input::GotLive(
                    purpose,
                    Ok(LiveObjects { service, slices, ..LiveObjects::default() }.into()),
                )
            }
            Request::SetFinalizers(meta, finalizers) => {
                self.save_registration(meta, |r| r.finalizers = finalizers)
            }
            Request::SetRegistrationStatus(meta, _) if self.refuses_status => {
                Input::SavedRegistration(meta.key, Err(SaveError::Failed("denied".into())))
            }
            Request::SetRegistrationStatus(meta, status) => {
                self.save_registration(meta, |r| r.status = status)
            }
            Request::SetPolicyStatus(meta, status) => {
                let stored =
                    self.policies.get(&meta.key).filter(|policy| policy.meta == meta).cloned();
                if let Some(stored) = &stored {
                    let is_new = |new: &&RestartInProgress| {
                        stored.status.in_progress.iter().all(|old| old.uid != new.uid)
                    };
                    let new = status.in_progress.iter().filter(is_new);
                    self.recorded.extend(new.map(|restart| (stored.clone(), restart.clone())));
                }
                let saved = stored
                    .map(|stored| Box::new(self.put_policy(Policy { status: *status, ..stored })));
                Input::SavedPolicy(meta.key, saved.ok_or(SaveError::Outdated))
            }
            Request::SetPolicyConditions(meta, conditions) => {
                let status = self.policies[&meta.key].status.clone();
                let observed_generation = meta.generation;
                let status = CheckRestartStatus { observed_generation, conditions, ..status };
                return self.perform(Request::SetPolicyStatus(meta, status.into()), now);
            }
            Request::Restart { restart, pod, uid, remedy, policy } => {
                let record = self.policies[&policy.meta.key].restart_of(&uid);
                let is_in_place = matches!(remedy, Remedy::InPlace(_));
                let outcome = if record.is_some_and(|it| it.in_place.is_some() == is_in_place) {
                    self.admit()
                } else {
                    Err(Reason::Unconfirmed.because("not on record"))
                };
                let target = self
                    .pods
                    .get(&pod)
                    .filter(|pod| pod.uid == uid && pod.phase == PodPhase::Alive);
                if outcome.is_ok() && target.is_some() {
                    self.restart(&pod, uid.to_string(), &remedy, now);
                }
                Input::Restarted(restart, outcome.map(|()| remedy))
            }
            Request::SetGate { pod, uid, state, .. } => {
                let is_there = self.pods.get(&pod).is_some_and(|pod| pod.uid == uid);
                if is_there {
                    self.edit_pod_at(&pod, |pod| pod.gate.as_mut().unwrap().shown = Some(state));
                }
                Input::SavedGate(pod, is_there.then_some(()).ok_or(SaveError::Outdated))
            }
            Request::AskRight(namespace, right) => {
                self.asked.push(right);
                Input::HasRight(namespace, right, Some(!self.denied.contains(&right)))
            }
            Request::Emit(event) => {
                self.events.push(event);
                return None;
            }
        })
    }

    /// A restart in place only changes the image. The test plays the kubelet.
    fn restart(&mut self, key: &Key, uid: String, remedy: &Remedy, now: Timestamp) {
        match remedy {
            Remedy::Action(action) => {
                self.removed.push((uid, now, *action));
                self.edit_pod_at(key, |pod| pod.phase = PodPhase::Terminating { deadline: now });
            }
            Remedy::InPlace(what) if self.pods[key].containers[0].image == what.image => {
                self.patched.push((uid, now));
                self.edit_pod_at(key, |pod| {
                    pod.containers[0].image = format!("{}'", what.image).into();
                });
            }
            Remedy::InPlace(_) => {}
        }
    }

    fn admit(&self) -> Result<(), Problem> {
        if self.refuses_removal { Err(Reason::RestartRefused.because("denied")) } else { Ok(()) }
    }

    fn save_registration(&mut self, meta: Meta, edit: impl FnOnce(&mut Registration)) -> Input {
        let saved =
            self.registrations.get(&meta.key).cloned().filter(|stored| stored.meta == meta).map(
                |mut stored| {
                    edit(&mut stored);
                    Box::new(self.put_registration(stored))
                },
            );
        Input::SavedRegistration(meta.key, saved.ok_or(SaveError::Outdated))
    }
}
