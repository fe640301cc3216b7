//! The inputs that the engine takes, and the effects that it asks for.

use std::{collections::BTreeSet, sync::Arc};

use arcstr::ArcStr;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::cache::Update;
use crate::{
    api::{CheckRestartStatus, ServiceRegistrationStatus},
    model::{
        check_task::{CheckTask, Outcome, RunnerId},
        instance::ServiceId,
        key::Key,
        network::{EndpointSlice, Ingress, KubeService},
        opinion::{Opinion, OpinionTask},
        origin::Origin,
        pod::{GateState, Node, Pod},
        problem::{Problem, Reason},
        registry::{CatalogView, InUse, ReadKind, Snapshot, Write, Written},
        registry_key::{RegistryKey, RegistryTemplates},
        remedy::Remedy,
        resource::{Meta, Policy, Registration},
        right::Right,
    },
};

#[derive(Debug)]
pub enum Input {
    Watched(Box<Update>),
    Ran(RunnerId, Outcome),
    Read(RegistryKey, Result<Snapshot, Problem>),
    ReadCatalog(RegistryKey, Result<CatalogView, Problem>),
    Written(RegistryKey, ServiceId, Result<Written, Problem>),
    /// Answers [`Request::LiveGet`].
    GotLive(Purpose, Result<Box<LiveObjects>, Problem>),
    /// Answers a write to a registration with the object as it now is.
    SavedRegistration(Key, Result<Box<Registration>, SaveError>),
    SavedPolicy(Key, Result<Box<Policy>, SaveError>),
    SavedGate(Key, Result<(), SaveError>),
    /// Answers [`Request::Restart`] with what was done. A pod that was already gone is a success.
    Restarted(RestartId, Result<Remedy, Problem>),
    /// Answers [`Effect::AskPod`]. An error says why no opinion could be had.
    Heard(OpinionId, Result<Opinion, Problem>),
    /// Answers [`Request::AskRight`], unless the API server did not.
    HasRight(String, Right, Option<bool>),
    /// The value of the pause annotation on the Lease.
    Paused(Option<String>),
}

#[derive(Debug)]
pub enum Effect {
    Read(RegistryKey, ReadKind),
    /// With an ID, only that instance is of interest.
    ReadCatalog(RegistryKey, Option<ServiceId>),
    Write(RegistryKey, ServiceId, Arc<Origin>, Write),
    /// What this registry's Consul cluster still needs.
    Retain(RegistryKey, InUse),
    /// No more calls will go to this registry.
    Disconnect(RegistryKey),
    /// The registries that hold our instances, for a leader with another configuration to find.
    Record(RegistryTemplates),
    StartRunner(RunnerId, Box<CheckTask>),
    StopRunner(RunnerId),
    Kubernetes(Request),
    AskPod(OpinionId, Box<OpinionTask>),
    /// A pod was deleted, evicted, restarted in place or reported.
    Restarted(Remedy),
    Show(Gauges),
}

