//! Collects what a group's pod template needs for its registrations to work, such as labels and
//! ports. The result is printed as a comment, because the user writes the workload.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::{
    context::Context,
    names::{Distinct, Style},
    yaml,
};
use crate::api::{GATE_CONDITION, PodSelector, Port};

/// Kubernetes' default, which a `preStop` sleep would otherwise eat into.
const GRACE_SECONDS: u64 = 30;

/// Where Consul's own range of sidecar ports starts.
const FIRST_PROXY_PORT: u16 = 21_000;

pub struct PodTemplate {
    title: String,
    labels: BTreeMap<String, String>,
    has_gate: bool,
    containers: Vec<Container>,
    ports: Vec<ContainerPort>,
    notes: Vec<String>,
}

struct Container {
    name: String,
    sleep: Duration,
}

struct ContainerPort {
    name: Option<String>,
    number: u16,
    on_host: Option<u16>,
    /// The first container, unless this says otherwise.
    container: Option<String>,
}

impl PodTemplate {
    pub fn new(cx: &Context<'_>, job_label: &str, group_label: String) -> Self {
        // Nomad waits out the group's delay, and then each task's.
        let group_delay = cx.group.settings.shutdown_delay.unwrap_or_default();
        let containers = cx.containers.iter().map(|container| Container {
            name: container.name.clone(),
            sleep: group_delay + container.task.settings.shutdown_delay.unwrap_or_default(),
        });
        let mut containers: Vec<_> = containers.collect();
        if containers.is_empty() {
            containers.push(Container { name: group_label.clone(), sleep: group_delay });
        }
        let ports = cx.ports.iter().map(|port| ContainerPort {
            name: Some(port.name.clone()),
            number: port.number,
            on_host: port.fixed,
            container: port.container.clone(),
        });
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
            ports: ports.collect(),
            notes: notes.collect(),
        }
    }

    pub fn selector(&self) -> PodSelector {
        PodSelector::matching(self.labels.clone())
    }

    pub fn require_gate(&mut self) {
        self.has_gate = true;
    }

    pub fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|known| known == note) {
            self.notes.push(note.into());
        }
    }

    /// Puts a port in a container, unless the job has said which one listens on it.
    pub fn place(&mut self, port: &Port, container: &str) {
        if let Some(port) = self.ports.iter_mut().find(|it| it.is(port)) {
            port.container.get_or_insert_with(|| container.into());
        }
    }

    /// Opens a port on the node, under its own number unless it has a static one there.
    pub fn publish(&mut self, port: &Port) {
        match (self.ports.iter_mut().find(|it| it.is(port)), port) {
            (Some(known), _) => _ = known.on_host.get_or_insert(known.number),
            (None, &Port::Number(number)) => {
                self.ports.push(ContainerPort {
                    name: None,
                    number,
                    on_host: Some(number),
                    container: None,
                });
            }
            (None, Port::Name(_)) => {}
        }
    }

    /// Adds a container for a Connect proxy, and a port for it unless it has one. Returns both.
    pub fn add_proxy(&mut self, port: Option<Port>) -> (String, Port) {
        let known = self.containers.iter().map(|container| container.name.as_str());
        let container = Distinct::reserving(Style::Object, known).fresh("connect-proxy");
        let sleep = self.longest_sleep();
        self.containers.push(Container { name: container.clone(), sleep });

        let port = port.unwrap_or_else(|| {
            let known = self.ports.iter().filter_map(|port| port.name.as_deref());
            let name = Distinct::reserving(Style::Port, known).fresh("mesh");
            let is_free = |number: &u16| self.ports.iter().all(|port| port.number != *number);
            let number = (FIRST_PROXY_PORT..=u16::MAX).find(is_free).unwrap_or(FIRST_PROXY_PORT);
            self.ports.push(ContainerPort {
                name: Some(name.clone()),
                number,
                on_host: None,
                container: None,
            });
            Port::Name(name)
        });
        self.place(&port, &container);
        self.note(&format!("No proxy is injected. Run one as the container {container}."));
        (container, port)
    }

    pub fn comment(&self) -> String {
        let mut lines = vec![format!("The pod template for {} needs:", self.title), String::new()];
        lines.extend(yaml::to_string(&self.fragment()).lines().map(|line| format!("  {line}")));
        if !self.notes.is_empty() {
            lines.push(String::new());
            lines.extend(self.notes.iter().cloned());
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
            let is_own = |port: &&ContainerPort| {
                port.container.as_ref().map_or(index == 0, |owner| *owner == container.name)
            };
            let ports = self.ports.iter().filter(is_own).map(|port| {
                json!({"name": port.name, "containerPort": port.number, "hostPort": port.on_host})
            });
            let ports: Vec<_> = ports.collect();
            json!({
                "name": container.name,
                "ports": (!ports.is_empty()).then_some(ports),
                "lifecycle": seconds(container.sleep).map(|it| json!({"preStop": {"sleep": {"seconds": it}}})),
            })
        });
        json!({
            "metadata": {"labels": self.labels},
            "spec": {
                "readinessGates": self.has_gate.then(|| json!([{"conditionType": GATE_CONDITION}])),
                "terminationGracePeriodSeconds": seconds(self.longest_sleep()).map(|it| it + GRACE_SECONDS),
                "containers": containers.collect::<Value>(),
            },
        })
    }
}

impl ContainerPort {
    fn is(&self, port: &Port) -> bool {
        match port {
            Port::Number(number) => self.number == *number,
            Port::Name(name) => self.name.as_ref() == Some(name),
        }
    }
}

/// Rounded up, and nothing for no time at all.
fn seconds(duration: Duration) -> Option<u64> {
    Some(duration.as_secs() + u64::from(duration.subsec_nanos() > 0)).filter(|&it| it > 0)
}
