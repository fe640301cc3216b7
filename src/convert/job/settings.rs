//! Describes the settings that a group inherits from its job, or a task from its group.

use std::time::Duration;

use super::field::{FieldName, Map};
use crate::{api::GoDuration, convert::source::Located};

/// The settings that both a group and a task can have. A task's do not include its group's.
pub struct Settings {
    pub meta: Map<String>,
    pub restart: Restart,
    /// A delay of zero counts as none.
    pub shutdown_delay: Option<Duration>,
    pub consul: Consul,
}

/// A `consul` block.
#[derive(Default)]
pub struct Consul {
    pub cluster: Option<Located<String>>,
    pub namespace: Option<Located<String>>,
    pub partition: Option<Located<String>>,
}

/// A `restart` block, which says how often a task may be restarted.
#[derive(Clone, Default)]
pub struct Restart {
    pub attempts: Option<Located<isize>>,
    pub interval: Option<Located<GoDuration>>,
    pub delay: Option<Located<GoDuration>>,
    pub mode: Option<Located<String>>,
}

/// A `reschedule` block, which says when an allocation that has failed is replaced.
#[derive(Default)]
pub struct Reschedule {
    pub attempts: Option<Located<isize>>,
    pub unlimited: Option<bool>,
    pub delay: Option<Located<GoDuration>>,
    pub delay_function: Option<Located<String>>,
    pub max_delay: Option<GoDuration>,
}

/// An `update` block, which says what a deployment waits for.
#[derive(Default)]
pub struct Update {
    pub min_healthy_time: Option<GoDuration>,
    pub health_check: Option<Located<String>>,
    pub set_fields: Vec<FieldName>,
}

impl Reschedule {
    /// A group's block overrides its job's, field by field.
    pub fn over(self, job: Self) -> Self {
        Self {
            attempts: self.attempts.or(job.attempts),
            unlimited: self.unlimited.or(job.unlimited),
            delay: self.delay.or(job.delay),
            delay_function: self.delay_function.or(job.delay_function),
            max_delay: self.max_delay.or(job.max_delay),
        }
    }
}

impl Restart {
    pub fn is_given(&self) -> bool {
        self.attempts.is_some()
            || self.interval.is_some()
            || self.delay.is_some()
            || self.mode.is_some()
    }

    /// A task's block overrides its group's, field by field.
    pub fn over(self, group: Self) -> Self {
        Self {
            attempts: self.attempts.or(group.attempts),
            interval: self.interval.or(group.interval),
            delay: self.delay.or(group.delay),
            mode: self.mode.or(group.mode),
        }
    }
}

impl Update {
    /// A group's block overrides its job's, field by field.
    pub fn over(self, job: Self) -> Self {
        Self {
            min_healthy_time: self.min_healthy_time.or(job.min_healthy_time),
            health_check: self.health_check.or(job.health_check),
            set_fields: [self.set_fields, job.set_fields].concat(),
        }
    }
}
