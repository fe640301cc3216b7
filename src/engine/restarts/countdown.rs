//! Counts one check's failures, and says when they make its pod due for a restart.

use std::time::Duration;

use crate::model::{health::Status, time::Timestamp};

/// A policy's settings, joined with those of the check that it watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub limit: u16,
    pub grace: Duration,
    pub ignore_warnings: bool,
    pub interval: Duration,
    /// How long a failure stays fresh.
    pub freshness: Duration,
    pub seen_by: SeenBy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeenBy {
    /// We run the check, and see every result.
    Run,
    /// We see its status at each poll, and cannot count results.
    Poll,
}

impl Rule {
    /// Whether the failures that were counted under the other rule still count under this one.
    pub fn counts_as(&self, other: &Self) -> bool {
        let terms = |rule: &Self| (rule.grace, rule.ignore_warnings, rule.limit == 0);
        terms(self) == terms(other)
    }

    pub fn is_unhealthy(&self, status: Status) -> bool {
        status == Status::Critical || (status == Status::Warning && !self.ignore_warnings)
    }
}

/// One check's progress towards a restart. It is replaced whenever grace starts again.
#[derive(Clone, Debug)]
pub struct Countdown {
    grace_from: Timestamp,
    /// Whether the latest evidence was unhealthy, within grace or not.
    failing: bool,
    streak: Option<Streak>,
}

/// Failures that count, with nothing healthy between them.
#[derive(Clone, Copy, Debug)]
struct Streak {
    since: Timestamp,
    failures: u16,
    latest: Option<Timestamp>,
}

impl Countdown {
    pub fn new(grace_from: Timestamp) -> Self {
        Self { grace_from, failing: false, streak: None }
    }

    /// Counts the check as failing because an earlier leader saw it fail. That starts no countdown.
    pub fn suspect(&mut self) {
        self.failing = true;
    }

    pub fn is_failing(&self) -> bool {
        self.failing
    }

    pub fn observe(&mut self, rule: &Rule, status: Status, now: Timestamp) {
        self.failing = rule.is_unhealthy(status);
        if !self.failing {
            self.streak = None;
        } else if now >= self.grace_end(rule) {
            let streak =
                self.streak.get_or_insert(Streak { since: now, failures: 0, latest: None });
            streak.failures = streak.failures.saturating_add(1);
            streak.latest = Some(now);
        }
    }

    /// Notes a run or a poll that gave no evidence. The countdown goes on, but cannot end without more.
    pub fn doubt(&mut self) {
        if let Some(streak) = &mut self.streak {
            streak.latest = None;
        }
    }

    pub fn grace_end(&self, rule: &Rule) -> Timestamp {
        self.grace_from + rule.grace
    }

    /// How many failures count.
    pub fn failures(&self) -> u16 {
        self.streak.map_or(0, |streak| streak.failures)
    }

    /// Whether there has been no evidence since a run or a poll that gave none.
    pub fn is_in_doubt(&self) -> bool {
        self.streak.is_some_and(|streak| streak.latest.is_none())
    }

    /// When the failures that count began.
    pub fn began(&self) -> Option<Timestamp> {
        Some(self.streak?.since)
    }

    /// When the countdown ends, if the failures go on.
    pub fn end(&self, rule: &Rule) -> Option<Timestamp> {
        Some(self.began()? + rule.interval * u32::from(rule.limit.checked_sub(1)?))
    }

    /// When the pod is, or will be, due on the evidence so far.
    pub fn due_at(&self, rule: &Rule, now: Timestamp) -> Option<Timestamp> {
        let streak = self.streak?;
        let latest = streak.latest?;
        let deadline = self.end(rule)?;
        let enough = match rule.seen_by {
            SeenBy::Run => streak.failures >= rule.limit,
            SeenBy::Poll => latest >= deadline,
        };
        (enough && deadline.max(now) <= latest + rule.freshness).then_some(deadline)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::fixtures::{at, seeded, status};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_due_pod_has_failed_after_grace_for_long_enough_and_lately(
            limit in 0..4_u16,
            grace in 0..20_u32,
            polled: bool,
            history in prop::collection::vec((1..12_u32, "[PCCC?]"), 1..20),
        ) {
            let seconds = |n: u32| Duration::from_secs(n.into());
            let seen_by = if polled { SeenBy::Poll } else { SeenBy::Run };
            let (grace, interval, freshness) = (seconds(grace), seconds(5), seconds(8));
            let rule = Rule { limit, grace, ignore_warnings: false, interval, freshness, seen_by };
            let (mut countdown, mut now, mut failures) = (Countdown::new(at(0.0)), at(0.0), vec![]);
            for (wait, look) in history {
                now = now + seconds(wait);
                if countdown.due_at(&rule, now).is_some_and(|due| due <= now) {
                    prop_assert!(limit > 0 && (polled || failures.len() >= limit.into()));
                    prop_assert!(now.since(failures[0]) >= interval * u32::from(limit - 1));
                    prop_assert!(now.since(*failures.last().unwrap()) <= freshness);
                }
                match look.chars().next().unwrap() {
                    '?' => countdown.doubt(),
                    look => countdown.observe(&rule, status(look), now),
                }
                match look.as_str() {
                    "P" => failures.clear(),
                    "C" if now >= at(0.0) + grace => failures.push(now),
                    _ => {}
                }
            }
        }
    }
}
