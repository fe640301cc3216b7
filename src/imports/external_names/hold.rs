//! Delays the deletion of most Services at once.
//!
//! Servers that have lost their data truly lack every service until the agents register them again. A
//! leader that never saw the old data has no other way to tell that from a real removal.

use std::time::Duration;

use tokio::time::Instant;

const DELAY: Duration = Duration::from_mins(2);
const FEWEST: usize = 3;

#[derive(Default)]
pub struct MassHold(Option<Instant>);

impl MassHold {
    /// Whether to keep the `missing` Services for now, out of `all` that the sync has.
    pub fn holds(&mut self, missing: usize, all: usize, now: Instant) -> bool {
        let is_mass = missing >= FEWEST && missing * 2 > all;
        // The delay goes on while services return, or the last to return would be deleted.
        if missing == 0 || (!is_mass && self.0.is_some_and(|since| now >= since + DELAY)) {
            self.0 = None;
        } else if is_mass {
            self.0.get_or_insert(now);
        }
        self.0.is_some_and(|since| now < since + DELAY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loss_of_most_services_is_believed_only_after_two_minutes() {
        let (mut hold, start) = (MassHold::default(), Instant::now());
        for (second, missing, all, holds) in [
            (0, 2, 2, false),
            (0, 5, 10, false),
            (10, 6, 10, true),
            (60, 1, 10, true),
            (129, 6, 10, true),
            (130, 6, 10, false),
            (131, 0, 4, false),
            (132, 3, 4, true),
        ] {
            let now = start + Duration::from_secs(second);
            assert_eq!(hold.holds(missing, all, now), holds, "at {second} s");
        }
    }
}
