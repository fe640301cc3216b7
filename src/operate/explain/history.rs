//! What Kubernetes still has on record of a pod's name: the policies' restarts, and Events.

use kube::api::ListParams;
use serde::Serialize;
use serde_json::Value;

use crate::{
    api::PastRestart,
    engine::Cache,
    kubernetes::{Collection, KubeClient},
    operate::json::{key_of, text},
};

const EVENTS: usize = 6;

/// Both lists have the oldest first.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub past_restarts: Vec<Restart>,
    pub events: Vec<Event>,
    /// Where the latest record was found.
    #[serde(skip)]
    pub namespace: Option<String>,
    /// Why the Events could not be read.
    #[serde(skip)]
    pub gap: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Restart {
    pub policy: String,
    #[serde(flatten)]
    pub record: PastRestart,
}

#[derive(Debug, Serialize)]
pub struct Event {
    pub time: String,
    pub reason: String,
    pub message: String,
    /// The UID of the pod that then had the name.
    pub uid: String,
}

impl History {
    pub async fn read(
        kube: &KubeClient,
        cache: &Cache,
        namespace: Option<&str>,
        pod: &str,
    ) -> Self {
        let about = format!("involvedObject.kind=Pod,involvedObject.name={pod}");
        let listed =
            kube.list_json(Collection::EVENTS, namespace, ListParams::default().fields(&about));
        let (mut events, gap) = match listed.await {
            Ok(events) => (events, None),
            Err(why) => (Vec::new(), Some(format!("cannot list Events: {why}"))),
        };
        events.sort_by_cached_key(|event| time(event).to_owned());
        let mut restarts = Vec::new();
        for policy in cache.policies.all() {
            let own = policy.status.recent_restarts.iter().filter(|it| it.pod == pod);
            restarts.extend(own.map(|record| (&policy.meta.key, record)));
        }
        restarts.sort_by_key(|(_, record)| record.started_at.0);

        let latest = restarts.last().map(|(policy, _)| policy.namespace.clone());
        let namespace = latest.or(events.last().map(|event| key_of(event).namespace));
        let namespace = namespace.map(|it| it.to_string());
        let is_there = |other: &str| Some(other) == namespace.as_deref();
        restarts.retain(|(policy, _)| is_there(&policy.namespace));
        events.retain(|event| is_there(&key_of(event).namespace) && is_telling(event));
        let restarts = restarts.into_iter().map(|(policy, record)| Restart {
            policy: policy.name.to_string(),
            record: record.clone(),
        });
        let events = events[events.len().saturating_sub(EVENTS)..].iter().map(|event| Event {
            time: format!("{:.19}Z", time(event)),
            reason: text(&event["reason"]).into(),
            message: text(&event["message"]).into(),
            uid: text(&event["involvedObject"]["uid"]).into(),
        });
        Self { past_restarts: restarts.collect(), events: events.collect(), namespace, gap }
    }
}

/// The Events of a normal start say nothing of why a pod is unhealthy, or gone.
fn is_telling(event: &Value) -> bool {
    let is_an_end =
        ["Killing", "Preempted", "TaintManagerEviction"].contains(&text(&event["reason"]));
    event["type"] == "Warning" || event["reportingComponent"] == "proconsul" || is_an_end
}

fn time(event: &Value) -> &str {
    let times =
        [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
    times
        .into_iter()
        .find_map(Value::as_str)
        .unwrap_or(text(&event["metadata"]["creationTimestamp"]))
}
