//! The catalog sync's direction `toK8S`: an `ExternalName` Service for every name in Consul.
//!
//! There is no object to reconcile, only two lists to compare. So this is one loop, which makes a pass
//! when either list changes. It makes none before it has both.

mod hold;
mod pass;
mod plan;

use std::time::Duration;

use futures::StreamExt;
use kube::runtime::reflector::Store;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use self::pass::Passes;
use super::{objects::Service, parts::Parts};
use crate::{
    consul::{NameWatch, Names},
    model::{problem::Problem, sync_catalog::ToKubernetes},
    telemetry::ExternalNameCounts,
};

/// The least time between two passes.
const GAP: Duration = Duration::from_millis(500);
/// How soon a pass is made again if the last one left something undone.
const RETRY: Duration = Duration::from_secs(5);

type Latest = Option<Result<Names, Problem>>;

/// Ends only if the watch of Services does.
pub async fn run(parts: &Parts, sync: &ToKubernetes, namespace: &str) {
    let Ok(discovery) = parts.discovery(&sync.cluster) else { return };
    let reader = discovery.reader(None);
    let (services, events) = parts.kubernetes.reflect::<Service>(Some(namespace), "");
    let (news, latest) = watch::channel(Latest::None);
    let mut names = NameWatch::new(reader.clone(), None);
    let following = async {
        loop {
            let new = names.next().await;
            if let Err(problem) = &new
                && !matches!(&*news.borrow(), Some(Err(old)) if old.reason == problem.reason)
            {
                tracing::warn!("keeping the ExternalName Services as they are: {problem}");
            }
            news.send_replace(Some(new));
        }
    };
    tokio::select! {
        () = following => {}
        () = events.for_each(|_| async { news.send_modify(|_| ()) }) => {}
        () = keep(parts, Passes::new(sync, reader, parts.api(namespace)), &services, latest) => {}
    }
}

async fn keep(
    parts: &Parts,
    mut passes: Passes<'_>,
    services: &Store<Service>,
    mut latest: watch::Receiver<Latest>,
) {
    // Until the Services can be listed, the sync as a whole counts as one failure.
    let unstarted = ExternalNameCounts { failed: 1, ..ExternalNameCounts::default() };
    parts.metrics.imports.show_external_names(unstarted);
    if services.wait_until_ready().await.is_err() {
        return;
    }
    loop {
        let (names, services) = (latest.borrow_and_update().clone(), services.state());
        let (counts, has_reviews) = if let Some(Ok(names)) = names {
            (passes.run(&names, &services).await, passes.has_reviews(&names))
        } else {
            let held = services.iter().filter(|service| plan::is_ours(service)).count();
            (ExternalNameCounts { held, ..unstarted }, false)
        };
        parts.metrics.imports.show_external_names(counts);
        sleep(GAP).await;
        if !has_reviews {
            let patience = if counts.held + counts.failed > 0 { RETRY } else { Duration::MAX };
            timeout(patience, latest.changed()).await.ok();
        }
    }
}
