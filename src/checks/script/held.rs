//! Holds a container's shells between runs, and lends them to its scripts.
//!
//! A shell runs one script at a time, so no script can touch another's output or processes. One shell
//! is enough for most containers, since their scripts are given different phases. A script that finds
//! it in use for more than a moment opens another in its turn, which is held for as long as it is needed.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use arcstr::ArcStr;
use tokio::{
    sync::{Notify, oneshot},
    task::JoinHandle,
    time::{Instant, sleep, timeout_at},
};

use super::{
    places::{Place, Places},
    shell::Shell,
};
use crate::{
    model::{check_task::CheckTask, time::spread},
    telemetry::Metrics,
};

/// How long a script waits for the runs of others. It is about what opening a stream would take.
const MOMENT: Duration = Duration::from_millis(100);
/// How long it waits for a shell that another has begun to open. If that is failing, each script finds
/// out for itself, and none waits for the others' failures.
const OPENING: Duration = Duration::from_secs(1);
/// A shell is closed once it has gone unused for two of its last script's intervals, and this.
const LINGER: Duration = Duration::from_secs(10);
/// Schedules start on a beat of this length, so that the runs of many containers fall together. Each
/// process on the way to them is then woken once for all.
const BEAT: Duration = Duration::from_millis(250);

/// A pod's UID, and the name of one of its containers.
type Key = (ArcStr, ArcStr);
/// A place, with its shell unless one has to be opened.
pub type Borrowed = (Loan, Option<Box<Shell>>);

pub struct HeldShells(Arc<Shared>);

struct Shared {
    places: Places,
    first_beat: Instant,
    containers: Mutex<HashMap<Key, Weak<Pool>>>,
}

/// The shells of one container. It lasts for as long as any script has a seat or a loan.
struct Pool {
    key: Key,
    shared: Arc<Shared>,
    /// The last beat before its first script was due.
    began: Instant,
    table: Mutex<Table>,
    changed: Notify,
}

#[derive(Default)]
struct Table {
    /// The oldest is lent first, so that a shell which is not needed goes unused.
    slots: BTreeMap<u64, Slot>,
    slots_made: u64,
    /// The numbers of the seats that are taken.
    seats: Vec<u64>,
}

enum Slot {
    /// The container's first shell is to be opened, and has had its turn `since`.
    Opening {
        since: Option<Instant>,
    },
    Lent {
        since: Instant,
    },
    Idle(Idle),
}

/// A task watches an idle shell, so that one which ends gives up its place.
struct Idle {
    /// Dropping it makes the task hand over what it has.
    recall: oneshot::Sender<()>,
    task: JoinHandle<Option<(Place, Option<Box<Shell>>)>>,
    /// The only seat that may use it, since that script may have left a process behind.
    kept_for: Option<u64>,
}

/// One script's part in its container's shells.
pub struct Seat {
    pool: Arc<Pool>,
    number: u64,
    interval: Duration,
    has_phase: bool,
}

/// A place that is in use. Dropping it gives the place up.
pub struct Loan {
    place: Place,
    is_first: bool,
    ticket: Ticket,
}

/// Removes a slot that is dropped while it is lent.
struct Ticket {
    pool: Arc<Pool>,
    slot: u64,
    seat: u64,
    interval: Duration,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl HeldShells {
    pub fn new(places: usize, metrics: &Metrics) -> Self {
        Self(Arc::new(Shared {
            places: Places::new(places, metrics),
            first_beat: Instant::now(),
            containers: Mutex::default(),
        }))
    }

    pub fn seat(&self, task: &CheckTask) -> Seat {
        let key = (task.pod_uid.clone(), task.check.container.clone());
        let mut containers = lock(&self.0.containers);
        let pool = containers.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let pool = Arc::new(Pool {
                key: key.clone(),
                shared: self.0.clone(),
                began: self.0.beat_before(Instant::now() + task.delay),
                table: Mutex::default(),
                changed: Notify::new(),
            });
            containers.insert(key, Arc::downgrade(&pool));
            pool
        });
        drop(containers);
        let number = {
            let seats = &mut lock(&pool.table).seats;
            let number = (0..u64::MAX).find(|number| !seats.contains(number)).unwrap_or_default();
            seats.push(number);
            number
        };
        Seat { pool, number, interval: task.check.interval, has_phase: false }
    }
}

