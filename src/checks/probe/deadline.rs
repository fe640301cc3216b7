//! A timeout that blames the pod only for time in which this process was running.

use std::{pin::pin, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::fault::Fault;
use crate::api::GoDuration;

pub const TIMED_OUT: &str = "timed out after";
/// One timer would miss a freeze that ends just before it is due, so the wait is taken in steps.
const STEP: Duration = Duration::from_millis(200);
/// A CPU limit holds a busy process back for up to this long, as a matter of course.
const JITTER: Duration = Duration::from_millis(100);

pub async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let mut work = pin!(work);
    let (start, mut lost) = (Instant::now(), Duration::ZERO);
    let result = loop {
        let due = Instant::now() + STEP.min(timeout.saturating_sub(start.elapsed()));
        let step = timeout_at(due, &mut work).await;
        lost += Some(due.elapsed()).filter(|&late| late > JITTER).unwrap_or_default();
        match step {
            Ok(result) => break result,
            Err(_) if start.elapsed() < timeout => {}
            Err(_) => break Err(Fault::Target(format!("{TIMED_OUT} {}", GoDuration(timeout)))),
        }
    };
    match result {
        // Not only a timeout: a server also hangs up on a client that has gone quiet.
        Err(Fault::Target(_)) if lost > timeout / 4 => Err(Fault::Ours(
            "the controller stood still during the probe; check its CPU limit and its node".into(),
        )),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::time::{advance, sleep};

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(5);

    async fn frozen_for(millis: u64, work: impl Future<Output = Result<(), Fault>>) -> Fault {
        let freeze = advance(Duration::from_millis(millis));
        tokio::join!(biased; within(TIMEOUT, work), freeze).0.unwrap_err()
    }

    #[tokio::test(start_paused = true)]
    async fn silence_is_the_targets_fault_even_after_a_hiccup() {
        let start = Instant::now();
        assert_eq!(frozen_for(600, pending()).await, Fault::Target("timed out after 5s".into()));
        assert_eq!(start.elapsed(), TIMEOUT);
    }

    #[tokio::test(start_paused = true)]
    async fn a_freeze_is_no_result_whether_it_ends_before_the_timeout_or_after() {
        for millis in [4_900, 60_000] {
            assert!(matches!(frozen_for(millis, pending()).await, Fault::Ours(_)), "{millis}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_hang_up_during_a_freeze_is_no_result() {
        let hang_up = async {
            sleep(Duration::from_secs(2)).await;
            Err(Fault::Target("closed".into()))
        };
        assert!(matches!(frozen_for(3_000, hang_up).await, Fault::Ours(_)));
    }
}
