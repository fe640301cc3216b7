//! The parts of a job around its services: groups, tasks, and the settings that they hand down.

use std::time::Duration;

use super::{
    hcl::{Block, Pair},
    names::{Distinct, Style},
    ports::Ports,
    restart::Restart,
    source::{At, Located, Result, Warnings},
};
use crate::api::GoDuration;

/// Nomad's default for `min_healthy_time`.
const MIN_HEALTHY_TIME: GoDuration = GoDuration::seconds(10);

/// A map that is read only if a service refers to it, so that only then can it be in the way.
type Lookup = Result<Vec<Pair>>;

pub struct Job<'a> {
    pub at: At,
    pub id: String,
    pub name: String,
    pub meta: Lookup,
    is_batch: bool,
    block: Block<'a>,
}

pub struct Group<'a> {
    pub name: String,
    pub services: Vec<Block<'a>>,
    /// Those that keep running, or have a service. The main ones come first.
    pub tasks: Vec<Task<'a>>,
    pub ports: Ports,
    /// How long checks must hold before a rollout goes on, if it waits for them at all.
    pub min_healthy_time: Option<GoDuration>,
    pub settings: Settings,
}

pub struct Task<'a> {
    pub name: String,
    pub container: String,
    pub services: Vec<Block<'a>>,
    pub env: Lookup,
    pub settings: Settings,
    pub block: Block<'a>,
}

/// What both a group and a task can set.
pub struct Settings {
    pub meta: Lookup,
    pub restart: Restart,
    pub shutdown_delay: Option<Duration>,
    pub cluster: Option<Located<String>>,
}

impl<'a> Job<'a> {
    pub fn read(file: &Block<'a>) -> Result<Self> {
        let missing = || file.at.says(r#"there is no job block; a job file has job "NAME" {"#);
        let block = file.block("job")?.ok_or_else(missing)?;
        refuse_misplaced(file, "service", "a group or a task")?;
        refuse_misplaced(&block, "service", "a group or a task")?;
        let id = block.value("id")?.unwrap_or(block.label()?.to_owned());
        Ok(Self {
            at: block.at,
            name: block.value("name")?.unwrap_or_else(|| id.clone()),
            id,
            meta: block.pairs("meta"),
            is_batch: block.value::<String>("type")?.is_some_and(|kind| kind.ends_with("batch")),
            block,
        })
    }

    /// Counts text that is copied into a service towards the bound on the file's work.
    pub fn spend(&self, at: At, bytes: usize) -> Result<()> {
        self.block.spend(at, bytes)
    }

    /// The groups that have a service. A task outside any group is a group of its own.
    pub fn groups(&self, warnings: &Warnings) -> Result<Vec<Group<'a>>> {
        let mut groups = Vec::new();
        for block in self.block.blocks("group")? {
            groups.extend(self.group(&block, block.blocks("task")?, warnings)?);
        }
        for task in self.block.blocks("task")? {
            groups.extend(self.group(&task.emptied(), vec![task], warnings)?);
        }
        Ok(groups)
    }

    fn group(
        &self,
        block: &Block<'a>,
        tasks: Vec<Block<'a>>,
        warnings: &Warnings,
    ) -> Result<Option<Group<'a>>> {
        let mut has_service = false;
        for owner in tasks.iter().chain([block]) {
            refuse_misplaced(owner, "check", "a service")?;
            refuse_misplaced(owner, "check_restart", "a service or a check")?;
            has_service |= !owner.blocks("service")?.is_empty();
        }
        if !has_service {
            return Ok(None);
        }
        let settings = Settings::read(block, Restart::default_for(self.is_batch), warnings)?;
        let tasks = read_tasks(tasks, settings.restart, warnings)?;
        Ok(Some(Group {
            name: block.label()?.into(),
            services: block.blocks("service")?,
            ports: Ports::read(block, &tasks, warnings)?,
            min_healthy_time: self.min_healthy_time(block, warnings)?,
            tasks,
            settings,
        }))
    }

    /// A group's `update` block overrides the job's, field by field.
    fn min_healthy_time(
        &self,
        group: &Block<'a>,
        warnings: &Warnings,
    ) -> Result<Option<GoDuration>> {
        let (mut time, mut judge) = (MIN_HEALTHY_TIME, None::<Located<String>>);
        for update in [self.block.block("update")?, group.block("update")?].iter().flatten() {
            time = update.value("min_healthy_time")?.unwrap_or(time);
            judge = update.get("health_check")?.or(judge);
        }
        if let Some(manual) = judge.as_ref().filter(|judge| judge.value == "manual") {
            let message =
                "a rollout will not wait for a manual verdict; add a readiness gate of your own";
            warnings.add(manual.at, message);
        }
        Ok((!self.is_batch && judge.is_none_or(|judge| judge.value == "checks")).then_some(time))
    }
}

fn read_tasks<'a>(
    blocks: Vec<Block<'a>>,
    restart: Restart,
    warnings: &Warnings,
) -> Result<Vec<Task<'a>>> {
    let mut containers = Distinct::new(Style::Object);
    let (mut main, mut others) = (Vec::new(), Vec::new());
    for block in blocks {
        let services = block.blocks("service")?;
        let list = match block.block("lifecycle")? {
            None => &mut main,
            Some(lifecycle) if lifecycle.flag("sidecar")? || !services.is_empty() => &mut others,
            Some(_) => continue,
        };
        list.push(Task {
            name: block.label()?.into(),
            container: containers.fresh(block.label()?),
            services,
            env: block.pairs("env"),
            settings: Settings::read(&block, restart, warnings)?,
            block,
        });
    }
    main.append(&mut others);
    Ok(main)
}

impl Settings {
    fn read(block: &Block<'_>, restart: Restart, warnings: &Warnings) -> Result<Self> {
        let mut cluster = None;
        if let Some(consul) = block.block("consul")? {
            cluster = consul.get("cluster")?;
            for key in ["namespace", "partition"] {
                if let Some(name) = consul.get::<String>(key)?.filter(|it| it.value != "default") {
                    warnings.add(
                        name.at,
                        format!("{key} is left out: a registration names no Consul {key}"),
                    );
                }
            }
        }
        let delay = block.value::<GoDuration>("shutdown_delay")?.map(|delay| delay.0);
        Ok(Self {
            meta: block.pairs("meta"),
            restart: restart.overridden_by(block)?,
            shutdown_delay: delay.filter(|delay| !delay.is_zero()),
            cluster,
        })
    }
}

/// Nomad refuses these too. Passing over one would lose it without a word.
fn refuse_misplaced(block: &Block<'_>, kind: &str, home: &str) -> Result<()> {
    match block.blocks(kind)?.first() {
        Some(stray) => Err(stray.at.says(format!("a {kind} block belongs in {home}; move it"))),
        None => Ok(()),
    }
}
