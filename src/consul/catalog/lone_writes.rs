//! Limits the writes that go by themselves.
//!
//! The engine begins enough writes to fill a transaction. If all of those that cannot share one queued
//! for a connection, each read of a poll would wait behind them, and so would a dead pod's removal.

use tokio::sync::Semaphore;

/// One fewer than the connections that writes and reads share.
const AT_ONCE: usize = 8;

pub struct LoneWrites {
    all: Semaphore,
    /// Any other write takes this first, so a removal never finds more than a round of them ahead of it.
    others: Semaphore,
}

impl Default for LoneWrites {
    fn default() -> Self {
        Self { all: Semaphore::new(AT_ONCE), others: Semaphore::new(AT_ONCE) }
    }
}

impl LoneWrites {
    pub async fn removal<T>(&self, write: impl Future<Output = T>) -> T {
        let _turn = self.all.acquire().await;
        write.await
    }

    pub async fn other<T>(&self, write: impl Future<Output = T>) -> T {
        let _turn = self.others.acquire().await;
        self.removal(write).await
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn eight_go_at_once_and_a_removal_takes_the_next_turn() {
        let (writes, start) = (LoneWrites::default(), Instant::now());
        let write = async || {
            sleep(Duration::from_secs(1)).await;
            start.elapsed().as_secs()
        };
        let others = join_all((0..40).map(|_| writes.other(write())));
        let removal = async {
            sleep(Duration::from_millis(1)).await;
            writes.removal(write()).await
        };
        let (others, removal) = tokio::join!(others, removal);
        assert_eq!((others.iter().filter(|&&end| end == 1).count(), removal), (AT_ONCE, 2));
    }
}
