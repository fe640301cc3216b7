//! Turns a group's port labels into container ports. Each port gets a name and a number, and a
//! container if the job says which task listens on it.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    container::Container,
    names::{Distinct, Style, words},
    network,
};
use crate::convert::{
    job::{Field, Group, Network, Service, Task},
    source::{At, Located, Warnings},
};

/// Where Nomad's own range of dynamic ports starts, so applications already live with such numbers.
const FIRST_DYNAMIC_PORT: u16 = 20_000;

pub struct Ports {
    declared: Vec<Declared>,
    /// Whether the pod needs `hostNetwork`, where a container port is also the port on the node.
    pub is_host_network: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Tcp,
    Udp,
}

/// One `port` block.
pub struct Declared {
    pub label: String,
    /// Its name as a container port. Labels for the same port share a name.
    pub name: String,
    pub number: u16,
    /// Nomad opens a port for both protocols, so only a label such as `syslog-udp` tells.
    pub protocol: Protocol,
    /// Whether Nomad chose the number anew for each allocation, and told the task.
    pub is_chosen: bool,
    /// Its port on the node, if that is `static`.
    pub fixed: Option<u16>,
    /// The container that listens on it, as far as the job says.
    pub container: Option<String>,
    /// Whether only that container's task knows the label, as it is under `resources`.
    is_private: bool,
    at: At,
}

