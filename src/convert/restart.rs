//! `check_restart`, which says when to restart, and `restart`, which says how often.

use super::{
    check::Check,
    hcl::Block,
    site::Site,
    source::{At, Located, Result},
};
use crate::api::{Budget, CheckRestartSpec, GoDuration};

/// A `restart` block, merged over those further out.
#[derive(Clone, Copy)]
pub struct Restart {
    attempts: Located<isize>,
    interval: Located<GoDuration>,
    delay: Option<At>,
    /// Where the job says `mode = "fail"`.
    gives_up: Option<At>,
}

/// A `check_restart` block.
#[derive(Clone, Copy, Default)]
pub struct Trigger {
    at: Option<At>,
    limit: Option<u16>,
    grace: Option<GoDuration>,
    ignore_warnings: bool,
}

/// A policy that lacks only the name of its registration.
pub struct Policy {
    settings: CheckRestartSpec,
    /// Empty for all of them.
    pub checks: Vec<String>,
}

impl Policy {
    pub fn watching(self, registration: &str) -> CheckRestartSpec {
        let mut spec = self.settings;
        (spec.service_registration, spec.checks) = (registration.into(), self.checks);
        spec
    }
}

impl Restart {
    pub fn default_for(is_batch: bool) -> Self {
        let (attempts, minutes) = if is_batch { (3, 24 * 60) } else { (2, 30) };
        let (attempts, interval) =
            (At(0).holds(attempts), At(0).holds(GoDuration::seconds(minutes * 60)));
        Self { attempts, interval, delay: None, gives_up: None }
    }

    pub fn overridden_by(self, owner: &Block<'_>) -> Result<Self> {
        let Some(block) = owner.block("restart")? else { return Ok(self) };
        let delay = block.get::<GoDuration>("delay")?;
        let mode = block.get::<String>("mode")?;
        Ok(Self {
            attempts: block.get("attempts")?.unwrap_or(self.attempts),
            interval: block.get("interval")?.unwrap_or(self.interval),
            delay: delay.map_or(self.delay, |it| (!it.value.0.is_zero()).then_some(it.at)),
            gives_up: mode.map_or(self.gives_up, |it| (it.value == "fail").then_some(it.at)),
        })
    }
}

impl Trigger {
    /// As in Nomad, a check cannot undo its service's limit or `ignore_warnings`.
    fn over(self, service: Self) -> Self {
        Self {
            at: self.at.or(service.at),
            limit: self.limit.or(service.limit),
            grace: self.grace.or(service.grace),
            ignore_warnings: self.ignore_warnings || service.ignore_warnings,
        }
    }
}

impl Site<'_> {
    pub fn trigger(&self, owner: &Block<'_>) -> Result<Trigger> {
        let Some(block) = owner.block("check_restart")? else { return Ok(Trigger::default()) };
        let trigger = Trigger {
            at: Some(block.at),
            limit: self.count(&block, "limit")?.map(|limit| limit.value).filter(|&limit| limit > 0),
            grace: block.value("grace")?,
            ignore_warnings: block.flag("ignore_warnings")?,
        };
        self.finish(&block, "a CheckRestart");
        Ok(trigger)
    }

    /// One policy for each set of checks that have the same settings.
    pub fn policies(&self, service: &Block<'_>, checks: &[Check<'_>]) -> Result<Vec<Policy>> {
        let shared = self.trigger(service)?;
        if let Some(at) = shared.at.filter(|_| checks.is_empty()) {
            self.warn(at, "check_restart is left out: the service has no check for it to watch");
        }
        let mut policies = Vec::<Policy>::new();
        for check in checks {
            let Some(settings) = check.site.policy(check.trigger.over(shared)) else { continue };
            let name = check.spec.name.clone();
            match policies.iter_mut().find(|policy| policy.settings == settings) {
                Some(policy) => policy.checks.push(name),
                None => policies.push(Policy { settings, checks: vec![name] }),
            }
        }
        if let [only] = policies.as_mut_slice()
            && only.checks.len() == checks.len()
        {
            only.checks.clear();
        }
        Ok(policies)
    }

    fn policy(&self, trigger: Trigger) -> Option<CheckRestartSpec> {
        let (group, task) = (&self.group.settings, self.evident_task().map(|task| &task.settings));
        let own = self.task.map_or(group, |task| &task.settings);
        let delay = [own, group].into_iter().chain(task).find_map(|it| it.shutdown_delay);
        let mut spec = CheckRestartSpec::new(String::new(), trigger.limit?);
        spec.grace = trigger.grace.unwrap_or(spec.grace);
        spec.ignore_warnings = trigger.ignore_warnings;
        spec.shutdown_delay = GoDuration(delay.unwrap_or_default());
        spec.budget = self.budget(task.unwrap_or(group).restart);
        Some(spec)
    }

    fn budget(&self, restart: Restart) -> Budget {
        if let Some(at) = restart.delay {
            self.warn(
                at,
                "delay is left out: a pod is replaced at once, and cooldown spaces restarts",
            );
        }
        if let Some(at) = restart.gives_up {
            self.warn(at, r#"mode "fail" acts as "delay": once the budget is used up, a pod waits for the next interval"#);
        }
        match self.clamp("attempts", restart.attempts) {
            0 => {
                let usual @ Budget { attempts, interval } = Budget::default();
                self.warn(
                    restart.attempts.at,
                    format!(
                        "attempts becomes {attempts} in {interval}: with 0, Nomad replaces the \
                     allocation, but no pod would ever be replaced"
                    ),
                );
                usual
            }
            attempts => {
                Budget { attempts, interval: self.at_least_a_second("interval", restart.interval) }
            }
        }
    }
}
