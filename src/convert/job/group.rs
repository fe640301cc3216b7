//! Describes the outline of a job: its groups, their tasks, and the ports that they declare.

use std::collections::BTreeMap;

use super::{
    field::Map,
    service::Service,
    settings::{Reschedule, Settings, Update},
};
use crate::convert::source::At;

pub struct Job {
    pub at: At,
    pub id: String,
    pub name: String,
    pub meta: Map<String>,
    /// Whether the job's type is `batch` or `sysbatch`.
    pub is_batch: bool,
    /// The groups that have a service. A task outside any group is a group of its own.
    pub groups: Vec<Group>,
}

pub struct Group {
    pub name: String,
    pub services: Vec<Service>,
    /// The tasks that keep running or have a service. Those with no `lifecycle` block come first.
    pub tasks: Vec<Task>,
    pub ports: Vec<Port>,
    /// The group's `update` block, merged over the job's.
    pub update: Update,
    /// Likewise.
    pub reschedule: Reschedule,
    pub settings: Settings,
}

pub struct Task {
    pub name: String,
    /// Counts the group's tasks in the order of the file.
    pub position: usize,
    pub services: Vec<Service>,
    pub env: Map<String>,
    /// The ports under the task's `resources`, whose labels the other tasks do not know.
    pub ports: Vec<Port>,
    /// The labels of the ports that the task's driver publishes, in `ports` or in the older
    /// `port_map`. Only `port_map` gives the number that the task listens on.
    pub published_ports: BTreeMap<String, Option<u16>>,
    pub settings: Settings,
}

/// A `port` block of a `network` block.
pub struct Port {
    pub at: At,
    pub label: String,
    /// The number on the node, if the port is `static`.
    pub fixed: Option<u16>,
    /// The number that the task listens on, if the port is mapped to one.
    pub to: Option<u16>,
}
