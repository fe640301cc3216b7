//! Parses objects leniently, so that one odd object cannot make a whole list or watch fail.
//!
//! The API server accepts values that our libraries refuse, such as the last day of the year 9999, or
//! JSON that is nested hundreds of levels deep. So this module reads only the fields that proconsul
//! uses, accepts any time, and keeps the spec and status of our own kinds as text.

use std::{borrow::Cow, collections::BTreeMap, marker::PhantomData};

use k8s_openapi::{
    NamespaceResourceScope,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
    jiff::Timestamp,
};
use kube::Resource;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::{
    api::{CheckRestart, ServiceRegistration},
    model::resource::{Document, Policy, Registration},
};

/// A time that is out of range reads as the latest that there is.
#[derive(Clone, Copy, Debug)]
pub struct AnyTime(pub Timestamp);

impl<'de> Deserialize<'de> for AnyTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(String::deserialize(deserializer)?.parse().unwrap_or(Timestamp::MAX)))
    }
}

/// Above all, this leaves out `managedFields`.
pub fn metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Used {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<AnyTime>,
        deletion_timestamp: Option<AnyTime>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        owner_references: Option<Vec<OwnerReference>>,
        finalizers: Option<Vec<String>>,
    }
    let used = Used::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: used.name,
        namespace: used.namespace,
        uid: used.uid,
        resource_version: used.resource_version,
        generation: used.generation,
        creation_timestamp: used.creation_timestamp.map(|time| Time(time.0)),
        deletion_timestamp: used.deletion_timestamp.map(|time| Time(time.0)),
        labels: used.labels,
        annotations: used.annotations,
        owner_references: used.owner_references,
        finalizers: used.finalizers,
        ..ObjectMeta::default()
    })
}

/// The condition of a pod or a node, without its times.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

/// An object of one of our own kinds.
#[derive(Clone, Debug, Deserialize)]
pub struct Stored<K> {
    #[serde(deserialize_with = "metadata")]
    metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
    #[serde(skip)]
    kind: PhantomData<K>,
}

impl<K: Resource<DynamicType = ()>> Resource for Stored<K> {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl<K> Stored<K> {
    pub(super) fn document(self) -> Document {
        Document { metadata: self.metadata, spec: self.spec, status: self.status }
    }
}

impl From<Stored<ServiceRegistration>> for Registration {
    fn from(stored: Stored<ServiceRegistration>) -> Self {
        stored.document().into()
    }
}

impl From<Stored<CheckRestart>> for Policy {
    fn from(stored: Stored<CheckRestart>) -> Self {
        stored.document().into()
    }
}
