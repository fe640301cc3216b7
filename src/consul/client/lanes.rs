//! Keeps the connections to all of Consul's addresses within the limit on open files.
//!
//! A lane is one address's share of those files. Each address gets the widest lane that is still
//! available. An address with a lane of its own never waits for another address.
//!
//! Every connection in a pool also has its buffers. So only the first few agents get wide lanes,
//! and beyond the first few hundred, enough files are saved for every agent to keep its poll's.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::{
    pools::Pools,
    route::{KeptSocket, Route},
};

/// How many requests a lane carries at once besides the poll: writes, and a read of the catalog.
const WIDE: u32 = 9;
const NARROW: u32 = 2;
/// The poll's connection, and one that is on its way back to its pool.
const BESIDES: u32 = 2;
const MOST_WIDE: usize = 64;
/// This many lanes take their files whatever is left for others.
const FIRST_COMERS: usize = 512;
/// Kubernetes' own limit on nodes.
const MOST_AGENTS: usize = 5000;

pub struct Lanes {
    files: Arc<Semaphore>,
    /// Below this many free files, lanes are narrow.
    scarce: usize,
    shared: Arc<Semaphore>,
    /// Each lane holds a clone, which counts it.
    tally: Arc<()>,
}

pub struct Lane {
    width: Width,
    requests: Arc<Semaphore>,
    polls: KeptSocket,
    _files: Option<OwnedSemaphorePermit>,
    _tally: Arc<()>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Width {
    Wide,
    Narrow,
    /// It keeps the poll's connection, and is otherwise shared.
    PollOnly,
    /// It keeps no connection, and its requests take turns with those of other such addresses.
    Shared,
}

/// Which connection a request takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Connection {
    /// The one that is kept for polls, whose loss is a sign that the agent restarted.
    Poll,
    Any,
    /// A new one, which a load balancer sends somewhere new.
    Fresh,
    /// One for a blocking query, whose file the caller has reserved.
    Held,
}

impl Lanes {
    pub fn new(files: usize) -> Self {
        let shared = files / 4;
        Self {
            files: Semaphore::new(files - shared).into(),
            scarce: (files - shared) / 2,
            shared: Semaphore::new(shared).into(),
            tally: Arc::default(),
        }
    }

    /// Sets files aside for blocking queries: as many as are wanted, up to a quarter of the free ones.
    pub fn reserve(&self, wanted: usize) -> Option<OwnedSemaphorePermit> {
        let count = wanted.min(self.files.available_permits() / 4);
        self.files.clone().try_acquire_many_owned(count.try_into().ok()?).ok()
    }

    pub fn open_for_agent(&self) -> Lane {
        self.open_after(Arc::strong_count(&self.tally) - 1)
    }

    /// A cluster's servers have one lane for all its nodes, so that one is wide however late it opens.
    pub fn open(&self) -> Lane {
        self.open_after(0)
    }

    fn open_after(&self, open: usize) -> Lane {
        let free = self.files.available_permits();
        let (width, requests) = match open {
            ..MOST_WIDE if free > self.scarce => (Width::Wide, Some(WIDE)),
            FIRST_COMERS.. if free + open <= MOST_AGENTS + (NARROW + BESIDES) as usize => {
                (Width::PollOnly, None)
            }
            _ => (Width::Narrow, Some(NARROW)),
        };
        let files =
            self.files.clone().try_acquire_many_owned(requests.map_or(1, |it| it + BESIDES)).ok();
        let own = requests.filter(|_| files.is_some()).map(|it| Semaphore::new(it as usize).into());
        Lane {
            width: if files.is_some() { width } else { Width::Shared },
            requests: own.unwrap_or_else(|| self.shared.clone()),
            polls: KeptSocket::default(),
            _files: files,
            _tally: self.tally.clone(),
        }
    }
}

impl Lane {
    /// Waits for room. The request must end before the permit is dropped.
    pub(super) async fn enter<'a>(
        &'a self,
        pools: &'a Pools,
        connection: Connection,
    ) -> (Route<'a>, Option<SemaphorePermit<'a>>) {
        let pool = match (self.width, connection) {
            (_, Connection::Held) => return (Route::Pooled(&pools.held), None),
            (Width::Shared, _) | (Width::PollOnly, Connection::Any) | (_, Connection::Fresh) => {
                &pools.fresh
            }
            (_, Connection::Poll) => return (Route::Kept(&self.polls, pools), None),
            (Width::Wide, Connection::Any) => &pools.wide,
            (Width::Narrow, Connection::Any) => &pools.narrow,
        };
        (Route::Pooled(pool), self.requests.acquire().await.ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_narrow_as_files_run_short_and_come_back() {
        let lanes = Lanes::new(400);
        let open: Vec<_> = (0..150).map(|_| lanes.open()).collect();
        let count = |width| open.iter().filter(|lane| lane.width == width).count();
        assert_eq!([Width::Wide, Width::Narrow, Width::Shared].map(count), [14, 36, 100]);
        drop(open);
        assert_eq!(lanes.open().width, Width::Wide);
    }

    #[test]
    fn servers_get_a_wide_lane_after_many_agents() {
        let lanes = Lanes::new(100_000);
        let agents: Vec<_> = (0..1000).map(|_| lanes.open_for_agent()).collect();
        assert_eq!((agents[999].width, lanes.open().width), (Width::Narrow, Width::Wide));
    }

    #[test]
    fn five_thousand_agents_keep_their_polls_connections_within_ten_thousand_files() {
        let lanes = Lanes::new(9800);
        let open: Vec<_> = (0..MOST_AGENTS).map(|_| lanes.open_for_agent()).collect();
        let count = |width| open.iter().filter(|lane| lane.width == width).count();
        assert_eq!([Width::Wide, Width::Shared].map(count), [MOST_WIDE, 0]);
    }
}
