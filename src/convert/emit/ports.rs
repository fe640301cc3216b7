//! Turns a group's port labels into container ports. Each port gets a name and a number, and a
//! container if the job says which task listens on it.

use std::collections::BTreeMap;

use super::{
    container::Container,
    names::{Distinct, Style},
};
use crate::convert::{
    job::{Group, Port},
    source::{At, Warnings},
};

/// Where Nomad's own range of dynamic ports starts, so applications already live with such numbers.
const FIRST_DYNAMIC_PORT: u16 = 20_000;

pub struct Ports(Vec<Declared>);

/// One `port` block.
pub struct Declared {
    pub label: String,
    /// Its name as a container port.
    pub name: String,
    pub number: u16,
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
        let (mut ports, mut names) = (Self(Vec::new()), Distinct::new(Style::Port));
        ports.declare(&group.ports, None, &mut names);
        for container in containers {
            ports.declare(&container.task.ports, Some(container), &mut names);
            ports.assign(container);
        }
        ports.choose_numbers();
        ports.warn_of_clashes(warnings);
        ports
    }

    pub fn iter(&self) -> impl Iterator<Item = &Declared> {
        self.0.iter()
    }

    /// The ports that a task, or else the group, can name. A task's own come first.
    pub fn seen_by(&self, container: Option<&Container<'_>>) -> impl Iterator<Item = &Declared> {
        self.0.iter().rev().filter(move |port| container.is_none_or(|it| port.is_seen_by(it)))
    }

    fn declare(&mut self, ports: &[Port], owner: Option<&Container<'_>>, names: &mut Distinct) {
        self.0.extend(ports.iter().map(|port| Declared {
            label: port.label.clone(),
            name: names.fresh(&port.label),
            number: port.to.or(port.fixed).unwrap_or(FIRST_DYNAMIC_PORT),
            is_chosen: port.to.or(port.fixed).is_none(),
            fixed: port.fixed,
            container: owner.map(|container| container.name.clone()),
            is_private: owner.is_some(),
            at: port.at,
        }));
    }

    /// Gives a container the ports that its task's driver publishes.
    fn assign(&mut self, container: &Container<'_>) {
        for port in self.0.iter_mut().filter(|port| port.is_seen_by(container)) {
            let Some(mapped) = container.task.published_ports.get(&port.label) else { continue };
            port.container = Some(container.name.clone());
            if let Some(number) = *mapped {
                (port.number, port.is_chosen) = (number, false);
            }
        }
    }

    fn choose_numbers(&mut self) {
        let given: Vec<_> = self.iter().filter(|it| !it.is_chosen).map(|it| it.number).collect();
        let free = (FIRST_DYNAMIC_PORT..=u16::MAX).filter(|number| !given.contains(number));
        for (port, number) in self.0.iter_mut().filter(|port| port.is_chosen).zip(free) {
            port.number = number;
        }
    }

    fn warn_of_clashes(&self, warnings: &Warnings) {
        let mut listeners = BTreeMap::new();
        for Declared { container, number, at, .. } in self.iter() {
            let Some(container) = container else { continue };
            let first = *listeners.entry(number).or_insert(container);
            if first != container {
                warnings.add(*at, format!(
                    "{first} and {container} both listen on port {number}, but a pod's containers \
                     share their ports; move one"
                ));
            }
        }
    }
}

impl Declared {
    fn is_seen_by(&self, container: &Container<'_>) -> bool {
        !self.is_private || self.container.as_ref() == Some(&container.name)
    }
}
