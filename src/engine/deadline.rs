//! When a component next needs to run.

use crate::model::time::Timestamp;

/// A component with nothing to do has no deadline, and costs nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deadline(Option<Timestamp>);

impl Deadline {
    pub fn at(time: Timestamp) -> Self {
        Self(Some(time))
    }

    pub fn time(self) -> Option<Timestamp> {
        self.0
    }

    /// Brings the deadline forward to `time`, unless it is already sooner.
    pub fn set_by(&mut self, time: Timestamp) {
        self.0 = Some(self.0.map_or(time, |set| set.min(time)));
    }

    /// Brings it forward to the next whole second, so that one run serves a burst of changes.
    pub fn set_by_next_tick(&mut self, now: Timestamp) {
        self.set_by(now.next_second());
    }

    /// Answers whether the deadline has come, and clears it if so.
    pub fn take_if_due(&mut self, now: Timestamp) -> bool {
        self.0.take_if(|time| *time <= now).is_some()
    }
}
