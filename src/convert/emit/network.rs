//! Decides which tasks of a group use the node's own network, where Nomad maps no port.

use crate::convert::{
    job::{Group, Task},
    source::{Located, Warnings},
};

/// The drivers that run a plain process, which has the node's network unless its group has another.
const PROCESS_DRIVERS: [&str; 4] = ["exec", "exec2", "raw_exec", "java"];

/// Whether a task asks for the node's network. Its pod then gets `hostNetwork`.
pub fn asks_for_host(task: &Task) -> bool {
    task.driver.network_mode.known().is_some_and(|mode| mode.value == "host")
        || task.driver.host_network.known().is_some_and(|flag| flag.value)
}

pub fn is_on_host(group: &Group, task: &Task) -> bool {
    asks_for_host(task) || process_on_host(group, task).is_some()
}

/// A process has the node's network without asking, and most need no more of it than their ports.
pub fn mention_processes(group: &Group, warnings: &Warnings) {
    for driver in group.tasks.iter().filter_map(|task| process_on_host(group, task)) {
        warnings.mention(driver.at, format!(
            "the driver {} shares the node's network, but a pod has its own; add hostNetwork: true \
             if the task needs more than its ports",
            driver.value
        ));
    }
}

/// The task's driver, if it runs a plain process in the node's network.
fn process_on_host(group: &Group, task: &Task) -> Option<Located<String>> {
    let mut modes = group.networks.iter().filter_map(|network| network.mode.known());
    let has_own_network = modes.any(|mode| mode.value != "host");
    task.driver
        .name
        .known()
        .filter(|name| !has_own_network && PROCESS_DRIVERS.contains(&name.value.as_str()))
}
