//! Decides when an instance is registered again only because its checks ask for other tags.

use std::sync::Arc;

use super::entry::{Desired, Entry};
use crate::model::{
    health::Status,
    instance::{Check, Instance, Kind},
    registry::Write,
    time::Timestamp,
};

impl Entry {
    /// The instance to register with other tags. It is the one that the registry has accepted, so
    /// that tags go on following their checks while Consul refuses an edit.
    pub(super) fn to_retag(&self, now: Timestamp) -> Option<&Arc<Instance>> {
        let applied = self.applied.as_ref().filter(|it| !it.tag_checks.is_empty())?;
        let is_due = matches!(self.desired, Desired::Registered(..))
            && !self.tags.are_current(applied, now)
            && self.differs_only_in_tags(applied)
            && !applied.checks.iter().any(|check| self.needs_time_to_run(check, now));
        is_due.then_some(applied)
    }

    pub(super) fn differs_only_in_tags(&self, instance: &Instance) -> bool {
        !instance.tag_checks.is_empty() && self.holds(instance, (&instance.service).into())
    }

    pub(super) fn is_retagging(&self) -> bool {
        matches!(self.in_flight, Some(Write::Register(_))) && self.registering.is_none()
    }

    /// Each registration starts an agent's timers again, and a failure on show then proves nothing for
    /// one period of its check. So while such a check fails, one change of tags is followed by a
    /// second period in which the failure counts. Tags that flap cannot then shield a dead pod.
    fn needs_time_to_run(&self, check: &Check, now: Timestamp) -> bool {
        matches!(check.kind(), Kind::Http | Kind::Tcp | Kind::Grpc)
            && self.reading(&check.name).is_some_and(|it| it.result.status == Status::Critical)
            && self.tags.changed_at.is_some_and(|at| now < at + check.period() * 2)
    }
}
