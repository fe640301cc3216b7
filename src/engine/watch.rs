//! What is known of one check of one member, in one life of its container.

use crate::model::{
    check_task::RunnerId,
    countdown::{Countdown, Rule},
    health::{CheckResult, Status, ThresholdState},
    instance::{Check, Probe},
    key::Key,
    pod::Run,
    problem::Problem,
    registry::{ObservedCheck, StatusSource},
    text::excerpt,
    time::Timestamp,
};

pub(super) struct Watch {
    pub run: Option<Run>,
    pub runner: Option<RunnerId>,
    pub thresholds: ThresholdState,
    pub countdown: Countdown,
    /// The policy that watches this check.
    pub watcher: Option<(Key, Rule)>,
    /// The end of the output of the latest failure.
    pub output: String,
    /// Why the check's last run gave no result.
    pub unreachable: Option<Problem>,
    /// Since when polls have shown no result at all.
    pub silent_since: Option<Timestamp>,
    /// Since when the pod's readiness gate has found the check acceptable.
    pub acceptable_since: Option<Timestamp>,
    leftover: Leftover,
}

/// A polled failure stays on show until the check's next run, even once its cause has passed.
#[derive(Clone, Copy)]
enum Leftover {
    No,
    /// The failure on show is from a time that does not count.
    Showing,
    Until(Timestamp),
}

impl Watch {
    /// Grace starts now, or with the container if that is later.
    pub fn new(run: Option<Run>, now: Timestamp) -> Self {
        Self {
            run,
            runner: None,
            thresholds: ThresholdState::default(),
            countdown: Countdown::new(run.map_or(now, |run| run.since.max(now))),
            watcher: None,
            output: String::new(),
            unreachable: None,
            silent_since: None,
            acceptable_since: None,
            leftover: Leftover::No,
        }
    }

    /// Notes the status that was there before this watch. A failure is no evidence, but it does
    /// count for `maxUnhealthy`, or a takeover would make a shared outage look like one pod's.
    pub fn inherit(&mut self, reading: Option<&ObservedCheck>) {
        if let Some(status) = failure(reading) {
            self.leftover = Leftover::Showing;
            if self.watcher.as_ref().is_some_and(|(_, rule)| rule.is_unhealthy(status)) {
                self.countdown.suspect();
            }
        }
    }

    /// Failures that were counted under other terms are forgotten.
    pub fn set_watcher(&mut self, watcher: Option<(Key, Rule)>) {
        let terms = |watcher: &Option<(Key, Rule)>| {
            watcher.as_ref().map(|(_, rule)| (rule.grace, rule.ignore_warnings, rule.limit == 0))
        };
        if terms(&watcher) != terms(&self.watcher) {
            self.countdown.clear();
        }
        self.watcher = watcher;
    }

    /// Whether a polled status is from a time that counts. While `is_excused`, none does.
    pub fn is_current(
        &mut self,
        check: &Check,
        reading: Option<&ObservedCheck>,
        is_excused: bool,
        now: Timestamp,
    ) -> bool {
        let is_passing = reading.is_some_and(|reading| reading.result.status == Status::Passing);
        self.leftover = match self.leftover {
            _ if is_passing => Leftover::No,
            _ if is_excused && (failure(reading).is_some() || check.probe == Probe::PodReady) => {
                Leftover::Showing
            }
            Leftover::Showing => Leftover::Until(now + check.period()),
            Leftover::Until(end) if now < end => Leftover::Until(end),
            Leftover::Until(_) | Leftover::No => Leftover::No,
        };
        !is_excused && matches!(self.leftover, Leftover::No)
    }

    /// Takes one look at the check. Answers with the time of a restart that was not yet in sight.
    pub fn take(&mut self, evidence: Option<&CheckResult>, now: Timestamp) -> Option<Timestamp> {
        let (_, rule) = self.watcher.as_ref()?;
        let Some(result) = evidence else {
            self.countdown.doubt();
            return None;
        };
        let was_in_sight = self.countdown.due_at(rule, now).is_some();
        self.countdown.observe(rule, result.status, now);
        if self.countdown.is_failing() {
            self.output = excerpt(&result.output);
        }
        self.countdown.due_at(rule, now).filter(|_| !was_in_sight)
    }
}

fn failure(reading: Option<&ObservedCheck>) -> Option<Status> {
    let result = reading.filter(|reading| reading.source == StatusSource::Result)?;
    Some(result.result.status).filter(|&status| status != Status::Passing)
}