impl Shared {
    fn beat_before(&self, time: Instant) -> Instant {
        let past = (time - self.first_beat).as_nanos() % BEAT.as_nanos();
        time - Duration::from_nanos(past.try_into().unwrap_or_default())
    }
}

impl Seat {
    pub fn has_neighbours(&self) -> bool {
        lock(&self.pool.table).seats.len() > 1
    }

    /// A time at which this script should be due, so that no other of its container is. It is given once.
    pub fn take_phase(&mut self) -> Option<Instant> {
        (!std::mem::replace(&mut self.has_phase, true))
            .then(|| self.pool.began + spread(self.interval, self.number))
    }

    /// Gives an idle shell, or the container's first place. It waits a moment for the runs of other
    /// scripts, and until `deadline` for a first shell whose turn has yet to come.
    pub async fn borrow(&self, deadline: Instant) -> Option<Borrowed> {
        let mut moment_ends = None;
        loop {
            let changed = self.pool.changed.notified();
            if let Some(borrowed) = self.take_idle().await {
                return Some(borrowed);
            }
            let until = {
                let mut table = lock(&self.pool.table);
                if table.slots.is_empty() {
                    let place = self.pool.shared.places.take_first()?;
                    let ticket = self.ticket(table.add(Slot::Opening { since: None }));
                    return Some((Loan { place, is_first: true, ticket }, None));
                }
                let worth_waiting = table.slots.values().filter_map(|slot| match slot {
                    Slot::Opening { since } => Some(since.map_or(deadline, |it| it + OPENING)),
                    Slot::Lent { since } => {
                        let end = *moment_ends.get_or_insert_with(|| Instant::now() + MOMENT);
                        Some(end.min(*since + MOMENT))
                    }
                    Slot::Idle(idle) => idle.is_for(self.number).then_some(deadline),
                });
                worth_waiting.max()?.min(deadline)
            };
            timeout_at(until, changed).await.ok()?;
        }
    }

    /// Waits for an idle shell, however long that takes.
    pub async fn next_free(&self) -> Borrowed {
        loop {
            let changed = self.pool.changed.notified();
            match self.take_idle().await {
                Some(borrowed) => return borrowed,
                None => changed.await,
            }
        }
    }

    /// Waits until no shell of the container is in use or being opened, so that none will come free.
    pub async fn await_rest(&self) {
        loop {
            let changed = self.pool.changed.notified();
            if lock(&self.pool.table).slots.values().all(|slot| matches!(slot, Slot::Idle(_))) {
                return;
            }
            changed.await;
        }
    }

    /// A place for one more shell, if there is one to be had.
    pub fn add_place(&self) -> Option<Loan> {
        let place = self.pool.shared.places.take()?;
        let slot = lock(&self.pool.table).add(Slot::Lent { since: Instant::now() });
        Some(Loan { place, is_first: false, ticket: self.ticket(slot) })
    }

    async fn take_idle(&self) -> Option<Borrowed> {
        loop {
            let (slot, Idle { recall, task, .. }) = lock(&self.pool.table).lend(self.number)?;
            let ticket = self.ticket(slot);
            drop(recall);
            if let Ok(Some((place, shell))) = task.await {
                return Some((Loan { place, is_first: false, ticket }, shell));
            }
        }
    }

    fn ticket(&self, slot: u64) -> Ticket {
        Ticket { pool: self.pool.clone(), slot, seat: self.number, interval: self.interval }
    }
}

