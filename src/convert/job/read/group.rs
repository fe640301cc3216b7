//! Reads the `job` block, and its groups and tasks. Of a group with no service, only the name is read.

use super::{
    field::{field, map},
    ports, service, settings,
};
use crate::convert::{
    block::Block,
    job::group::{Driver, Group, Hook, Job, Task},
    source::{Located, Result, USE_JSON},
};

/// Reads the job of a whole HCL file.
pub fn read_file(file: &impl Block) -> Result<Job> {
    let missing = || {
        file.at().says(r#"there is no job block; a job file has job "NAME" {"#).with_hint(USE_JSON)
    };
    let block = file.block("job")?.ok_or_else(missing)?;
    refuse_misplaced(file, "service", "a group or a task")?;
    read(&block)
}

/// Reads a `job` block.
pub fn read(block: &impl Block) -> Result<Job> {
    refuse_misplaced(block, "service", "a group or a task")?;
    let id = block.value("id")?.unwrap_or(block.label()?.to_owned());
    let (groups, groups_without_services) = groups(block)?;
    Ok(Job {
        at: block.at(),
        name: block.value("name")?.unwrap_or_else(|| id.clone()),
        id,
        meta: map(block, "meta"),
        is_batch: block.value::<String>("type")?.is_some_and(|kind| kind.ends_with("batch")),
        groups,
        groups_without_services,
        set_fields: block.set_fields(),
    })
}

/// The groups with a service, and the names of the others. As in Nomad, the tasks outside any group
/// come first.
fn groups<B: Block>(job: &B) -> Result<(Vec<Group>, Vec<Located<String>>)> {
    let (mut groups, mut others) = (Vec::new(), Vec::new());
    let mut add = |block: &B, tasks: &[B]| -> Result<()> {
        match group(job, block, tasks)? {
            Some(group) => groups.push(group),
            None => others.push(block.at().holds(block.label().unwrap_or_default().into())),
        }
        Ok(())
    };
    for task in job.blocks("task")? {
        add(&task.emptied(), &[task])?;
    }
    for block in job.blocks("group")? {
        add(&block, &block.blocks("task")?)?;
    }
    Ok((groups, others))
}

fn group<B: Block>(job: &B, block: &B, task_blocks: &[B]) -> Result<Option<Group>> {
    let mut has_service = false;
    for owner in task_blocks {
        has_service |= owns_a_service(owner)?;
    }
    has_service |= owns_a_service(block)?;
    if !has_service {
        return Ok(None);
    }
    let (tasks, hooks) = tasks(task_blocks)?;
    Ok(Some(Group {
        at: block.at(),
        name: block.label()?.into(),
        settings: settings::read(block)?,
        tasks,
        hooks,
        networks: ports::networks(block)?,
        update: settings::update(job, block)?,
        reschedule: settings::reschedule(job, block)?,
        services: service::read_all(block)?,
        set_fields: block.set_fields(),
    }))
}

/// Reads the tasks that keep running or have a service, and the `lifecycle` blocks of all tasks.
fn tasks(blocks: &[impl Block]) -> Result<(Vec<Task>, Vec<Hook>)> {
    let (mut main, mut others, mut hooks) = (Vec::new(), Vec::new(), Vec::new());
    for (position, block) in blocks.iter().enumerate() {
        let Some(lifecycle) = block.block("lifecycle")? else {
            main.push(task(block, position)?);
            continue;
        };
        let is_sidecar = lifecycle.flag("sidecar")?;
        if is_sidecar || !block.blocks("service")?.is_empty() {
            others.push(task(block, position)?);
        }
        let (task, when) = (block.label()?.into(), field(&lifecycle, "hook"));
        hooks.push(Hook { at: lifecycle.at(), task, when, is_sidecar });
    }
    main.append(&mut others);
    Ok((main, hooks))
}

fn task(block: &impl Block, position: usize) -> Result<Task> {
    let config = block.block("config")?.unwrap_or_else(|| block.emptied());
    Ok(Task {
        at: block.at(),
        name: block.label()?.into(),
        position,
        services: service::read_all(block)?,
        env: map(block, "env"),
        env_templates: env_templates(block),
        networks: block.block("resources")?.map_or(Ok(Vec::new()), |it| ports::networks(&it))?,
        driver: Driver {
            name: field(block, "driver"),
            network_mode: field(&config, "network_mode"),
            host_network: field(&config, "host_network"),
            published_ports: ports::published(&config)?,
            set_fields: config.set_fields(),
        },
        kill_timeout: field(block, "kill_timeout"),
        kill_signal: field(block, "kill_signal"),
        settings: settings::read(block)?,
        set_fields: block.set_fields(),
    })
}

/// A template that cannot be evaluated is no error, since only a warning depends on it.
fn env_templates(task: &impl Block) -> Vec<Option<String>> {
    let Ok(templates) = task.blocks("template") else { return vec![None] };
    let of_env = templates.iter().filter(|template| template.flag("env").unwrap_or(true));
    of_env.map(|template| template.value("data").ok().flatten()).collect()
}

/// Whether a group or a task has a service. A part of a service outside any service is an error.
fn owns_a_service(owner: &impl Block) -> Result<bool> {
    refuse_misplaced(owner, "check", "a service")?;
    refuse_misplaced(owner, "check_restart", "a service or a check")?;
    Ok(!owner.blocks("service")?.is_empty())
}

/// Nomad refuses a misplaced block too. Skipping the block would lose it without a warning.
fn refuse_misplaced(block: &impl Block, kind: &str, home: &str) -> Result<()> {
    match block.blocks(kind)?.first() {
        Some(stray) => Err(stray.at().says(format!("a {kind} block belongs in {home}; move it"))),
        None => Ok(()),
    }
}
