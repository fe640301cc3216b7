//! Watches and marks our resources in the whole cluster, for an installation that
//! serves only some namespaces.

use std::{fmt::Debug, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{
    Api, Resource,
    api::{Patch, PatchParams},
    runtime::watcher::{self, Event},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    call::{CallError, with_deadline},
    client::KubeClient,
    stored::Stored,
};
use crate::model::resource::{Document, Meta};

/// The server ends each watch after this long, which must be less than the client's read timeout.
const WATCH_SECONDS: u32 = 50;
const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// An installation with RBAC of its own may never get the right, and must not fill the log.
const AFTER_REFUSAL: Duration = Duration::from_mins(10);

/// The little that is kept of an object that is not ours to serve.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    pub meta: Meta,
    pub observed_generation: i64,
    pub conditions: Vec<Condition>,
}

impl From<Document> for Outline {
    fn from(Document { metadata, status, .. }: Document) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Used {
            observed_generation: i64,
            conditions: Vec<Condition>,
        }
        let used = status.and_then(|status| serde_json::from_str(status.get()).ok());
        let Used { observed_generation, conditions } = used.unwrap_or_default();
        Self { meta: (&metadata).into(), observed_generation, conditions }
    }
}

impl KubeClient {
    pub fn outlines<K>(&self) -> BoxStream<'static, Event<Outline>>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
    {
        let config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(100);
        let events = watcher::watcher(Api::<Stored<K>>::all(self.watching.clone()), config);
        let outline = |stored: Stored<K>| Outline::from(stored.document());
        let events = events.filter_map(move |event| async move {
            match event {
                Ok(Event::Init) => Some(Event::Init),
                Ok(Event::InitApply(it)) => Some(Event::InitApply(outline(it))),
                Ok(Event::InitDone) => Some(Event::InitDone),
                Ok(Event::Apply(it)) => Some(Event::Apply(outline(it))),
                Ok(Event::Delete(it)) => Some(Event::Delete(outline(it))),
                Err(error) => {
                    tokio::time::sleep(complain(&K::plural(&()), &error)).await;
                    None
                }
            }
        });
        events.boxed()
    }

    /// Merges these fields into the status, if the object is still the version in `meta`.
    pub async fn merge_status<K>(&self, meta: &Meta, status: Value) -> Result<(), CallError>
    where
        K: Resource<DynamicType = ()> + Clone + Debug,
    {
        let patch = json!({"metadata": {"resourceVersion": meta.version}, "status": status});
        let api = Api::<Stored<K>>::namespaced(self.client.clone(), &meta.key.namespace);
        let params =
            PatchParams { field_manager: Some("proconsul".into()), ..PatchParams::default() };
        with_deadline(api.patch_status(&meta.key.name, &params, &Patch::Merge(patch)))
            .await
            .map(drop)
    }
}

/// Answers with how long to wait before the next try.
fn complain(kind: &str, error: &watcher::Error) -> Duration {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
            if status.code == 403 =>
        {
            tracing::warn!(
                "cannot report {kind} in namespaces that are not watched; grant list and watch on \
                 them in the whole cluster, or set --report-unwatched=false"
            );
            AFTER_REFUSAL
        }
        // The engine's own watches tell of an outage.
        _ => {
            tracing::debug!(kind, "cannot watch the other namespaces: {error}");
            AFTER_FAILURE
        }
    }
}
