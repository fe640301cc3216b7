//! Paces the few passes that go through every object of a kind, so that they take a fixed share of a
//! core however large the cluster is.

use std::time::Duration;

use crate::model::time::Timestamp;

/// With up to 5,000 objects, a pass can therefore run at every tick.
const FOR_EACH_OBJECT: Duration = Duration::from_micros(200);
const LONGEST: Duration = Duration::from_secs(30);

/// The time after a pass in which it is not made again.
#[derive(Clone, Copy, Default)]
pub struct Rest {
    ends: Timestamp,
}

impl Rest {
    pub fn after_pass(objects: usize, now: Timestamp) -> Self {
        let length = FOR_EACH_OBJECT * u32::try_from(objects).unwrap_or(u32::MAX);
        Self { ends: now + length.min(LONGEST) }
    }

    /// The soonest time for a pass that can wait for a tick.
    pub fn next_tick(self, now: Timestamp) -> Timestamp {
        self.ends.max(now.next_second())
    }

    pub fn is_over(self, now: Timestamp) -> bool {
        self.ends <= now
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::at;

    #[test]
    fn a_rest_grows_with_the_pass_up_to_half_a_minute() {
        let ends = [5_000, 50_000, 500_000].map(|count| Rest::after_pass(count, at(0.0)).ends);
        assert_eq!(ends, [1.0, 10.0, 30.0].map(at));
    }
}
