//! Reads the ports that a group or a task declares, and those that a task's driver publishes.

use std::collections::BTreeMap;

use crate::convert::{hcl::Block, job::group::Port, source::Result};

/// Reads the `network` blocks of a group, or of a task's `resources`.
pub fn of_networks(owner: &Block<'_>) -> Result<Vec<Port>> {
    let mut ports = Vec::new();
    for network in owner.blocks("network")? {
        for port in network.blocks("port")? {
            let fixed = port.value("static")?.filter(|&number| number > 0);
            // `to = -1` asks for the same number as on the node.
            let to = if port.value::<isize>("to")? > Some(0) { port.value("to")? } else { None };
            ports.push(Port { at: port.at, label: port.label()?.into(), fixed, to });
        }
    }
    Ok(ports)
}

pub fn of_resources(task: &Block<'_>) -> Result<Vec<Port>> {
    task.block("resources")?.map_or(Ok(Vec::new()), |resources| of_networks(&resources))
}

/// Reads `ports` and `port_map` in a task's `config`.
pub fn published(task: &Block<'_>) -> Result<BTreeMap<String, Option<u16>>> {
    let Some(config) = task.block("config")? else { return Ok(BTreeMap::new()) };
    let mut published: BTreeMap<_, _> =
        config.list("ports")?.into_iter().map(|label| (label.value, None)).collect();
    for pair in config.pairs("port_map")? {
        let number = pair.value::<u16>()?.value;
        published.insert(pair.key, Some(number).filter(|&number| number > 0));
    }
    Ok(published)
}
