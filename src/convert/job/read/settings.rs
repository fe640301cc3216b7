//! Reads the settings of a group or a task, such as its `consul`, `restart` and `update` blocks.

use super::field::map;
use crate::{
    api::GoDuration,
    convert::{
        block::Block,
        job::settings::{Consul, Reschedule, Restart, Settings, Update},
        source::Result,
    },
};

pub fn read(owner: &impl Block) -> Result<Settings> {
    let consul = consul(owner)?;
    let delay = owner.value::<GoDuration>("shutdown_delay")?.map(|delay| delay.0);
    Ok(Settings {
        meta: map(owner, "meta"),
        restart: restart(owner)?,
        shutdown_delay: delay.filter(|delay| !delay.is_zero()),
        consul,
    })
}

/// Reads the `update` blocks that apply to a group, and merges them.
pub fn update<B: Block>(job: &B, group: &B) -> Result<Update> {
    let mut merged = Update::default();
    for block in job.block("update")?.into_iter().chain(group.block("update")?) {
        let update = Update {
            min_healthy_time: block.value("min_healthy_time")?,
            health_check: block.get("health_check")?,
            set_fields: block.set_fields(),
        };
        merged = update.over(merged);
    }
    Ok(merged)
}

/// Reads the `reschedule` blocks that apply to a group, and merges them.
pub fn reschedule<B: Block>(job: &B, group: &B) -> Result<Reschedule> {
    let mut merged = Reschedule::default();
    for block in job.block("reschedule")?.into_iter().chain(group.block("reschedule")?) {
        let reschedule = Reschedule {
            attempts: block.get("attempts")?,
            unlimited: block.value("unlimited")?,
            delay: block.get("delay")?,
            delay_function: block.get("delay_function")?,
            max_delay: block.value("max_delay")?,
        };
        merged = reschedule.over(merged);
    }
    Ok(merged)
}

fn consul(owner: &impl Block) -> Result<Consul> {
    let Some(block) = owner.block("consul")? else { return Ok(Consul::default()) };
    Ok(Consul {
        cluster: block.get("cluster")?,
        namespace: block.get("namespace")?,
        partition: block.get("partition")?,
    })
}

fn restart(owner: &impl Block) -> Result<Restart> {
    let Some(block) = owner.block("restart")? else { return Ok(Restart::default()) };
    Ok(Restart {
        delay: block.get("delay")?,
        mode: block.get("mode")?,
        attempts: block.get("attempts")?,
        interval: block.get("interval")?,
    })
}
