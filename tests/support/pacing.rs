//! Lets a test start only when the machine has time for it.
//!
//! Tests mostly wait, so many fit side by side. No fixed number suits every machine, because too many
//! starve each other until the controller's own deadlines pass. Beyond the few that always run, a test
//! starts only after a spell in which the processors were partly idle.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

/// How many run however busy the machine is. The chart suite may have another suite beside it.
const ALWAYS: usize = if matches!(env!("CARGO_CRATE_NAME").as_bytes(), b"chart") { 1 } else { 4 };
/// A container may have a quota of processors and still see the whole machine's idle time.
const MOST_PER_PROCESSOR: usize = 5;
const SPELL: Duration = Duration::from_millis(500);
const IDLE_PERCENT: u64 = 10;

static RUNNING: AtomicUsize = AtomicUsize::new(0);
static DOOR: Mutex<()> = Mutex::new(());

struct Place;

impl Place {
    fn take() -> Self {
        let _first_in_line = DOOR.lock().unwrap();
        while RUNNING.load(Relaxed) >= ALWAYS && !has_room_after_a_spell() {}
        RUNNING.fetch_add(1, Relaxed);
        Self
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Relaxed);
    }
}

/// Waits until the calling test may start. It keeps its place until its thread ends.
pub(super) fn await_place() {
    thread_local!(static PLACE: Place = Place::take());
    // A thread that a test has spawned has no name, and shares that test's place.
    if thread::current().name().is_some() {
        PLACE.with(|_| ());
    }
}

fn has_room_after_a_spell() -> bool {
    let before = ticks();
    thread::sleep(SPELL);
    let (Some(before), Some(after)) = (before, ticks()) else { return false };
    let most = MOST_PER_PROCESSOR * thread::available_parallelism().map_or(1, usize::from);
    RUNNING.load(Relaxed) < most
        && after.idle.saturating_sub(before.idle) * 100
            > after.all.saturating_sub(before.all) * IDLE_PERCENT
}

struct Ticks {
    idle: u64,
    all: u64,
}

/// The time of all processors since the machine started. Only Linux tells it.
fn ticks() -> Option<Ticks> {
    let stat = std::fs::read_to_string("/proc/stat").ok()?;
    let columns: Vec<u64> = stat.split_whitespace().skip(1).take(8).flat_map(str::parse).collect();
    Some(Ticks { idle: *columns.get(3)?, all: columns.iter().sum() })
}
