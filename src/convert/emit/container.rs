//! Gives each task of a group a container, with a name that Kubernetes accepts.

use super::names::{Distinct, Style};
use crate::convert::job::{Group, Task};

pub struct Container<'a> {
    pub name: String,
    pub task: &'a Task,
}

/// The containers are in the order of the group's tasks. If two tasks would get the same name, the
/// one that comes first in the file keeps it.
pub fn of_group(group: &Group) -> Vec<Container<'_>> {
    let mut containers: Vec<_> =
        group.tasks.iter().map(|task| Container { name: String::new(), task }).collect();
    let mut in_file_order: Vec<_> = containers.iter_mut().collect();
    in_file_order.sort_by_key(|container| container.task.position);
    let mut names = Distinct::new(Style::Object);
    for container in in_file_order {
        container.name = names.fresh(&container.task.name);
    }
    containers
}
