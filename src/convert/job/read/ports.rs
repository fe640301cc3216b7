//! Reads the networks of a group or a task, and the ports that a task's driver publishes.

use std::collections::BTreeMap;

use super::field::field;
use crate::convert::{
    block::Block,
    job::group::{Network, Port},
    source::Result,
};

/// Reads the `network` blocks of a group, or of a task's `resources`.
pub fn networks(owner: &impl Block) -> Result<Vec<Network>> {
    owner.blocks("network")?.iter().map(network).collect()
}

fn network(block: &impl Block) -> Result<Network> {
    let mut ports = block.blocks("port")?.iter().map(port).collect::<Result<Vec<_>>>()?;
    ports.sort_by_key(|port| port.fixed.is_none());
    Ok(Network { mode: field(block, "mode"), ports, set_fields: block.set_fields() })
}

fn port(block: &impl Block) -> Result<Port> {
    Ok(Port {
        at: block.at(),
        label: block.label()?.into(),
        fixed: block.value("static")?.filter(|&number| number > 0),
        // `to = -1` asks for the same number as on the node.
        to: if block.value::<isize>("to")? > Some(0) { block.value("to")? } else { None },
        host_network: field(block, "host_network"),
        set_fields: block.set_fields(),
    })
}

/// Reads `ports` and `port_map` in a task's `config`.
pub fn published(config: &impl Block) -> Result<BTreeMap<String, Option<u16>>> {
    let mut published: BTreeMap<_, _> =
        config.list("ports")?.into_iter().map(|label| (label.value, None)).collect();
    for pair in config.pairs("port_map")? {
        let number = pair.typed::<u16>()?.value;
        published.insert(pair.key, Some(number).filter(|&number| number > 0));
    }
    Ok(published)
}
