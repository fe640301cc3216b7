//! Makes the `CheckRestart` policies of a service. Nomad's `check_restart` says when to restart, its
//! `restart` says how often in place, and its `reschedule` says how the pod is replaced after that.

use super::{bounds, check::ConvertedCheck, context::Context, trigger::Trigger};
use crate::{
    api::{Action, Backoff, Budget, CheckRestartSpec, GoDuration},
    convert::{
        job::{Restart, Service},
        source::Result,
    },
};

/// The default of `restart.delay`. To write it out asks for no more than every job does.
const NOMADS_DELAY: GoDuration = GoDuration::seconds(15);

/// A policy that lacks only the name of its registration.
pub struct Policy {
    settings: CheckRestartSpec,
    /// The checks that the policy watches. An empty list means all of the service's checks.
    pub checks: Vec<String>,
}

impl Policy {
    /// Whether the budget has attempts that Nomad would spend in place, and this spends on new pods.
    pub fn forgoes_in_place(&self) -> bool {
        self.settings.in_place.attempts == 0 && self.settings.budget.attempts > 1
    }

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
        cx.mention(at, "check_restart is left out: the service has no check for it to watch");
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
    let restart = restart.over(group.restart.clone());
    spec.backoff = backoff(cx);
    spec.action = action(cx, &restart);
    limit_attempts(cx, &restart, &mut spec);
    Some(spec)
}

/// Nomad replaces an allocation only in the mode `fail`, and only if it may be rescheduled.
fn action(cx: &Context<'_>, restart: &Restart) -> Action {
    let reschedule = &cx.group.reschedule;
    let attempts =
        reschedule.attempts.filter(|_| !reschedule.unlimited.unwrap_or(!cx.job.is_batch));
    if let Some(limited) = attempts.filter(|attempts| attempts.value > 0) {
        cx.warn(limited.at, "attempts is left out: pods go on being replaced, with a growing wait");
    }
    let has_no_attempts_by_default = !cx.job.is_batch && reschedule.unlimited == Some(false);
    let stays = restart.mode.as_ref().is_some_and(|mode| mode.value == "delay")
        || attempts.map_or(has_no_attempts_by_default, |attempts| attempts.value == 0);
    if stays { Action::Report } else { Action::Delete }
}

fn backoff(cx: &Context<'_>) -> Backoff {
    let (reschedule, usual) = (&cx.group.reschedule, Backoff::default());
    let initial =
        reschedule.delay.map_or(usual.initial, |it| bounds::at_least_a_second(cx, "delay", it));
    // To Nomad, a `max_delay` of zero is no limit.
    let max = reschedule.max_delay.filter(|max| !max.0.is_zero()).unwrap_or(usual.max);
    match &reschedule.delay_function {
        Some(function) if function.value == "constant" => return Backoff { initial, max: initial },
        Some(function) if function.value != "exponential" => {
            cx.warn(function.at, "delay_function is left out: the wait doubles");
        }
        _ => {}
    }
    Backoff { initial, max: GoDuration(max.0.max(initial.0)) }
}

/// A job with no `restart` block gets no restarts in place, so its policy needs no further right.
fn limit_attempts(cx: &Context<'_>, restart: &Restart, spec: &mut CheckRestartSpec) {
    if let Some(delay) = restart.delay.filter(|delay| !delay.value.0.is_zero()) {
        let message =
            "delay is left out: a container restarts at once, and cooldown spaces restarts";
        if delay.value == NOMADS_DELAY {
            cx.mention(delay.at, message);
        } else {
            cx.warn(delay.at, message);
        }
    }
    // Nomad's defaults depend on the type of the job.
    let (attempts, minutes) = if cx.job.is_batch { (3, 24 * 60) } else { (2, 30) };
    let attempts =
        bounds::clamp(cx, "attempts", restart.attempts.unwrap_or(cx.job.at.holds(attempts)));
    let interval = restart.interval.unwrap_or(cx.job.at.holds(GoDuration::seconds(minutes * 60)));
    let interval = bounds::at_least_a_second(cx, "interval", interval);
    spec.budget = Budget { attempts, interval };
    if restart.is_given() || spec.action == Action::Report {
        spec.in_place.attempts = attempts;
        // The budget also pays for replacing the pod.
        spec.budget.attempts = attempts.saturating_add((spec.action == Action::Delete).into());
    }
}
