//! Reads a pod from the API server's JSON, and keeps only the fields that proconsul uses.
//!
//! Parsing every field would take most of the time and memory that a list of pods costs.

use std::time::Duration;

use k8s_openapi::{
    api::core::v1::{self as k8s, PodIP, PodReadinessGate},
    apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};
use serde::{Deserialize, de::IgnoredAny};

use super::stored::{AnyTime, Condition, metadata};
use crate::{
    api::GATE_CONDITION,
    model::{
        key::Key,
        pairs::Pairs,
        pod::{Container, ContainerPort, Gate, GateState, ManagedBy, Pod, PodPhase, Run, Workload},
        time::Timestamp,
    },
};

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = k8s::Pod)]
#[serde(default)]
pub struct ApiPod {
    #[serde(deserialize_with = "metadata")]
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

impl kube::api::Evict for ApiPod {}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    /// Null in a bookmark.
    containers: Option<Vec<ContainerSpec>>,
    init_containers: Vec<ContainerSpec>,
    readiness_gates: Vec<PodReadinessGate>,
    service_account_name: Option<String>,
    node_name: String,
    host_network: bool,
    termination_grace_period_seconds: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerSpec {
    name: String,
    image: String,
    ports: Vec<k8s::ContainerPort>,
    env: Vec<Variable>,
    startup_probe: Option<IgnoredAny>,
    readiness_probe: Option<KubeletProbe>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct KubeletProbe {
    http_get: Option<ProbeTarget>,
    tcp_socket: Option<ProbeTarget>,
    grpc: Option<ProbeTarget>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ProbeTarget {
    host: String,
    port: IntOrString,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Variable {
    name: String,
    value: String,
    value_from: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
    #[serde(rename = "podIP")]
    pod_ip: Option<String>,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<PodIP>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    restart_count: i32,
    started: Option<bool>,
    ready: bool,
    state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    running: Option<Running>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Running {
    started_at: Option<AnyTime>,
}

impl From<ApiPod> for Pod {
    fn from(ApiPod { metadata: meta, spec, status }: ApiPod) -> Self {
        let annotations = meta.annotations.iter().flatten();
        let annotations: Pairs = annotations
            .filter(|(key, _)| *key != "kubectl.kubernetes.io/last-applied-configuration")
            .collect();
        let phase = match (&meta.deletion_timestamp, status.phase.as_str()) {
            (Some(deadline), _) => PodPhase::Terminating { deadline: deadline.0.into() },
            (None, "Succeeded" | "Failed") => PodPhase::Finished,
            (None, _) => PodPhase::Alive,
        };
        let controller =
            meta.owner_references.iter().flatten().find(|o| o.controller == Some(true));
        let managed_by = match controller {
            _ if annotations.get("kubernetes.io/config.mirror").is_some() => ManagedBy::Kubelet,
            Some(_) => ManagedBy::Controller,
            None => ManagedBy::Nobody,
        };
        let template_hash = meta.labels.as_ref().and_then(|it| it.get("pod-template-hash"));
        let workload = controller
            .map(|it| Workload::of(&it.kind, &it.name, template_hash.map(String::as_str)));
        let condition = |kind: &str| status.conditions.iter().find(|c| c.kind == kind);
        let holds = |kind: &str| condition(kind).is_some_and(|c| c.status == "True");
        let gates = || spec.readiness_gates.iter().map(|gate| &*gate.condition_type);
        let gate = gates().any(|gate| gate == GATE_CONDITION).then(|| {
            Box::new(Gate {
                rest_is_ready: holds("ContainersReady")
                    && gates().all(|gate| gate == GATE_CONDITION || holds(gate)),
                shown: condition(GATE_CONDITION).map(|c| GateState {
                    open: c.status == "True",
                    reason: c.reason.clone(),
                    message: c.message.clone(),
                }),
            })
        });
        let ips = status.pod_ip.iter().chain(status.pod_ips.iter().map(|ip| &ip.ip));
        let mut ips: Vec<_> = ips.filter_map(|ip| ip.parse().ok()).collect();
        ips.dedup();
        ips.shrink_to_fit();
        let statuses = || status.container_statuses.iter().chain(&status.init_container_statuses);
        let containers = (spec.containers.iter().flatten().chain(&spec.init_containers))
            .map(|spec| container(spec, statuses().find(|status| status.name == spec.name)));
        let mut containers: Vec<_> = containers.collect();
        containers.shrink_to_fit();

        Self {
            key: Key::of(&meta),
            labels: meta.labels.iter().flatten().collect(),
            uid: meta.uid.unwrap_or_default().into(),
            annotations,
            ips,
            phase,
            seconds_to_stop: (spec.termination_grace_period_seconds.unwrap_or(30).max(0))
                .try_into()
                .unwrap_or(u32::MAX),
            ready: holds("Ready"),
            gate,
            managed_by,
            workload,
            containers,
            service_account: spec.service_account_name.as_deref().unwrap_or("default").into(),
            node: spec.node_name.into(),
            host_network: spec.host_network,
        }
    }
}

fn container(spec: &ContainerSpec, status: Option<&ContainerStatus>) -> Container {
    let run = status.and_then(|status| {
        let running = status.state.running.as_ref()?;
        let started_at = running.started_at.as_ref().map_or(Timestamp::default(), |t| t.0.into());
        // `startedAt` is cut to the whole second, which would end grace early.
        Some(Run { restarts: status.restart_count, since: started_at + Duration::from_secs(1) })
    });
    let port = |port: &k8s::ContainerPort| {
        Some(ContainerPort {
            name: port.name.clone(),
            number: port.container_port.try_into().ok()?,
            on_host: port.host_port.and_then(|n| n.try_into().ok()).filter(|&n| n > 0),
        })
    };
    let literals = spec.env.iter().filter(|variable| variable.value_from.is_none());
    Container {
        name: spec.name.as_str().into(),
        ports: spec.ports.iter().filter_map(port).collect(),
        env: literals.map(|variable| (&variable.name, &variable.value)).collect(),
        image: spec.image.as_str().into(),
        restart_count: status.map_or(0, |status| status.restart_count),
        run,
        ready: status.is_some_and(|status| status.ready),
        started: status.and_then(|s| s.started).unwrap_or(spec.startup_probe.is_none()),
        readiness_port: readiness_port(spec),
    }
}

fn readiness_port(spec: &ContainerSpec) -> Option<u16> {
    let KubeletProbe { http_get, tcp_socket, grpc } = spec.readiness_probe.as_ref()?;
    let target =
        [http_get, tcp_socket, grpc].into_iter().flatten().find(|it| it.host.is_empty())?;
    let number = match &target.port {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            spec.ports.iter().find(|port| port.name.as_ref() == Some(name))?.container_port
        }
    };
    number.try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(json: serde_json::Value) -> Pod {
        serde_json::from_value::<ApiPod>(json).unwrap().into()
    }

    #[test]
    fn a_readiness_probe_has_a_port_only_if_it_connects_to_the_pods_ip() {
        for (probe, port) in [
            (json!({"httpGet": {"port": "http"}}), Some(80)),
            (json!({"tcpSocket": {"port": 81}}), Some(81)),
            (json!({"grpc": {"port": 82}}), Some(82)),
            (json!({"httpGet": {"port": 80, "host": "127.0.0.1"}}), None),
            (json!({"exec": {"command": ["true"]}}), None),
        ] {
            let ports = json!([{"name": "http", "containerPort": 80}]);
            let app = json!({"name": "app", "ports": ports, "readinessProbe": probe});
            let pod = pod(json!({"spec": {"containers": [app]}}));
            assert_eq!(pod.containers[0].readiness_port, port, "{probe}");
        }
    }

    #[test]
    fn a_native_sidecar_is_a_container_whose_start_is_rounded_up() {
        let pod = pod(json!({
            "spec": {"containers": [{"name": "app"}], "initContainers": [{"name": "proxy", "env": [
                {"name": "PLAIN", "value": "yes"},
                {"name": "SECRET", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
            ]}]},
            "status": {"initContainerStatuses": [{
                "name": "proxy", "state": {"running": {"startedAt": "1970-01-01T00:00:10Z"}},
            }]},
        }));
        let proxy = pod.container("proxy").unwrap();
        assert_eq!(proxy.run.unwrap().since, Timestamp::default() + Duration::from_secs(11));
        assert_eq!(proxy.env, Pairs::from_iter([("PLAIN", "yes")]));
        assert_eq!(pod.default_container().unwrap().name, "app");
    }

    #[test]
    fn a_mirror_pod_is_the_kubelets_though_its_node_controls_it() {
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "n", "uid": "u", "controller": true});
        let metadata = json!({"ownerReferences": [owner], "annotations": {"kubernetes.io/config.mirror": "x"}});
        assert_eq!(pod(json!({"metadata": metadata})).managed_by, ManagedBy::Kubelet);
        assert_eq!(pod(json!({})).managed_by, ManagedBy::Nobody);
    }

    #[test]
    fn the_pods_of_a_deployment_are_of_one_workload_through_a_rollout() {
        let workload = |name: &str, hash: &str| {
            let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true});
            let metadata =
                json!({"ownerReferences": [owner], "labels": {"pod-template-hash": hash}});
            pod(json!({"metadata": metadata})).workload.unwrap()
        };
        assert_eq!(workload("web-abc", "abc"), workload("web-def", "def"));
        assert_ne!(workload("web-abc", "abc"), workload("db-abc", "abc"));
    }
}
