//! Kubernetes Events.
//!
//! `kube`'s recorder folds repeats and keeps the first message, which would credit every restart
//! on a policy to its first pod. So each Event is created by itself.

use k8s_openapi::{
    api::{
        core::v1::{ObjectReference, Pod, Service},
        events::v1 as k8s,
    },
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Resource,
    api::{ObjectMeta, PostParams},
};

use super::{call::with_deadline, client::KubeClient};
use crate::{
    api::{CheckRestart, ServiceRegistration},
    engine::{Event, SubjectKind},
    model::text::head,
};

const MAX_NOTE: usize = 1024;

impl KubeClient {
    pub(super) async fn emit(&self, Event { about, warning, reason, note }: Event) {
        let Ok(_permit) = self.events.waiting.try_acquire() else {
            return tracing::warn!(object = %about.key, note, "too many Events wait, so this one is dropped");
        };
        let _turn = self.events.in_flight.acquire().await;
        let kind = match about.kind {
            SubjectKind::Pod => reference::<Pod>(),
            SubjectKind::Registration => reference::<ServiceRegistration>(),
            SubjectKind::Policy => reference::<CheckRestart>(),
            SubjectKind::Service => reference::<Service>(),
        };
        let stem = head(&about.key.name, 200).trim_end_matches(['-', '.']);
        let event = k8s::Event {
            metadata: ObjectMeta {
                name: Some(format!("{stem}.{:016x}", fastrand::u64(..))),
                ..ObjectMeta::default()
            },
            regarding: Some(ObjectReference {
                namespace: Some(about.key.namespace.clone()),
                name: Some(about.key.name.clone()),
                uid: Some(about.uid),
                ..kind
            }),
            type_: Some(if warning { "Warning" } else { "Normal" }.into()),
            action: Some("Reconcile".into()),
            reason: Some(reason),
            note: Some(head(&note, MAX_NOTE).into()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("proconsul".into()),
            reporting_instance: Some(head(&self.identity, 128).into()),
            ..k8s::Event::default()
        };
        let events = Api::namespaced(self.client.clone(), &about.key.namespace);
        if let Err(error) = with_deadline(events.create(&PostParams::default(), &event)).await {
            tracing::warn!(object = %about.key, note, "cannot emit an Event: {error}");
        }
    }
}

fn reference<K: Resource<DynamicType = ()>>() -> ObjectReference {
    let (api_version, kind) = (Some(K::api_version(&()).into()), Some(K::kind(&()).into()));
    ObjectReference { api_version, kind, ..ObjectReference::default() }
}
