//! One watch. Each change becomes an update to the engine's cache.

use std::{collections::BTreeSet, fmt::Debug, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::call::CallError;
use crate::{
    engine::{Change, Update},
    model::key::Key,
};

/// The server ends each watch after this long, so one that stalls is noticed 5 s later.
const WATCH_SECONDS: u32 = 20;
/// A page is in memory twice, as text and as objects.
const PAGE: u32 = 100;
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

pub struct Watch<K, T> {
    pub number: u64,
    pub api: Api<K>,
    pub config: watcher::Config,
    pub on_refusal: OnRefusal,
    pub wrap: fn(Change<T>) -> Update,
    pub sender: mpsc::Sender<News>,
}

/// What a watch does while it lacks its rights. It keeps trying in either case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnRefusal {
    /// Nothing can be done without these objects.
    Wait,
    /// The engine goes on without them, and says so.
    Tell,
}

pub struct News {
    pub watch: u64,
    pub update: Update,
    /// It ends a list, or says that there can be none.
    pub is_whole: bool,
}

impl<K, T> Watch<K, T>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    T: From<K>,
{
    pub async fn run(self) {
        let Self { number, api, config, on_refusal, wrap, sender } = self;
        let (url, namespace) = (api.resource_url().to_owned(), api.namespace().map(str::to_owned));
        let config = config.timeout(WATCH_SECONDS).page_size(PAGE);
        let open = || watcher::watcher(api.clone(), config.clone()).boxed();
        let mut events = open();
        // What a list lacks is passed on only when it is whole, or what it had yet to reach would seem gone.
        let mut keys = BTreeSet::new();
        let mut pause = Duration::ZERO;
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
                    let Some(why) = refusal.filter(|_| on_refusal == OnRefusal::Tell) else {
                        continue;
                    };
                    events = open();
                    Change::Forbidden { namespace: namespace.clone(), why: why.to_string() }
                }
            };
            if !matches!(change, Change::Forbidden { .. } | Change::Found(_)) {
                pause = Duration::ZERO;
            }
            let is_whole = matches!(change, Change::Listed { .. } | Change::Forbidden { .. });
            if sender.send(News { watch: number, update: wrap(change), is_whole }).await.is_err() {
                return;
            }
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
