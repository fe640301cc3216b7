//! Spares an agent the passing results that repeat the one that it has just been given.
//!
//! Such a result is dropped, and not sent later. So the agent's TTL and our own both count from the
//! result that was sent, and a check never outlasts its last result by more than its TTL.

use std::time::Duration;

use super::state::RegistryState;
use crate::model::{
    health::{CheckResult, Status},
    instance::ServiceId,
    time::Timestamp,
};

/// The longest time for which repeats are dropped, and so the most by which a TTL is cut short.
const LONGEST: Duration = Duration::from_secs(30);
/// What a TTL has to spare is for changes of leader and for outages. This much of it is never touched.
const RESERVE: Duration = Duration::from_secs(270);

impl RegistryState {
    pub(super) fn is_needless_repeat(
        &self,
        id: &ServiceId,
        name: &str,
        result: &CheckResult,
        ttl: Duration,
        now: Timestamp,
    ) -> bool {
        let known = self.entry(id).and_then(|entry| {
            Some((entry.applied()?.check(name)?, entry.results.get(name)?, entry.reading(name)?))
        });
        let Some((check, last, shown)) = known else { return false };
        let span = LONGEST.min(ttl.saturating_sub(check.period() + RESERVE));
        // If the agent loses the status, a poll has to find that out as soon as a write would mend it.
        let is_watched = self.is_readable(now) && self.settings.poll_interval <= check.interval;
        self.kind.runs_checks()
            && is_watched
            && result.status == Status::Passing
            && shown.result.status == Status::Passing
            && last.result == *result
            && last.expires.is_some_and(|end| (end..end + span).contains(&(now + ttl)))
    }
}
