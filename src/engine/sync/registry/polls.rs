//! When a registry is polled, and how its polls are going.

use std::time::Duration;

use crate::model::{
    problem::{Problem, Reason},
    settings::Settings,
    time::{Timestamp, spread},
};

#[derive(Debug)]
pub enum Reachability {
    /// The first poll has yet to end.
    NotYet,
    Readable {
        at: Timestamp,
    },
    Lost {
        since: Timestamp,
        problem: Problem,
    },
}

/// One poll is in flight at a time.
#[derive(Debug)]
pub(super) struct Polls {
    pub reachability: Reachability,
    /// How many have begun, which also numbers the latest.
    pub begun: u64,
    pub is_in_flight: bool,
    /// When the latest began.
    pub asked: Timestamp,
    /// When the latest that succeeded began.
    pub answered_as_of: Timestamp,
    /// When the poll before the latest was answered, if it was.
    pub answered_before: Option<Timestamp>,
    /// Polls in a row that Consul's rate limit has refused.
    refusals: u32,
    /// Sets its polls apart from those of the cluster's other registries, so that their replies are
    /// not all in memory at once.
    turn: u64,
}

impl Polls {
    pub fn new(turn: u64, now: Timestamp) -> Self {
        Self {
            reachability: Reachability::NotYet,
            begun: 0,
            is_in_flight: false,
            asked: now,
            answered_as_of: now,
            answered_before: None,
            refusals: 0,
            turn,
        }
    }

    /// An idle registry is only read for its resyncs.
    pub fn next_at(&self, settings: &Settings, is_idle: bool) -> Option<Timestamp> {
        let pause = if is_idle {
            settings.resync_interval
        } else {
            // Under a rate limit, the pause doubles with each refusal, to eight intervals.
            settings.poll_interval * 2_u32.pow(self.refusals.saturating_sub(1).min(3))
        };
        (!self.is_in_flight).then(|| if self.begun == 0 { self.asked } else { self.after(pause) })
    }

    /// The time that is `pause` after the latest poll began. The first pause is cut short.
    pub fn after(&self, pause: Duration) -> Timestamp {
        let turn = if self.begun == 1 { self.turn } else { 0 };
        self.asked + pause.saturating_sub(spread(pause, turn))
    }

    pub fn begin(&mut self, now: Timestamp) {
        self.answered_before = match self.reachability {
            Reachability::Readable { at } => Some(at),
            _ => None,
        };
        (self.is_in_flight, self.asked) = (true, now);
        self.begun += 1;
    }

    /// Answers whether this ends an outage.
    pub fn succeed(&mut self, now: Timestamp) -> bool {
        (self.is_in_flight, self.refusals, self.answered_as_of) = (false, 0, self.asked);
        let before = std::mem::replace(&mut self.reachability, Reachability::Readable { at: now });
        matches!(before, Reachability::Lost { .. })
    }

    /// Answers with the start of the outage.
    pub fn fail(&mut self, problem: Problem, now: Timestamp) -> Timestamp {
        let is_refused = problem.reason == Reason::ConsulRateLimited;
        self.refusals = if is_refused { self.refusals.saturating_add(1) } else { 0 };
        let since =
            if let Reachability::Lost { since, .. } = self.reachability { since } else { now };
        (self.is_in_flight, self.reachability) = (false, Reachability::Lost { since, problem });
        since
    }
}

impl Reachability {
    /// Whether the latest poll succeeded, however long ago.
    pub fn is_reached(&self) -> bool {
        matches!(self, Self::Readable { .. })
    }

    pub fn problem(&self) -> Option<&Problem> {
        if let Self::Lost { problem, .. } = self { Some(problem) } else { None }
    }
}
