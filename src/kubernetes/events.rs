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
    model::{key::Key, text::head},
};

const MAX_NOTE: usize = 1024;

impl KubeClient {
    pub(super) async fn emit(&self, Event { about, warning, reason, note }: Event) {
        let kind = match about.kind {
            SubjectKind::Pod => reference::<Pod>(),
            SubjectKind::Registration => reference::<ServiceRegistration>(),
            SubjectKind::Policy => reference::<CheckRestart>(),
            SubjectKind::Service => reference::<Service>(),
        };
        let [namespace, name, uid] =
            [about.key.namespace, about.key.name, about.uid].map(|it| Some(it.to_string()));
        let about = ObjectReference { namespace, name, uid, ..kind };
        self.emit_about(about, warning, reason, note).await;
    }

    pub async fn emit_about(
        &self,
        about: ObjectReference,
        warning: bool,
        reason: String,
        note: String,
    ) {
        let (namespace, name) = (about.namespace.as_deref(), about.name.as_deref());
        let key = Key::new(namespace.unwrap_or_default(), name.unwrap_or_default());
        let Ok(_permit) = self.events.waiting.try_acquire() else {
            return tracing::warn!(object = %key, note, "too many Events wait, so this one is dropped");
        };
        let _turn = self.events.in_flight.acquire().await;
        let stem = head(&key.name, 200).trim_end_matches(['-', '.']);
        let event = k8s::Event {
            metadata: ObjectMeta {
                name: Some(format!("{stem}.{:016x}", fastrand::u64(..))),
                ..ObjectMeta::default()
            },
            regarding: Some(about),
            type_: Some(if warning { "Warning" } else { "Normal" }.into()),
            action: Some("Reconcile".into()),
            reason: Some(reason),
            note: Some(head(&note, MAX_NOTE).into()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("proconsul".into()),
            reporting_instance: Some(head(&self.identity, 128).into()),
            ..k8s::Event::default()
        };
        let events = Api::namespaced(self.client.clone(), &key.namespace);
        if let Err(error) = with_deadline(events.create(&PostParams::default(), &event)).await {
            tracing::warn!(object = %key, note, "cannot emit an Event: {error}");
        }
    }
}

fn reference<K: Resource<DynamicType = ()>>() -> ObjectReference {
    let (api_version, kind) = (Some(K::api_version(&()).into()), Some(K::kind(&()).into()));
    ObjectReference { api_version, kind, ..ObjectReference::default() }
}
