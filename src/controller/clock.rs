//! The time that the engine is given. It is the wall clock at the start of a term, advanced by the
//! monotonic clock. Setting the system's clock therefore ends no grace period and no countdown.

use k8s_openapi::jiff;
use tokio::time::Instant;

use crate::model::time::Timestamp;

pub struct Clock {
    wall: Timestamp,
    monotonic: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { wall: jiff::Timestamp::now().into(), monotonic: Instant::now() }
    }

    pub fn now(&self) -> Timestamp {
        self.wall + self.monotonic.elapsed()
    }

    pub fn instant_of(&self, time: Timestamp) -> Instant {
        self.monotonic + time.since(self.wall)
    }
}
