//! Counts the places for held shells, of which `--max-held-shells` sets the number.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

use crate::telemetry::Metrics;

/// A container that was refused a place asks again at its next run, which is at most this far off.
const ASKS_AGAIN: Duration = Duration::from_mins(1);

pub struct Places {
    free: Arc<Semaphore>,
    held: Gauge,
    /// When a container that had no place was last refused one.
    refused: Mutex<Option<Instant>>,
}

/// The right to hold a shell between runs.
pub struct Place {
    _permit: OwnedSemaphorePermit,
    held: Gauge,
    is_counted: bool,
}

impl Places {
    pub fn new(count: usize, metrics: &Metrics) -> Self {
        metrics.max_held_shells.set(count.try_into().unwrap_or(i64::MAX));
        Self {
            free: Arc::new(Semaphore::new(count)),
            held: metrics.held_shells.clone(),
            refused: Mutex::default(),
        }
    }

    /// For a container that has none.
    pub fn take_first(&self) -> Option<Place> {
        let place = self.take();
        if place.is_none() {
            *self.refused() = Some(Instant::now());
        }
        place
    }

    pub fn take(&self) -> Option<Place> {
        let permit = self.free.clone().try_acquire_owned().ok()?;
        Some(Place { _permit: permit, held: self.held.clone(), is_counted: false })
    }

    /// Whether some container has to do without a place.
    pub fn are_short(&self) -> bool {
        self.refused().is_some_and(|at| at.elapsed() <= ASKS_AGAIN)
    }

    fn refused(&self) -> MutexGuard<'_, Option<Instant>> {
        self.refused.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Place {
    /// A place shows in the metric only once a shell has been held in it.
    pub fn count(&mut self) {
        if !std::mem::replace(&mut self.is_counted, true) {
            self.held.inc();
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if self.is_counted {
            self.held.dec();
        }
    }
}
