//! A group's port labels, as container ports.

use std::collections::BTreeMap;

use super::{
    hcl::Block,
    job::Task,
    names::{Distinct, Style},
    source::{At, Result, Warnings},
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
    pub fn read(group: &Block<'_>, tasks: &[Task<'_>], warnings: &Warnings) -> Result<Self> {
        let (mut ports, mut names) = (Self(Vec::new()), Distinct::new(Style::Port));
        ports.declare(group, None, &mut names)?;
        for task in tasks {
            if let Some(resources) = task.block.block("resources")? {
                ports.declare(&resources, Some(task), &mut names)?;
            }
            if let Some(config) = task.block.block("config")? {
                ports.assign(&config, task)?;
            }
        }
        ports.choose_numbers();
        ports.warn_of_clashes(warnings);
        Ok(ports)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Declared> {
        self.0.iter()
    }

    /// The ports that a task, or else the group, can name. A task's own come first.
    pub fn seen_by(&self, task: Option<&Task<'_>>) -> impl Iterator<Item = &Declared> {
        self.0.iter().rev().filter(move |port| task.is_none_or(|task| port.is_seen_by(task)))
    }

    fn declare(
        &mut self,
        owner: &Block<'_>,
        task: Option<&Task<'_>>,
        names: &mut Distinct,
    ) -> Result<()> {
        for network in owner.blocks("network")? {
            for port in network.blocks("port")? {
                let fixed = port.value("static")?.filter(|&number| number > 0);
                // `to = -1` asks for the same number as on the node.
                let to =
                    if port.value::<isize>("to")? > Some(0) { port.value("to")? } else { None };
                self.0.push(Declared {
                    label: port.label()?.into(),
                    name: names.fresh(port.label()?),
                    number: to.or(fixed).unwrap_or(FIRST_DYNAMIC_PORT),
                    is_chosen: to.or(fixed).is_none(),
                    fixed,
                    container: task.map(|task| task.container.clone()),
                    is_private: task.is_some(),
                    at: port.at,
                });
            }
        }
        Ok(())
    }

    /// Reads which ports a task's driver publishes, in `ports` or in the older `port_map`.
    fn assign(&mut self, config: &Block<'_>, task: &Task<'_>) -> Result<()> {
        let mut published: BTreeMap<_, _> =
            config.list("ports")?.into_iter().map(|label| (label.value, None)).collect();
        for pair in config.pairs("port_map")? {
            let number = pair.value::<u16>()?.value;
            published.insert(pair.key, Some(number).filter(|&number| number > 0));
        }
        for port in self.0.iter_mut().filter(|port| port.is_seen_by(task)) {
            let Some(mapped) = published.get(&port.label) else { continue };
            port.container = Some(task.container.clone());
            if let Some(number) = *mapped {
                (port.number, port.is_chosen) = (number, false);
            }
        }
        Ok(())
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
    fn is_seen_by(&self, task: &Task<'_>) -> bool {
        !self.is_private || self.container.as_ref() == Some(&task.container)
    }
}
