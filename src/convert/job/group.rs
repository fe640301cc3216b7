//! Describes the outline of a job: its groups, their tasks, and the ports that they declare.

use std::collections::BTreeMap;

use super::{
    field::{Field, FieldName, Map},
    service::Service,
    settings::{Reschedule, Settings, Update},
};
use crate::{
    api::GoDuration,
    convert::source::{At, Located},
};

pub struct Job {
    pub at: At,
    pub id: String,
    pub name: String,
    pub meta: Map<String>,
    /// Whether the job's type is `batch` or `sysbatch`.
    pub is_batch: bool,
    /// The groups that have a service. A task outside any group is a group of its own.
    pub groups: Vec<Group>,
    /// The names of the other groups.
    pub groups_without_services: Vec<Located<String>>,
    pub set_fields: Vec<FieldName>,
}

pub struct Group {
    pub at: At,
    pub name: String,
    pub services: Vec<Service>,
    /// The tasks that keep running or have a service. Those with no `lifecycle` block come first.
    pub tasks: Vec<Task>,
    pub hooks: Vec<Hook>,
    pub networks: Vec<Network>,
    /// The group's `update` block, merged over the job's.
    pub update: Update,
    /// Likewise.
    pub reschedule: Reschedule,
    pub settings: Settings,
    pub set_fields: Vec<FieldName>,
}

pub struct Task {
    pub at: At,
    pub name: String,
    /// Counts the group's tasks in the order of the file.
    pub position: usize,
    pub services: Vec<Service>,
    pub env: Map<String>,
    /// The text of each `template` with `env = true`, or `None` if the job does not give it.
    pub env_templates: Vec<Option<String>>,
    /// The networks under the task's `resources`, whose port labels the other tasks do not know.
    pub networks: Vec<Network>,
    pub driver: Driver,
    pub kill_timeout: Field<GoDuration>,
    pub kill_signal: Field<String>,
    pub settings: Settings,
    pub set_fields: Vec<FieldName>,
}

/// A task's `driver` and `config`.
pub struct Driver {
    pub name: Field<String>,
    pub network_mode: Field<String>,
    /// How the containerd driver asks for the node's network.
    pub host_network: Field<bool>,
    /// The labels of the ports that the task's driver publishes, in `ports` or in the older
    /// `port_map`. Only `port_map` gives the number that the task listens on.
    pub published_ports: BTreeMap<String, Option<u16>>,
    pub set_fields: Vec<FieldName>,
}

/// The `lifecycle` block of a task, whether or not that task keeps running.
pub struct Hook {
    pub at: At,
    pub task: String,
    /// The field `hook`.
    pub when: Field<String>,
    pub is_sidecar: bool,
}

/// A `network` block.
pub struct Network {
    pub mode: Field<String>,
    /// The static ports come first, because Nomad's JSON does not keep the order of the file.
    pub ports: Vec<Port>,
    pub set_fields: Vec<FieldName>,
}

/// A `port` block of a `network` block.
pub struct Port {
    pub at: At,
    pub label: String,
    /// The number on the node, if the port is `static`.
    pub fixed: Option<u16>,
    /// The number that the task listens on, if the port is mapped to one.
    pub to: Option<u16>,
    pub host_network: Field<String>,
    pub set_fields: Vec<FieldName>,
}
