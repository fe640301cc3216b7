//! Pods and nodes, cut down to the fields that decisions use.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    net::IpAddr,
    sync::Arc,
};

use arcstr::ArcStr;

use super::{key::Key, pairs::Pairs, time::Timestamp};
use crate::api::PodSelector;

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub key: Key,
    pub uid: ArcStr,
    pub labels: Pairs,
    pub annotations: Pairs,
    pub service_account: ArcStr,
    pub node: ArcStr,
    /// The primary one first.
    pub ips: Vec<IpAddr>,
    pub host_network: bool,
    pub phase: PodPhase,
    /// `terminationGracePeriodSeconds`.
    pub seconds_to_stop: u32,
    pub ready: bool,
    /// Set if the pod lists our readiness gate.
    pub gate: Option<Box<Gate>>,
    pub managed_by: ManagedBy,
    /// Unset if the pod has no controller.
    pub workload: Option<Workload>,
    /// The ordinary containers, then the init containers, among which are native sidecars.
    pub containers: Vec<Container>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodPhase {
    Alive,
    Finished,
    Terminating { deadline: Timestamp },
}

/// Who would recreate the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ManagedBy {
    Controller,
    /// A static pod. Deleting its mirror in the API restarts nothing.
    Kubelet,
    Nobody,
}

/// Tells the pods of one Deployment, `StatefulSet` or the like from the others in their namespace, whatever
/// their labels say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workload(u64);

impl Workload {
    /// Takes the pod's controller. A Deployment names each `ReplicaSet` after itself and a hash.
    pub fn of(kind: &str, name: &str, template_hash: Option<&str>) -> Self {
        let name = template_hash.and_then(|hash| name.strip_suffix(hash)).unwrap_or(name);
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one((kind, name)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    pub name: ArcStr,
    pub ports: Arc<[ContainerPort]>,
    /// Literal values only.
    pub env: Pairs,
    /// As the spec has it.
    pub image: ArcStr,
    pub restart_count: i32,
    pub run: Option<Run>,
    /// Whether it has passed its startup probe, if it has one.
    pub started: bool,
    pub ready: bool,
    /// The port of the pod's IP to which its readiness probe connects.
    pub readiness_port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerPort {
    pub name: Option<String>,
    pub number: u16,
    pub on_host: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    /// Whether the containers are ready, and every other gate is open.
    pub rest_is_ready: bool,
    pub shown: Option<GateState>,
}

/// Our condition on a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GateState {
    pub open: bool,
    pub reason: String,
    pub message: String,
}

/// One life of a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub restarts: i32,
    pub since: Timestamp,
}

impl Pod {
    /// What `pod-ready` follows. With our gate, `Ready` would wait for the check and the check for it.
    pub fn is_ready(&self, node: Option<&Node>) -> bool {
        self.gate
            .as_ref()
            .map_or(self.ready, |gate| gate.rest_is_ready && node.is_some_and(|node| node.ready))
    }

    /// Our condition, as the pod shows it.
    pub fn shown_gate(&self) -> Option<&GateState> {
        self.gate.as_ref()?.shown.as_ref()
    }

    pub fn is_of(&self, workload: Option<Workload>) -> bool {
        self.workload.is_some() && self.workload == workload
    }

    pub fn is_selected_by(&self, selector: &PodSelector) -> bool {
        selector.selects(|key| self.labels.get(key))
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.name == name)
    }

    /// The container that `kubectl exec` would choose.
    pub fn default_container(&self) -> Option<&Container> {
        let named = self.annotations.get("kubectl.kubernetes.io/default-container");
        named.and_then(|name| self.container(name)).or(self.containers.first())
    }

    pub fn ports(&self) -> impl Iterator<Item = &ContainerPort> {
        self.containers.iter().flat_map(|container| &*container.ports)
    }

    pub fn port(&self, name: &str) -> Option<u16> {
        self.ports().find(|port| port.name.as_deref() == Some(name)).map(|port| port.number)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    /// The first is the kubelet's own choice of a pod's `hostIP`.
    pub ips: Vec<IpAddr>,
    /// The first address of each type.
    pub internal_ip: Option<IpAddr>,
    pub external_ip: Option<IpAddr>,
    pub labels: BTreeMap<String, String>,
    pub ready: bool,
}