impl Loan {
    /// Whether the container had no place. That can befall every container at once.
    pub fn is_first(&self) -> bool {
        self.is_first
    }

    /// Says that a stream is being opened, so that others no longer wait for as long as a turn takes.
    pub fn begin_opening(&self) {
        let Ticket { pool, slot, .. } = &self.ticket;
        if let Some(Slot::Opening { since }) = lock(&pool.table).slots.get_mut(slot) {
            *since = Some(Instant::now());
        }
        pool.changed.notify_waiters();
    }

    /// Says that the shell has been opened, so that others no longer wait for more than a moment.
    pub fn begin_run(&self) {
        let Ticket { pool, slot, .. } = &self.ticket;
        lock(&pool.table).slots.insert(*slot, Slot::Lent { since: Instant::now() });
        pool.changed.notify_waiters();
    }

    /// A shell that is due to be replaced is closed, and its place is kept for the next.
    pub fn give_back(self, shell: Box<Shell>) {
        let Self { mut place, ticket, .. } = self;
        let mut shell = shell.is_worth_holding().then_some(shell);
        let kept_for = shell.as_ref().filter(|shell| !shell.is_clear()).map(|_| ticket.seat);
        let mut table = lock(&ticket.pool.table);
        table.forget_closed();
        let is_spare = kept_for.is_none() && table.has_idle_for_all();
        let has_left = !table.seats.contains(&ticket.seat);
        if has_left || (is_spare && ticket.pool.shared.places.are_short()) {
            return;
        }
        place.count();
        let (recall, recalled) = oneshot::channel();
        let unused = sleep(ticket.interval * 2 + LINGER);
        let task = tokio::spawn(async move {
            let ended = async {
                match &mut shell {
                    Some(shell) => shell.changed().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                () = ended => return None,
                _ = recalled => {}
                () = unused => return None,
            }
            Some((place, shell))
        });
        table.slots.insert(ticket.slot, Slot::Idle(Idle { recall, task, kept_for }));
    }
}

impl Table {
    fn add(&mut self, slot: Slot) -> u64 {
        self.slots_made += 1;
        self.slots.insert(self.slots_made, slot);
        self.slots_made
    }

    /// A shell that is kept for this seat goes first, which leaves the rest to the others.
    fn lend(&mut self, seat: u64) -> Option<(u64, Idle)> {
        self.forget_closed();
        let usable = self.slots.iter().filter_map(|(number, slot)| match slot {
            Slot::Idle(idle) if idle.is_for(seat) => Some((idle.kept_for.is_none(), *number)),
            _ => None,
        });
        let (_, number) = usable.min()?;
        match self.slots.insert(number, Slot::Lent { since: Instant::now() })? {
            Slot::Idle(idle) => Some((number, idle)),
            Slot::Opening { .. } | Slot::Lent { .. } => None,
        }
    }

    fn has_idle_for_all(&self) -> bool {
        self.slots.values().any(|slot| matches!(slot, Slot::Idle(Idle { kept_for: None, .. })))
    }

    fn forget_closed(&mut self) {
        self.slots.retain(|_, slot| !matches!(slot, Slot::Idle(idle) if idle.recall.is_closed()));
    }
}

impl Idle {
    fn is_for(&self, seat: u64) -> bool {
        self.kept_for.is_none_or(|only| only == seat)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let slots = &mut lock(&self.pool.table).slots;
        if !matches!(slots.get(&self.slot), Some(Slot::Idle(_))) {
            slots.remove(&self.slot);
        }
        self.pool.changed.notify_waiters();
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let (mut table, own) = (lock(&self.pool.table), Some(self.number));
        table.seats.retain(|&seat| seat != self.number);
        table.slots.retain(|_, slot| !matches!(slot, Slot::Idle(idle) if idle.kept_for == own));
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let mut containers = lock(&self.shared.containers);
        if containers.get(&self.key).is_some_and(|pool| pool.strong_count() == 0) {
            containers.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests;
