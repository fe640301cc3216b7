//! Collects what a group's pod template needs for its registrations to work, such as labels and
//! ports. The result is printed as a comment, because the user writes the workload.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::{
    container_ports::ContainerPorts,
    context::Context,
    field,
    names::{Distinct, Style},
    yaml,
};
use crate::api::{GATE_CONDITION, PodSelector, Port};

/// How long Kubernetes waits for a process to stop, by default.
const GRACE: Duration = Duration::from_secs(30);

/// How long Nomad waits, by default. A running job has this value whether or not its file does.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

const BOTH_PROTOCOLS: &str = "Nomad opens each port for TCP and UDP, but a hostPort has one protocol. \
    For both, add a second entry with no name, and give one protocol: UDP.";

pub struct PodTemplate {
    title: String,
    labels: BTreeMap<String, String>,
    has_gate: bool,
    containers: Vec<Container>,
    is_host_network: bool,
    pub ports: ContainerPorts,
    notes: Vec<String>,
}

struct Container {
    name: String,
    sleep: Duration,
    /// How long its process has to stop, after the sleep.
    time_to_stop: Duration,
}

impl PodTemplate {
    pub fn new(cx: &Context<'_>, job_label: &str, group_label: String) -> Self {
        // Nomad waits out the group's delay, and then each task's.
        let group_delay = cx.group.settings.shutdown_delay.unwrap_or_default();
        let containers = cx.containers.iter().map(|container| Container {
            name: container.name.clone(),
            sleep: group_delay + container.task.settings.shutdown_delay.unwrap_or_default(),
            time_to_stop: field::if_readable(cx, &container.task.kill_timeout)
                .map(|timeout| timeout.value.0)
                .filter(|&timeout| timeout != KILL_TIMEOUT && !timeout.is_zero())
                .unwrap_or(GRACE),
        });
        let mut containers: Vec<_> = containers.collect();
        if containers.is_empty() {
            let name = group_label.clone();
            containers.push(Container { name, sleep: group_delay, time_to_stop: GRACE });
        }
        let notes = cx.ports.iter().filter(|port| port.is_chosen).map(|port| {
            format!(
                "Nomad chose the number of port {}. Any will do, if the application listens on it.",
                port.name
            )
        });
        Self {
            title: format!("group {:?} of job {:?}", cx.group.name, cx.job.id),
            labels: BTreeMap::from([
                ("app.kubernetes.io/name".into(), job_label.into()),
                ("app.kubernetes.io/component".into(), group_label),
            ]),
            has_gate: false,
            containers,
            is_host_network: cx.ports.is_host_network,
            ports: ContainerPorts::new(cx.ports),
            notes: notes.collect(),
        }
    }

    pub fn selector(&self) -> PodSelector {
        PodSelector::matching(self.labels.clone())
    }

    /// The selector as `kubectl` writes it.
    pub fn selector_text(&self) -> String {
        self.labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect::<Vec<_>>()
            .join(",")
    }

    pub fn require_gate(&mut self) {
        self.has_gate = true;
    }

    pub fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|known| known == note) {
            self.notes.push(note.into());
        }
    }

    /// Adds a container for a Connect proxy, and a port for it unless it has one. Returns both.
    pub fn add_proxy(&mut self, port: Option<Port>) -> (String, Port) {
        let known = self.containers.iter().map(|container| container.name.as_str());
        let container = Distinct::reserving(Style::Object, known).fresh("connect-proxy");
        let sleep = self.longest_sleep();
        self.containers.push(Container {
            name: container.clone(),
            sleep,
            time_to_stop: Duration::ZERO,
        });

        let port = port.unwrap_or_else(|| self.ports.add_for_proxy());
        self.ports.place(&port, &container);
        self.note(&format!("No proxy is injected. Run one as the container {container}."));
        (container, port)
    }

    pub fn comment(&self) -> String {
        let mut lines = vec![format!("The pod template for {} needs:", self.title), String::new()];
        lines.extend(yaml::to_string(&self.fragment()).lines().map(|line| format!("  {line}")));
        let mut notes = self.notes.clone();
        if self.ports.has_host_port() && !self.is_host_network {
            notes.push(BOTH_PROTOCOLS.into());
        }
        if !notes.is_empty() {
            lines.push(String::new());
            lines.extend(notes);
        }
        lines
            .iter()
            .flat_map(|line| [if line.is_empty() { "#" } else { "# " }, line, "\n"])
            .collect()
    }

    fn longest_sleep(&self) -> Duration {
        self.containers.iter().map(|container| container.sleep).max().unwrap_or_default()
    }

    fn fragment(&self) -> Value {
        let containers = self.containers.iter().enumerate().map(|(index, container)| {
            let ports = self.ports.of_container(&container.name, index == 0);
            json!({
                "name": container.name,
                "ports": (!ports.is_empty()).then_some(ports),
                "lifecycle": seconds(container.sleep).map(|it| json!({"preStop": {"sleep": {"seconds": it}}})),
            })
        });
        let grace = self.containers.iter().map(|it| it.sleep + it.time_to_stop).max();
        json!({
            "metadata": {"labels": self.labels},
            "spec": {
                "readinessGates": self.has_gate.then(|| json!([{"conditionType": GATE_CONDITION}])),
                "hostNetwork": self.is_host_network.then_some(true),
                "terminationGracePeriodSeconds": grace.filter(|&it| it != GRACE).and_then(seconds),
                "containers": containers.collect::<Value>(),
            },
        })
    }
}

/// Rounded up, and nothing for no time at all.
fn seconds(duration: Duration) -> Option<u64> {
    Some(duration.as_secs() + u64::from(duration.subsec_nanos() > 0)).filter(|&it| it > 0)
}
