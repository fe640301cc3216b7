//! Watches any kind into one of `kube`'s stores, for the controllers that run beside the engine.

use std::{fmt::Debug, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Resource,
    runtime::{
        reflector::{self, Store},
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;

use super::{
    call::CallError,
    client::{KubeClient, scoped},
};

/// The server ends each watch after this long, which must be less than the client's read timeout.
const WATCH_SECONDS: u32 = 20;
const PAUSE: Duration = Duration::from_secs(2);

impl KubeClient {
    /// Gives a store, and the events that fill it as they are taken. With no namespace it has the
    /// objects of all. A watch that fails is logged and tried again.
    pub fn reflect<K>(
        &self,
        namespace: Option<&str>,
        labels: &str,
    ) -> (Store<K>, BoxStream<'static, Event<K>>)
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + DeserializeOwned + Debug + Send + Sync + 'static,
    {
        let (store, writer) = reflector::store();
        let config = watcher::Config::default().timeout(WATCH_SECONDS).labels(labels);
        let events = watcher::watcher(scoped(self.watching.clone(), namespace), config);
        let events = reflector::reflector(writer, events).filter_map(|event| async {
            match event {
                Ok(event) => return Some(event),
                Err(error) => complain(&K::plural(&()), error),
            }
            tokio::time::sleep(PAUSE.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
            None
        });
        (store, events.boxed())
    }
}

fn complain(kind: &str, error: watcher::Error) {
    match error {
        watcher::Error::WatchError(status) if status.code == 410 => {
            tracing::debug!(kind, "the watch fell behind, and lists again");
        }
        watcher::Error::InitialListFailed(error) => match CallError::from(error) {
            error if error.code() == Some(404) => tracing::error!(
                kind,
                "the CRD is not installed; run: proconsul crds | kubectl apply -f -"
            ),
            error => tracing::warn!(kind, "cannot watch: {error}"),
        },
        error => tracing::warn!(kind, "cannot watch: {error}"),
    }
}
