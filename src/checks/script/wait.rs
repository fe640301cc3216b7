//! What one run waits for before it opens a stream, and for how long.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::{held::Seat, openings::Opening, streams::Streams};
use crate::model::check_task::CheckTask;

const LONGEST_TURN: Duration = Duration::from_secs(30);

/// Once a deadline has passed, the run opens its stream all the same.
#[derive(Clone, Copy)]
pub struct Wait<'a> {
    streams: &'a Streams,
    task: &'a CheckTask,
    pub turn_by: Instant,
    /// A busy node is not helped by one more stream, so only the TTL ends this wait.
    room_by: Instant,
}

impl<'a> Wait<'a> {
    /// A wait takes at most a quarter of the time that the last result has to spare.
    pub fn begin(streams: &'a Streams, task: &'a CheckTask) -> Self {
        let (now, check) = (Instant::now(), &task.check);
        let spare = check.ttl().unwrap_or_default().saturating_sub(check.period()) / 4;
        Self { streams, task, turn_by: now + LONGEST_TURN.min(spare), room_by: now + spare }
    }

    /// For a script that has no stream, as every script may at once.
    pub async fn for_first_stream(self) -> Option<Opening> {
        self.streams.await_turn(self.turn_by - Instant::now()).await;
        self.for_room().await
    }

    /// For a script that can have none of its container's held shells just now.
    pub async fn for_stream_beside(self, seat: &Seat, is_first: bool) -> Option<Opening> {
        let latest = self.turn_by.min(Instant::now() + self.task.check.interval);
        tokio::select! {
            biased;
            () = seat.await_rest() => {}
            _ = timeout_at(latest, self.streams.await_overtaking()) => {}
        }
        if is_first { self.for_first_stream().await } else { self.for_room().await }
    }

    async fn for_room(self) -> Option<Opening> {
        let opening = self.streams.openings.enter(&self.task.node, &self.task.pod_uid);
        timeout_at(self.room_by, opening).await.ok()
    }
}
