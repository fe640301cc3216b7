//! Connects the engine to the outside. A replica stands by until it holds the Lease, leads until it
//! loses the Lease, and then stands by again.

mod clock;
mod leader;
mod parts;
mod questions;
mod renewal;

use std::{pin::pin, sync::Arc};

use tokio::{sync::Notify, task::JoinSet};

use self::leader::Leader;
pub use self::{
    parts::{Controller, Fatal},
    questions::{Desk, Questions},
};
use crate::{
    engine::Cache,
    kubernetes::{Elector, Term, Watches},
    unwatched::Unwatched,
};

impl Controller {
    /// Runs until it is dropped, which stops every call in flight and deregisters nothing.
    pub async fn run(
        &self,
        elector: &mut Elector,
        mut questions: Questions,
    ) -> Result<std::convert::Infallible, Fatal> {
        let mut watches = Watches::start(&self.kubernetes, &self.settings);
        let mut cache = Cache::default();
        while !watches.have_listed() {
            cache.apply(watches.next().await.ok_or(Fatal::WatchDied)?);
        }
        loop {
            tracing::info!("standing by");
            let term = self.stand_by(elector, &mut watches, &mut cache).await?;
            tracing::info!("leading");
            self.consul.begin_term().await;
            let pulse = Arc::new(Notify::new());
            let renewal = renewal::start(elector.clone(), term.clone(), pulse.clone())?;
            let mut beside = self.start_imports(&term);
            self.start_unwatched(&term, &mut beside);
            let mut leader = Leader::new(self, elector, term.clone(), cache, &mut questions);
            tokio::select! {
                ended = renewal => ended?,
                Some(ended) = beside.join_next() => ended?.map_or(Ok(()), |()| Err(Fatal::WatchDied))?,
                Some(fatal) = term.clone().guard(leader.run(&mut watches, &pulse)) => return Err(fatal),
            }
            tracing::warn!("lost the Lease");
            beside.shutdown().await;
            self.metrics.imports.clear();
            self.metrics.clear_unwatched();
            cache = leader.resign();
        }
    }

    /// A task of its own, so that it and the engine never wait for each other. It gives nothing when
    /// the term ends.
    fn start_imports(&self, term: &Term) -> JoinSet<Option<()>> {
        let (imports, kubernetes, consul) =
            (self.imports.clone(), self.kubernetes.clone(), self.consul.clone());
        let (settings, metrics, term) = (self.settings.clone(), self.metrics.clone(), term.clone());
        JoinSet::from_iter([term.clone().guard(async move {
            imports.run(&kubernetes, &consul, &settings, &metrics, &term).await;
        })])
    }

    /// An installation that watches every namespace has none to report.
    fn start_unwatched(&self, term: &Term, tasks: &mut JoinSet<Option<()>>) {
        if self.reports_unwatched && !self.settings.namespaces.is_empty() {
            let (kubernetes, former) = (self.kubernetes.clone(), self.former.clone());
            let (settings, metrics) = (self.settings.clone(), self.metrics.clone());
            let serves_imports = self.imports.is_enabled;
            tasks.spawn(term.clone().guard(async move {
                let (kubernetes, settings, metrics) = (&kubernetes, &*settings, &*metrics);
                Unwatched {
                    kubernetes,
                    settings,
                    metrics,
                    serves_imports,
                    former: former.as_ref(),
                }
                .run()
                .await;
            }));
        }
    }

    /// Keeps the cache current, and writes nothing, until the Lease is ours.
    async fn stand_by(
        &self,
        elector: &mut Elector,
        watches: &mut Watches,
        cache: &mut Cache,
    ) -> Result<Term, Fatal> {
        let mut election = pin!(elector.acquire(|| self.readiness.reached()));
        loop {
            tokio::select! {
                term = &mut election => return Ok(term),
                update = watches.next() => cache.apply(update.ok_or(Fatal::WatchDied)?),
            }
        }
    }
}
