//! Backs off from a write that failed.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::model::{instance::ServiceId, problem::Problem, time::Timestamp};

/// Jitter adds as much again at most.
const LONGEST: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Retry {
    pub at: Timestamp,
    pub problem: Problem,
    delays: ExponentialBackoff,
}

impl Retry {
    pub fn schedule(
        slot: &mut Option<Box<Self>>,
        id: &ServiceId,
        problem: Problem,
        now: Timestamp,
    ) {
        let earlier = slot.take();
        if earlier.as_ref().is_none_or(|earlier| earlier.problem.reason != problem.reason) {
            tracing::warn!(%id, reason = %problem.reason, "a write failed and will be retried: {problem}");
        }
        let mut delays = earlier.map_or_else(|| delays(id), |earlier| earlier.delays);
        *slot =
            Some(Box::new(Self { at: now + delays.next().unwrap_or(LONGEST), problem, delays }));
    }
}

/// Seeded by the ID, which spreads instances apart and keeps the engine a pure function.
fn delays(id: &ServiceId) -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(200))
        .with_max_delay(LONGEST)
        .without_max_times()
        .with_jitter()
        .with_jitter_seed(BuildHasherDefault::<DefaultHasher>::default().hash_one(id))
        .build()
}
