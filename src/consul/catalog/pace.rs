//! Paces a series of reads, so that one refusal does not undo the rest, and a rate limit is met
//! with room left for polls and writes.

use std::time::Duration;

use tokio::time::sleep;

use crate::consul::client::{Error, ErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The pause before each read. It doubles with a refusal, and shrinks slowly.
#[derive(Default)]
pub struct Pace(Duration);

impl Pace {
    /// Makes a read up to `limit` times while Consul's rate limit refuses it.
    pub async fn read<T, F>(&mut self, limit: u32, read: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut tried = 0;
        loop {
            if !self.0.is_zero() {
                sleep(self.0).await;
            }
            tried += 1;
            match read().await {
                Err(error) if error.kind == ErrorKind::RateLimited && tried < limit => {
                    self.0 = (self.0 * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
                }
                outcome => {
                    self.0 = self.0 * 19 / 20;
                    return outcome;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_long_series_gets_through_a_limit_of_five_a_second_with_few_refusals() {
        let (mut pace, next, refusals) = (Pace::default(), Cell::new(Instant::now()), Cell::new(0));
        let read = || async {
            if Instant::now() < next.get() {
                refusals.set(refusals.get() + 1);
                return Err(ErrorKind::RateLimited.because("429"));
            }
            next.set(Instant::now() + Duration::from_millis(200));
            Ok(())
        };
        for _ in 0..150 {
            pace.read(12, read).await.unwrap();
        }
        assert!((1..20).contains(&refusals.get()), "{refusals:?}");
    }
}
