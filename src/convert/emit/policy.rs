//! Makes the `CheckRestart` policies of a service. Nomad's `check_restart` says when to restart,
//! and its `restart` says how often.

use super::{bounds, check::ConvertedCheck, context::Context, trigger::Trigger};
use crate::{
    api::{Budget, CheckRestartSpec, GoDuration},
    convert::{
        job::{Restart, Service},
        source::Result,
    },
};

/// A policy that lacks only the name of its registration.
pub struct Policy {
    settings: CheckRestartSpec,
    /// The checks that the policy watches. An empty list means all of the service's checks.
    pub checks: Vec<String>,
}

impl Policy {
    pub fn watching(self, registration: &str) -> CheckRestartSpec {
        let mut spec = self.settings;
        (spec.service_registration, spec.checks) = (registration.into(), self.checks);
        spec
    }
}

/// One policy for each set of checks that have the same settings.
pub fn of_service(
    cx: &Context<'_>,
    service: &Service,
    checks: &[ConvertedCheck<'_>],
) -> Result<Vec<Policy>> {
    let shared = Trigger::new(cx, &service.check_restart)?;
    if let Some(at) = shared.at.filter(|_| checks.is_empty()) {
        cx.warn(at, "check_restart is left out: the service has no check for it to watch");
    }
    let mut policies = Vec::<Policy>::new();
    for check in checks {
        let Some(settings) = spec(&check.context, check.trigger.over(shared)) else { continue };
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

fn spec(cx: &Context<'_>, trigger: Trigger) -> Option<CheckRestartSpec> {
    let group = &cx.group.settings;
    let task = cx.evident_container().map(|container| &container.task.settings);
    let own = cx.task().map_or(group, |task| &task.settings);
    let delay = [own, group].into_iter().chain(task).find_map(|it| it.shutdown_delay);
    let restart = task.map(|task| task.restart.clone()).unwrap_or_default();
    let mut spec = CheckRestartSpec::new(String::new(), trigger.limit?);
    spec.grace = trigger.grace.unwrap_or(spec.grace);
    spec.ignore_warnings = trigger.ignore_warnings;
    spec.shutdown_delay = GoDuration(delay.unwrap_or_default());
    spec.budget = budget(cx, restart.over(group.restart.clone()));
    Some(spec)
}

fn budget(cx: &Context<'_>, restart: Restart) -> Budget {
    if let Some(delay) = restart.delay.filter(|delay| !delay.value.0.is_zero()) {
        cx.warn(
            delay.at,
            "delay is left out: a pod is replaced at once, and cooldown spaces restarts",
        );
    }
    if let Some(mode) = restart.mode.filter(|mode| mode.value == "fail") {
        cx.warn(mode.at, r#"mode "fail" acts as "delay": once the budget is used up, a pod waits for the next interval"#);
    }
    // Nomad's defaults depend on the type of the job.
    let (attempts, minutes) = if cx.job.is_batch { (3, 24 * 60) } else { (2, 30) };
    let wanted = restart.attempts.unwrap_or(cx.job.at.holds(attempts));
    let interval = restart.interval.unwrap_or(cx.job.at.holds(GoDuration::seconds(minutes * 60)));
    match bounds::clamp(cx, "attempts", wanted) {
        0 => {
            let usual @ Budget { attempts, interval } = Budget::default();
            cx.warn(
                wanted.at,
                format!(
                    "attempts becomes {attempts} in {interval}: with 0, Nomad replaces the \
                     allocation, but no pod would ever be replaced"
                ),
            );
            usual
        }
        attempts => {
            Budget { attempts, interval: bounds::at_least_a_second(cx, "interval", interval) }
        }
    }
}
