//! Limits the sockets that probes hold, so that pods that hang cannot keep healthy ones waiting.
//!
//! Every run needs a permit. A run that lasts more than a second also needs a slow permit, and there
//! are fewer of those. So some permits always come free within a second, whatever the timeouts are.

use std::{pin::pin, time::Duration};

use tokio::time::timeout;

use super::fault::Fault;
use crate::checks::shares::{Share, Shares};

/// A little over the shortest timeout, so that a run with that timeout is never made twice.
const QUICK: Duration = Duration::from_millis(1100);

pub struct ProbePermits {
    all: Shares,
    slow: Shares,
}

impl ProbePermits {
    pub fn new(count: usize) -> Self {
        Self { all: Shares::new(count), slow: Shares::new(count * 2 / 3) }
    }

    /// A run that turns slow and finds no slow permit is dropped, and begun anew once it has one.
    pub async fn run<T, F>(
        &self,
        namespace: &str,
        length: Duration,
        begin: impl Fn() -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let slow = {
            let _permit = granted(self.all.queue(namespace)).await?;
            let mut run = pin!(begin());
            if let Ok(result) = timeout(QUICK, &mut run).await {
                return result;
            }
            let slow = self.slow.claim(namespace, length);
            if slow.is_held() {
                return while_held(slow, run).await;
            }
            slow
        };
        while_held(granted(slow).await?, async {
            let _permit = granted(self.all.queue(namespace)).await?;
            begin().await
        })
        .await
    }
}

async fn granted(share: Share) -> Result<Share, Fault> {
    share.granted().await.ok_or_else(|| {
        Fault::Ours("no socket came free in a minute, since too many probes are slow".into())
    })
}

async fn while_held<T>(
    mut share: Share,
    run: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    tokio::select! {
        result = run => result,
        () = share.revoked() => Err(Fault::Ours(
            "another probe needed its socket, since too many in this namespace are slow; \
             shorten their timeouts".into(),
        )),
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, future::pending, rc::Rc};

    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;
    use crate::checks::probe::deadline::within;

    const ALL: usize = 384;
    const SHORT: Duration = Duration::from_secs(5);
    const HOUR: Duration = Duration::from_hours(1);

    /// How long one more run takes, while a thousand in the namespace `hung` never end.
    async fn beside_a_thousand_that_hang<F>(
        namespace: &str,
        begin: impl Fn() -> F,
    ) -> (Result<(), Fault>, Duration)
    where
        F: Future<Output = Result<(), Fault>>,
    {
        let permits = ProbePermits::new(ALL);
        let hung = join_all((0..1000).map(|_| permits.run("hung", HOUR, pending::<Result<(), _>>)));
        let other = async {
            sleep(Duration::from_secs(2)).await;
            let start = Instant::now();
            (permits.run(namespace, SHORT, begin).await, start.elapsed())
        };
        tokio::select! {
            _ = hung => panic!("they never end"),
            ended = other => ended,
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_thousand_pods_that_hang_delay_a_healthy_one_by_seconds() {
        for (namespace, turns) in [("hung", 5), ("other", 1)] {
            let (result, took) = beside_a_thousand_that_hang(namespace, || async { Ok(()) }).await;
            assert!(result.is_ok() && took <= QUICK * turns, "{namespace}: {took:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn probes_that_hang_for_an_hour_do_not_hide_that_another_pod_hangs() {
        for (namespace, turns) in [("hung", 5), ("other", 1)] {
            let hang = || within(SHORT, pending());
            let (result, took) = beside_a_thousand_that_hang(namespace, hang).await;
            assert_eq!(result, Err(Fault::Target("timed out after 5s".into())));
            assert!(took <= SHORT + QUICK * turns, "{namespace}: {took:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn slow_runs_keep_to_the_cap_and_each_gets_its_whole_timeout() {
        let (permits, socket, most) = (ProbePermits::new(ALL), Rc::new(()), Cell::new(0));
        let slow = || {
            within(SHORT, async {
                let open = socket.clone();
                most.set(most.get().max(Rc::strong_count(&open) - 1));
                sleep(Duration::from_secs(4)).await;
                Ok(())
            })
        };
        let results = join_all((0..1000).map(|_| permits.run("shop", SHORT, slow))).await;
        assert!(results.iter().all(Result::is_ok));
        assert_eq!(most.get(), ALL);
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_without_end_is_no_result() {
        let permits = ProbePermits { all: Shares::new(1), slow: Shares::new(0) };
        let result = permits.run("shop", SHORT, pending::<Result<(), Fault>>).await;
        assert!(matches!(result, Err(Fault::Ours(_))));
    }
}
