//! The limit on the restarts that the whole installation begins in a minute.

use std::{collections::BTreeSet, time::Duration};

use crate::model::{
    problem::{Problem, Reason},
    resource::Policy,
    time::Timestamp,
};

const WINDOW: Duration = Duration::from_mins(1);

/// The recent restarts of all policies, by their start and their pod's UID.
#[derive(Default)]
pub struct RateLimit(BTreeSet<(Timestamp, String)>);

impl RateLimit {
    /// Counts the restarts that a policy has on record, so a new leader knows of its predecessor's.
    pub fn count_record(&mut self, policy: &Policy, now: Timestamp) {
        let under_way = policy.status.in_progress.iter().map(|it| (&it.started_at, &it.uid));
        let past = policy.status.recent_restarts.iter().map(|it| (&it.started_at, &it.uid));
        for (began, uid) in under_way.chain(past).map(|(at, uid)| (Timestamp::from(at), uid)) {
            // A record that is dated in the future must not hold up every other policy.
            if began <= now && now < began + WINDOW {
                self.0.insert((began, uid.clone()));
            }
        }
        self.0.retain(|(began, _)| now < *began + WINDOW);
    }

    pub fn count(&mut self, uid: &str, now: Timestamp) {
        self.0.insert((now, uid.into()));
    }

    /// A limit of 0 is none.
    pub fn admit(&self, limit: usize, now: Timestamp) -> Result<(), Problem> {
        let recent = self.0.iter().rev().take_while(|(began, _)| now < *began + WINDOW);
        if limit == 0 || recent.take(limit).count() < limit {
            return Ok(());
        }
        Err(Reason::RateLimited.because(format!(
            "{limit} restarts have begun in the last minute, which is all that --max-restarts-per-minute allows"
        )))
    }
}