/// How things stand, for the metrics.
#[derive(Clone, Debug, Default)]
pub struct Gauges {
    /// Matched pods, each once for every registration that matches it.
    pub instances: InstanceCounts,
    /// Registrations.
    pub ready: usize,
    pub unready: usize,
    /// Why each due pod waits.
    pub held: Vec<Reason>,
    /// Why each degraded registration or policy is so.
    pub degraded: Vec<String>,
    pub sync: SyncGauges,
    pub services: Vec<ServiceGauges>,
    /// The registrations for which the limit left no room in `services`.
    pub omitted_services: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct InstanceCounts {
    pub passing: usize,
    pub warning: usize,
    pub critical: usize,
    pub unknown: usize,
    pub unregistered: usize,
}

impl InstanceCounts {
    pub fn by_state(self) -> [(&'static str, usize); 5] {
        [
            ("passing", self.passing),
            ("warning", self.warning),
            ("critical", self.critical),
            ("unknown", self.unknown),
            ("unregistered", self.unregistered),
        ]
    }
}

/// One registration, with its policies.
#[derive(Clone, Debug)]
pub struct ServiceGauges {
    pub registration: Key,
    pub service: String,
    pub instances: InstanceCounts,
    /// The reasons for which any of them is not ready, or is degraded.
    pub problems: BTreeSet<String>,
    /// Unset if it has no policy.
    pub restarts: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SyncGauges {
    /// Services.
    pub synced: usize,
    pub troubled: usize,
    /// Instances.
    pub passing: usize,
    pub critical: usize,
    pub unregistered: usize,
    pub unmarked: usize,
    pub abandoned: usize,
}

/// A call to Kubernetes. A write to a resource applies only to the version in its `Meta`.
#[derive(Debug)]
pub enum Request {
    /// Reads past the caches, before a step that cannot be taken back.
    LiveGet {
        purpose: Purpose,
        origin: Arc<Origin>,
        dry_run: Option<Remedy>,
    },
    /// The same for a synced Service, with its slices, and with its namespace's Ingresses if asked.
    LiveGetService {
        purpose: Purpose,
        service: Key,
        with_ingresses: bool,
    },
    SetFinalizers(Meta, Vec<String>),
    SetRegistrationStatus(Meta, ServiceRegistrationStatus),
    SetPolicyStatus(Meta, Box<CheckRestartStatus>),
    /// Leaves the rest of a status that we cannot read as it is.
    SetPolicyConditions(Meta, Vec<Condition>),
    /// Applies only while the policy, read live, has these terms and the restart on record.
    Restart {
        restart: RestartId,
        pod: Key,
        uid: ArcStr,
        remedy: Remedy,
        policy: Arc<Policy>,
    },
    /// `changed` says that it opens or closes, as opposed to being reworded.
    SetGate {
        pod: Key,
        uid: ArcStr,
        state: GateState,
        changed: bool,
    },
    /// Asks whether we have this right in this namespace.
    AskRight(String, Right),
    Emit(Event),
}

#[derive(Clone, Debug)]
pub enum Purpose {
    Orphan(RegistryKey, ServiceId),
    Restart(RestartId),
}

/// Names one restart within a term, so that a reply reaches no later restart of the same pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RestartId(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OpinionId(pub(super) u64);

/// An instance's objects as the API server has them now.
#[derive(Debug, Default)]
pub struct LiveObjects {
    pub pod: Option<Pod>,
    pub node: Option<Node>,
    pub registration: Option<Registration>,
    /// These three are for a synced instance.
    pub service: Option<KubeService>,
    pub slices: Vec<EndpointSlice>,
    pub ingresses: Vec<Ingress>,
}

#[derive(Debug)]
pub enum SaveError {
    /// The object has changed or gone, and its watch will say so.
    Outdated,
    Failed(String),
}

#[derive(Clone, Debug)]
pub struct Event {
    pub about: Subject,
    pub warning: bool,
    pub reason: String,
    pub note: String,
}

#[derive(Clone, Debug)]
pub struct Subject {
    pub kind: SubjectKind,
    pub key: Key,
    pub uid: ArcStr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SubjectKind {
    Pod,
    Registration,
    Policy,
    Service,
}

impl From<&Pod> for Subject {
    fn from(pod: &Pod) -> Self {
        Self { kind: SubjectKind::Pod, key: pod.key.clone(), uid: pod.uid.clone() }
    }
}

impl From<&KubeService> for Subject {
    fn from(KubeService { key, uid, .. }: &KubeService) -> Self {
        Self { kind: SubjectKind::Service, key: key.clone(), uid: uid.as_str().into() }
    }
}

impl From<&Registration> for Subject {
    fn from(Registration { meta, .. }: &Registration) -> Self {
        Self {
            kind: SubjectKind::Registration,
            key: meta.key.clone(),
            uid: meta.uid.as_str().into(),
        }
    }
}

impl From<&Policy> for Subject {
    fn from(Policy { meta, .. }: &Policy) -> Self {
        Self { kind: SubjectKind::Policy, key: meta.key.clone(), uid: meta.uid.as_str().into() }
    }
}

/// The effects that have been decided and not yet handed over.
#[derive(Debug, Default)]
pub struct Effects(Vec<Effect>);

impl Effects {
    pub fn take(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.0)
    }

    pub fn push(&mut self, effect: Effect) {
        self.0.push(effect);
    }

    pub fn request(&mut self, request: Request) {
        self.push(Effect::Kubernetes(request));
    }

    pub fn warn(
        &mut self,
        about: impl Into<Subject>,
        reason: impl Into<String>,
        note: impl Into<String>,
    ) {
        let (about, reason, note) = (about.into(), reason.into(), note.into());
        self.request(Request::Emit(Event { about, warning: true, reason, note }));
    }
}
