//! Watches pods, nodes, `ServiceRegistration`s and `CheckRestart`s. Each change becomes an update to
//! the engine's cache.

use std::{collections::BTreeSet, fmt::Debug, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    call::CallError,
    client::{KubeClient, scoped},
    node::ApiNode,
    pod::ApiPod,
    stored::Stored,
};
use crate::{
    api::{CheckRestart, ServiceRegistration},
    engine::{Change, Update},
    model::key::Key,
};

/// The server ends each watch after this long, so one that stalls is noticed 5 s later.
const WATCH_SECONDS: u32 = 20;
/// A page is in memory twice, as text and as objects.
const PAGE: u32 = 100;
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

pub struct Watches {
    tasks: JoinSet<()>,
    news: mpsc::Receiver<News>,
    /// How many watches have yet to complete their first list.
    unlisted: usize,
}

struct News {
    update: Update,
    is_first_list: bool,
}

impl Watches {
    /// With no `namespaces`, all are watched.
    pub fn start(cluster: &KubeClient, namespaces: &[String]) -> Self {
        let (sender, news) = mpsc::channel(64);
        let mut tasks = JoinSet::new();
        let client = || cluster.watching.clone();
        tasks.spawn(watch(Api::<ApiNode>::all(client()), Update::Node, sender.clone()));
        let everywhere = namespaces.is_empty().then_some(None);
        for scope in namespaces.iter().map(|name| Some(name.as_str())).chain(everywhere) {
            tasks.spawn(watch(scoped::<ApiPod>(client(), scope), Update::Pod, sender.clone()));
            tasks.spawn(watch(
                scoped::<Stored<ServiceRegistration>>(client(), scope),
                |change| Update::Registration(Box::new(change)),
                sender.clone(),
            ));
            let policies = scoped::<Stored<CheckRestart>>(client(), scope);
            tasks.spawn(watch(policies, |change| Update::Policy(Box::new(change)), sender.clone()));
        }
        Self { unlisted: tasks.len(), tasks, news }
    }

    /// Whether the updates so far add up to the whole cluster.
    pub fn have_listed(&self) -> bool {
        self.unlisted == 0
    }

    /// Gives nothing only if a watch has died. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Update> {
        let news = tokio::select! {
            news = self.news.recv() => news?,
            _ = self.tasks.join_next() => return None,
        };
        self.unlisted -= usize::from(news.is_first_list);
        Some(news.update)
    }
}

async fn watch<K, T>(api: Api<K>, wrap: fn(Change<T>) -> Update, sender: mpsc::Sender<News>)
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    T: From<K>,
{
    let (url, namespace) = (api.resource_url().to_owned(), api.namespace().map(str::to_owned));
    let config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE);
    let open = || watcher::watcher(api.clone(), config.clone()).boxed();
    let mut events = open();
    // What a list lacks is passed on only when it is whole, or what it had yet to reach would seem gone.
    let mut keys = BTreeSet::new();
    let (mut has_listed, mut pause) = (false, Duration::ZERO);
    while let Some(event) = events.next().await {
        let change = match event {
            Ok(Event::Init) => {
                keys.clear();
                continue;
            }
            Ok(Event::InitApply(object)) => {
                keys.insert(Key::of(object.meta()));
                Change::Found(object.into())
            }
            Ok(Event::InitDone) => {
                Change::Listed { namespace: namespace.clone(), keys: std::mem::take(&mut keys) }
            }
            Ok(Event::Apply(object)) => Change::Applied(object.into()),
            Ok(Event::Delete(object)) => Change::Deleted(Key::of(object.meta())),
            Err(error) => {
                let refusal = failure(&url, error).filter(|error| error.code() == Some(403));
                pause = (pause * 2).clamp(LONGEST_PAUSE / 16, LONGEST_PAUSE);
                tokio::time::sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
                // A namespace that is deleted takes our right to its pods with it, and must not
                // keep the others from being served.
                let Some((namespace, why)) =
                    namespace.clone().zip(refusal).filter(|_| url.ends_with("/pods"))
                else {
                    continue;
                };
                events = open();
                Change::Forbidden { namespace, why: why.to_string() }
            }
        };
        if !matches!(change, Change::Forbidden { .. } | Change::Found(_)) {
            pause = Duration::ZERO;
        }
        let is_whole = matches!(change, Change::Listed { .. } | Change::Forbidden { .. });
        let is_first_list = is_whole && !std::mem::replace(&mut has_listed, true);
        if sender.send(News { update: wrap(change), is_first_list }).await.is_err() {
            return;
        }
    }
}

/// Logs a failure, and gives back that of a call.
fn failure(url: &str, error: watcher::Error) -> Option<CallError> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        WatchError(status) if status.code == 410 => {
            tracing::debug!(url, "the watch fell behind, and lists again");
        }
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
            let error = CallError::from(error);
            if error.code() == Some(404) {
                tracing::error!(
                    url,
                    "the CRDs are not installed; run: proconsul crds | kubectl apply -f -"
                );
            } else {
                tracing::warn!(url, "cannot watch: {error}");
            }
            return Some(error);
        }
        error => tracing::warn!(url, "cannot watch: {error}"),
    }
    None
}
