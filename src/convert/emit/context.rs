//! Holds what surrounds a service while it is converted: its job, its group and its task, and the
//! warnings of its file.

use super::{container::Container, ports::Ports};
use crate::convert::{
    job::{FieldName, Group, Job, Task},
    source::{At, Located, Warnings},
    work::WorkLimit,
};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub job: &'a Job,
    pub group: &'a Group,
    pub containers: &'a [Container<'a>],
    pub ports: &'a Ports,
    /// The container of the task whose ports and settings apply, beside the group's.
    pub container: Option<&'a Container<'a>>,
    /// The task whose variables Nomad fills in. A group's service has none, even if it names a task.
    pub environment: Option<&'a Task>,
    pub warnings: &'a Warnings,
    pub work: &'a WorkLimit,
}

impl<'a> Context<'a> {
    pub fn task(&self) -> Option<&'a Task> {
        self.container.map(|container| container.task)
    }

    /// This context's container, or else the group's only one.
    pub fn evident_container(&self) -> Option<&'a Container<'a>> {
        match self.containers {
            [only] => Some(only),
            _ => self.container,
        }
    }

    /// Warns of something that loses nothing.
    pub fn mention(&self, at: At, message: impl Into<String>) {
        self.warnings.mention(at, message);
    }

    /// Warns of a loss.
    pub fn warn(&self, at: At, message: impl Into<String>) {
        self.warnings.add(at, message);
    }

    /// Warns of each field that a block sets and that is not among the `converted` ones. `what` is
    /// what the block has become.
    pub fn warn_of_other_fields(&self, set: &[FieldName], converted: &[&str], what: &str) {
        for Located { at, value: key } in set {
            if !converted.contains(&key.as_str()) {
                self.warn(*at, format!("{key} is left out: {what} has no equivalent"));
            }
        }
    }
}