impl Ports {
    pub fn new(group: &Group, containers: &[Container<'_>], warnings: &Warnings) -> Self {
        let is_host_network = group.tasks.iter().any(network::asks_for_host);
        let mut ports = Self { declared: Vec::new(), is_host_network };
        let mut names = Distinct::new(Style::Port);
        ports.declare(&group.networks, None, &mut names);
        for container in containers {
            ports.declare(&container.task.networks, Some(container), &mut names);
            ports.assign(container);
        }
        ports.unmap(group, containers, warnings);
        ports.choose_numbers();
        if is_host_network {
            ports.open_on_host(warnings);
        }
        ports.warn_of_clashes(warnings);
        ports.merge_twins(warnings);
        ports
    }

    pub fn iter(&self) -> impl Iterator<Item = &Declared> {
        self.declared.iter()
    }

    /// One label for each container port.
    pub fn distinct(&self) -> impl Iterator<Item = &Declared> {
        let mut names = BTreeSet::new();
        self.iter().filter(move |port| names.insert(port.name.as_str()))
    }

    /// The ports that a task, or else the group, can name. A task's own come first.
    pub fn seen_by(&self, container: Option<&Container<'_>>) -> impl Iterator<Item = &Declared> {
        self.declared
            .iter()
            .rev()
            .filter(move |port| container.is_none_or(|it| port.is_seen_by(it)))
    }

    fn declare(
        &mut self,
        networks: &[Network],
        owner: Option<&Container<'_>>,
        names: &mut Distinct,
    ) {
        let ports = networks.iter().flat_map(|network| &network.ports);
        self.declared.extend(ports.map(|port| Declared {
            label: port.label.clone(),
            name: names.fresh(&port.label),
            number: port.to.or(port.fixed).unwrap_or(FIRST_DYNAMIC_PORT),
            protocol: Protocol::of_label(&port.label),
            is_chosen: port.to.or(port.fixed).is_none(),
            fixed: port.fixed,
            container: owner.map(|container| container.name.clone()),
            is_private: owner.is_some(),
            at: port.at,
        }));
    }

    /// Gives a container the ports that its task's driver publishes.
    fn assign(&mut self, container: &Container<'_>) {
        for port in self.declared.iter_mut().filter(|port| port.is_seen_by(container)) {
            let Some(mapped) = container.task.driver.published_ports.get(&port.label) else {
                continue;
            };
            port.container = Some(container.name.clone());
            if let Some(number) = *mapped {
                (port.number, port.is_chosen) = (number, false);
            }
        }
    }

    /// Nomad maps no port for a task in the node's network, so the task listens on the node's number.
    fn unmap(&mut self, group: &Group, containers: &[Container<'_>], warnings: &Warnings) {
        for port in &mut self.declared {
            let owners = port.likely_owners(group, containers);
            let on_host = owners.iter().filter(|task| network::is_on_host(group, task)).count();
            let is_in_doubt = 0 < on_host && on_host < owners.len();
            if is_in_doubt && !port.is_chosen && port.fixed != Some(port.number) {
                warnings.add(port.at, format!(
                    "port {:?} may have the wrong number: to applies only outside the node's \
                     network, and the job does not say which task listens; list it in that task's ports",
                    port.label
                ));
            }
            let is_on_host = if is_in_doubt { self.is_host_network } else { on_host > 0 };
            if is_on_host {
                port.number = port.fixed.unwrap_or(FIRST_DYNAMIC_PORT);
                port.is_chosen = port.fixed.is_none();
            }
        }
    }

    /// With `hostNetwork`, every port is open on the node under its own number.
    fn open_on_host(&mut self, warnings: &Warnings) {
        for Declared { label, number, fixed, at, .. } in &mut self.declared {
            match fixed {
                None => warnings.add(*at, format!(
                    "port {label:?} is dynamic, but with hostNetwork it takes {number} on the node, \
                     which no other pod there may use"
                )),
                Some(fixed) if fixed != number => {
                    warnings.add(*at, format!(
                        "port {label:?} moves from {fixed} to {number} on the node, as a pod with \
                         hostNetwork maps no port"
                    ));
                    *fixed = *number;
                }
                Some(_) => {}
            }
        }
    }

    /// Kubernetes takes a number and a protocol once in a container, and once on the node. Labels
    /// for the same port share the entry of the first, which is static if any of them is.
    fn merge_twins(&mut self, warnings: &Warnings) {
        let mut kept = Vec::<Declared>::new();
        for mut port in self.declared.drain(..) {
            let mut others = kept.iter().filter(|other| other.protocol == port.protocol);
            let twin = others.clone().find(|other| {
                let owners = other.container.as_ref().zip(port.container.as_ref());
                other.number == port.number
                    && (self.is_host_network || owners.is_none_or(|(a, b)| a == b))
            });
            let fixed = match twin {
                Some(twin) => {
                    port.name.clone_from(&twin.name);
                    twin.fixed
                }
                None => port.fixed.filter(|_| others.all(|other| other.fixed != port.fixed)),
            };
            if let Some(lost) = port.fixed.filter(|_| fixed != port.fixed) {
                warnings.add(port.at, format!(
                    "static = {lost} is left out: a pod lists each container port and each hostPort \
                     once; give port {:?} numbers of its own",
                    port.label
                ));
                port.fixed = fixed;
            }
            kept.push(port);
        }
        self.declared = kept;
    }

    fn choose_numbers(&mut self) {
        let given: Vec<_> = self.iter().filter(|it| !it.is_chosen).map(|it| it.number).collect();
        let free = (FIRST_DYNAMIC_PORT..=u16::MAX).filter(|number| !given.contains(number));
        for (port, number) in self.declared.iter_mut().filter(|port| port.is_chosen).zip(free) {
            port.number = number;
        }
    }

    fn warn_of_clashes(&self, warnings: &Warnings) {
        let mut listeners = BTreeMap::new();
        for Declared { container, number, protocol, at, .. } in self.iter() {
            let Some(container) = container else { continue };
            let first = *listeners.entry((number, protocol)).or_insert(container);
            if first != container {
                warnings.add(*at, format!(
                    "{first} and {container} both listen on port {number}, but a pod's containers \
                     share their ports; move one"
                ));
            }
        }
    }
}

impl Protocol {
    fn of_label(label: &str) -> Self {
        let words = words(label);
        let has = |word| words.split('-').any(|it| it == word);
        if has("udp") && !has("tcp") { Self::Udp } else { Self::Tcp }
    }
}

impl Declared {
    /// The task that publishes this port, or else those whose services use it, or else all tasks.
    fn likely_owners<'a>(&self, group: &Group, containers: &[Container<'a>]) -> Vec<&'a Task> {
        if let Some(owner) = containers.iter().find(|it| self.container.as_ref() == Some(&it.name))
        {
            return vec![owner.task];
        }
        let uses_it = |task: &&Task| {
            let names_task =
                |it: &&Service| it.task.known().is_some_and(|it| it.value == task.name);
            group.services.iter().filter(names_task).chain(&task.services).any(|it| self.serves(it))
        };
        let tasks = containers.iter().map(|container| container.task);
        let users: Vec<_> = tasks.clone().filter(uses_it).collect();
        if users.is_empty() { tasks.collect() } else { users }
    }

    /// Whether a service or one of its checks names this port.
    fn serves(&self, service: &Service) -> bool {
        let is_this = |name: Located<String>| {
            name.value == self.label || self.fixed.is_some_and(|it| name.value.parse() == Ok(it))
        };
        let of_checks = service.checks.get().into_iter().flatten().map(|check| &check.port);
        of_checks.chain([&service.port]).filter_map(Field::known).any(is_this)
    }

    fn is_seen_by(&self, container: &Container<'_>) -> bool {
        !self.is_private || self.container.as_ref() == Some(&container.name)
    }
}
