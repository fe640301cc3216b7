//! Reads the `job` block, and its groups and tasks. A group with no service is skipped.

use std::collections::BTreeMap;

use super::{field::map, ports, service, settings};
use crate::convert::{
    hcl::Block,
    job::group::{Group, Job, Task},
    source::Result,
};

/// Reads the job of a whole file.
pub fn from_hcl(file: &Block<'_>) -> Result<Job> {
    let missing = || file.at.says(r#"there is no job block; a job file has job "NAME" {"#);
    let block = file.block("job")?.ok_or_else(missing)?;
    refuse_misplaced(file, "service", "a group or a task")?;
    refuse_misplaced(&block, "service", "a group or a task")?;
    let id = block.value("id")?.unwrap_or(block.label()?.to_owned());
    Ok(Job {
        at: block.at,
        name: block.value("name")?.unwrap_or_else(|| id.clone()),
        id,
        meta: map(&block, "meta"),
        is_batch: block.value::<String>("type")?.is_some_and(|kind| kind.ends_with("batch")),
        groups: groups(&block)?,
    })
}

fn groups(job: &Block<'_>) -> Result<Vec<Group>> {
    let mut groups = Vec::new();
    for block in job.blocks("group")? {
        groups.extend(group(job, &block, &block.blocks("task")?)?);
    }
    for task in job.blocks("task")? {
        groups.extend(group(job, &task.emptied(), &[task])?);
    }
    Ok(groups)
}

fn group(job: &Block<'_>, block: &Block<'_>, task_blocks: &[Block<'_>]) -> Result<Option<Group>> {
    let mut has_service = false;
    for owner in task_blocks {
        has_service |= owns_a_service(owner)?;
    }
    has_service |= owns_a_service(block)?;
    if !has_service {
        return Ok(None);
    }
    let settings = settings::read(block)?;
    let mut tasks = tasks(task_blocks)?;
    let name = block.label()?.into();
    let ports = ports::of_networks(block)?;
    for task in &mut tasks {
        let block = &task_blocks[task.position];
        task.ports = ports::of_resources(block)?;
        task.published_ports = ports::published(block)?;
    }
    let update = settings::update(job, block)?;
    let (reschedule, services) = (settings::reschedule(job, block)?, service::read_all(block)?);
    Ok(Some(Group { name, services, tasks, ports, update, reschedule, settings }))
}

/// Reads the tasks that keep running or have a service, without their ports.
fn tasks(blocks: &[Block<'_>]) -> Result<Vec<Task>> {
    let (mut main, mut others) = (Vec::new(), Vec::new());
    for (position, block) in blocks.iter().enumerate() {
        let services = service::read_all(block)?;
        let list = match block.block("lifecycle")? {
            None => &mut main,
            Some(lifecycle) if lifecycle.flag("sidecar")? || !services.is_empty() => &mut others,
            Some(_) => continue,
        };
        list.push(Task {
            name: block.label()?.into(),
            position,
            services,
            env: map(block, "env"),
            ports: Vec::new(),
            published_ports: BTreeMap::new(),
            settings: settings::read(block)?,
        });
    }
    main.append(&mut others);
    Ok(main)
}

/// Whether a group or a task has a service. A part of a service outside any service is an error.
fn owns_a_service(owner: &Block<'_>) -> Result<bool> {
    refuse_misplaced(owner, "check", "a service")?;
    refuse_misplaced(owner, "check_restart", "a service or a check")?;
    Ok(!owner.blocks("service")?.is_empty())
}

/// Nomad refuses a misplaced block too. Skipping the block would lose it without a warning.
fn refuse_misplaced(block: &Block<'_>, kind: &str, home: &str) -> Result<()> {
    match block.blocks(kind)?.first() {
        Some(stray) => Err(stray.at.says(format!("a {kind} block belongs in {home}; move it"))),
        None => Ok(()),
    }
}
