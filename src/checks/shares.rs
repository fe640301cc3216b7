//! Shares a limited number of sockets among namespaces, so that one cannot keep another waiting.
//!
//! A share that comes free goes to the namespace that holds the fewest. Where runs may be long, a new
//! run does not wait for that. It takes a share from a namespace that holds more than its part, or
//! from a much longer run in its own namespace.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

/// After this long, status should say why there are no results.
const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct Shares(Arc<Mutex<Pool>>);

/// A claim to one socket, which ends when this is dropped.
pub struct Share {
    shares: Shares,
    namespace: String,
    /// The run's timeout, and a number that is its own.
    rank: Rank,
    is_held: watch::Receiver<bool>,
}

type Rank = (Duration, u64);

struct Pool {
    free: usize,
    issued: u64,
    namespaces: BTreeMap<String, Claims>,
}

#[derive(Default)]
struct Claims {
    waiting: BTreeMap<Rank, watch::Sender<bool>>,
    /// Each with the time by which its run ends.
    holding: BTreeMap<Rank, (Instant, watch::Sender<bool>)>,
}

impl Shares {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Mutex::new(Pool { free: count, issued: 0, namespaces: BTreeMap::new() })))
    }

    /// Asks for a share in turn. It is for pools whose holders all finish soon.
    pub fn queue(&self, namespace: &str) -> Share {
        self.enter(namespace, Duration::ZERO)
    }

    /// Asks for a share for a run of up to `length`, which may be another run's.
    pub fn claim(&self, namespace: &str, length: Duration) -> Share {
        let share = self.enter(namespace, length);
        if !share.is_held() {
            self.pool().take_over(namespace, share.rank);
        }
        share
    }

    fn enter(&self, namespace: &str, length: Duration) -> Share {
        let (mut pool, (sender, is_held)) = (self.pool(), watch::channel(false));
        pool.issued += 1;
        let rank = (length, pool.issued);
        pool.namespaces.entry(namespace.into()).or_default().waiting.insert(rank, sender);
        pool.hand_out();
        Share { shares: self.clone(), namespace: namespace.into(), rank, is_held }
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pool {
    fn hand_out(&mut self) {
        while self.free > 0
            && let Some(claims) = (self.namespaces.values_mut())
                .filter(|claims| !claims.waiting.is_empty())
                .min_by_key(|claims| (claims.holding.len(), claims.waiting.keys().next().copied()))
            && let Some(rank) = claims.waiting.keys().next().copied()
        {
            claims.grant(rank);
            self.free -= 1;
        }
    }

    fn take_over(&mut self, namespace: &str, rank: Rank) {
        let Some(own) = self.namespaces.get(namespace).filter(|c| c.waiting.contains_key(&rank))
        else {
            return;
        };
        let own = own.holding.len();
        let richest = self.namespaces.values_mut().max_by_key(|claims| claims.holding.len());
        let is_freed = match richest.filter(|claims| claims.holding.len() > own + 1) {
            Some(richest) => richest.revoke_one_ending_after(None),
            None => self
                .namespaces
                .get_mut(namespace)
                .is_some_and(|own| own.revoke_one_ending_after(Some(Instant::now() + rank.0 * 2))),
        };
        if let Some(own) = self.namespaces.get_mut(namespace).filter(|_| is_freed) {
            own.grant(rank);
        }
    }
}

impl Claims {
    fn grant(&mut self, rank: Rank) {
        if let Some(sender) = self.waiting.remove(&rank) {
            sender.send_replace(true);
            self.holding.insert(rank, (Instant::now() + rank.0, sender));
        }
    }

    /// Takes the share of the run with the longest timeout, and answers whether it did.
    fn revoke_one_ending_after(&mut self, time: Option<Instant>) -> bool {
        let longest = self.holding.last_entry().filter(|entry| Some(entry.get().0) > time);
        longest.map(|entry| entry.remove().1.send_replace(false)).is_some()
    }
}

impl Share {
    pub fn is_held(&self) -> bool {
        *self.is_held.borrow()
    }

    /// Gives nothing if no socket came free in a minute.
    pub async fn granted(mut self) -> Option<Self> {
        timeout(PATIENCE, self.is_held.wait_for(|&is_held| is_held)).await.ok()?.ok()?;
        Some(self)
    }

    /// Returns when another run has taken the share. The socket must then be closed.
    pub async fn revoked(&mut self) {
        let _ = self.is_held.wait_for(|&is_held| !is_held).await;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut pool = self.shares.pool();
        let Some(claims) = pool.namespaces.get_mut(&self.namespace) else { return };
        claims.waiting.remove(&self.rank);
        let was_held = claims.holding.remove(&self.rank).is_some();
        if claims.waiting.is_empty() && claims.holding.is_empty() {
            pool.namespaces.remove(&self.namespace);
        }
        pool.free += usize::from(was_held);
        pool.hand_out();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    fn held(shares: &[Share]) -> usize {
        shares.iter().filter(|share| share.is_held()).count()
    }

    #[tokio::test]
    async fn a_share_that_comes_free_goes_to_the_namespace_with_the_fewest() {
        let shares = Shares::new(2);
        let mut crowd: Vec<_> = (0..9).map(|_| shares.queue("crowd")).collect();
        let late = shares.queue("late");
        assert!(!late.is_held());
        crowd.remove(0);
        assert_eq!((late.is_held(), held(&crowd)), (true, 1));
    }

    #[tokio::test]
    async fn a_newcomer_takes_its_part_and_no_more() {
        let shares = Shares::new(6);
        let claims = |namespace| (0..9).map(|_| shares.claim(namespace, HOUR)).collect::<Vec<_>>();
        let all = ["a", "b", "c"].map(claims);
        assert_eq!(all.each_ref().map(|shares| held(shares)), [2, 2, 2]);
    }

    #[tokio::test]
    async fn within_a_namespace_only_a_much_shorter_run_takes_anothers_share() {
        let shares = Shares::new(1);
        let mut long = shares.claim("a", HOUR);
        let alike = shares.claim("a", HOUR);
        assert!(long.is_held() && !alike.is_held());
        let short = shares.claim("a", Duration::from_secs(5));
        long.revoked().await;
        assert!(short.is_held());
        drop((long, short));
        assert!(alike.is_held());
    }
}
