//! Reads and writes what a Lease records about its installation of proconsul: the owner ID, the
//! watched namespaces, and the registries that hold its instances.
//!
//! Later releases read the label and the two annotations, so their formats must not change.

use k8s_openapi::{api::coordination::v1 as k8s, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, api::ListParams};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    call::{CallError, with_deadline},
    client::{KubeClient, scoped},
    stored::metadata,
};
use crate::{
    api::PAUSE_ANNOTATION,
    model::{instance::short_digest, key::Key, registry_key::RegistryTemplates},
};

/// The value is a digest, since an owner's ID may be too long for a label.
const OWNER_LABEL: &str = "proconsul.dev/owner";
/// With commas, and empty for all.
const NAMESPACES: &str = "proconsul.dev/namespaces";
const REGISTRIES: &str = "proconsul.dev/registries";
/// Synthetic nodes with names of their own are listed apart, since the first release cannot read them.
const NAMED_NODES: &str = "proconsul.dev/nodes";
const CONTACT: &str = "proconsul.dev/contact";

/// Where a leader takes the questions of the commands.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Contact {
    /// Whose it is. A leader of an older release leaves the annotation as it finds it.
    holder: String,
    pub host: String,
    /// Set if the host is a pod.
    pub namespace: Option<String>,
    /// On the host's localhost.
    pub port: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, kube::Resource)]
#[resource(inherit = k8s::Lease)]
#[serde(default)]
pub(super) struct Lease {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    pub spec: LeaseSpec,
}

/// Its times are never read, since each replica goes by its own clock.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LeaseSpec {
    pub holder_identity: Option<String>,
    pub lease_duration_seconds: Option<i32>,
    pub lease_transitions: Option<i32>,
    pub acquire_time: Option<Value>,
    pub renew_time: Option<Value>,
}

/// An installation, as far as its Lease tells.
#[derive(Clone, Debug, Default)]
pub struct Installed {
    pub lease: Key,
    pub is_held: bool,
    pub holder: String,
    /// By the holder's clock.
    pub renewed_at: String,
    pub contact: Option<Contact>,
    pub pause: Option<String>,
    /// It changes with each renewal.
    pub version: String,
    pub registries: RegistryTemplates,
    /// Unset on a Lease that no controller has held.
    pub owner_digest: Option<String>,
    /// Empty for all. The first release did not record them.
    pub namespaces: Option<Vec<String>>,
}

impl Installed {
    pub fn is_of(&self, owner: &str) -> bool {
        self.owner_digest == Some(short_digest(owner.as_bytes()))
    }

    /// Nothing, if the Lease does not say.
    pub fn watches(&self, namespace: &str) -> Option<bool> {
        let watched = self.namespaces.as_ref()?;
        Some(watched.is_empty() || watched.iter().any(|name| name == namespace))
    }
}

impl From<&Lease> for Installed {
    fn from(lease: &Lease) -> Self {
        let split = |names: &str| names.split_terminator(',').map(String::from).collect();
        let holder = lease.spec.holder_identity.clone().unwrap_or_default();
        let contact = lease.annotation(CONTACT).and_then(|text| serde_json::from_str(text).ok());
        Self {
            contact: contact.filter(|it: &Contact| it.holder == holder),
            holder,
            renewed_at: lease
                .spec
                .renew_time
                .as_ref()
                .and_then(Value::as_str)
                .unwrap_or_default()
                .into(),
            pause: lease.annotation(PAUSE_ANNOTATION).map(String::from),
            lease: Key::of(&lease.metadata),
            is_held: lease.spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty()),
            version: lease.metadata.resource_version.clone().unwrap_or_default(),
            registries: lease.registries(),
            owner_digest: lease
                .metadata
                .labels
                .as_ref()
                .and_then(|all| all.get(OWNER_LABEL))
                .cloned(),
            namespaces: lease.annotation(NAMESPACES).map(split),
        }
    }
}

impl Lease {
    /// Warns if instances are left to nobody by this.
    pub fn set_installation(&mut self, owner: &str, namespaces: &[String]) {
        let before = Installed::from(&*self);
        let is_narrower = !namespaces.is_empty()
            && before.namespaces.as_ref().is_some_and(|watched| {
                watched.is_empty() || watched.iter().any(|name| !namespaces.contains(name))
            });
        if (is_narrower || !before.is_of(owner)) && !before.registries.is_empty() {
            tracing::warn!(
                "the owner ID has changed, or a namespace is no longer watched. Instances that were \
                 registered under the former settings stay in Consul; run proconsul purge with those"
            );
        }
        let labels = self.metadata.labels.get_or_insert_default();
        labels.insert(OWNER_LABEL.into(), short_digest(owner.as_bytes()));
        self.annotate(NAMESPACES, namespaces.join(","));
    }

    pub fn registries(&self) -> RegistryTemplates {
        let read = |key| -> Option<RegistryTemplates> {
            let read = serde_json::from_str(self.annotation(key)?);
            read.inspect_err(|why| tracing::error!("cannot read {key} on the Lease: {why}")).ok()
        };
        [REGISTRIES, NAMED_NODES].into_iter().filter_map(read).flatten().collect()
    }

    pub fn set_registries(&mut self, registries: &RegistryTemplates) {
        let (nodes, others): (Vec<_>, Vec<_>) = registries.iter().partition(|it| it.node.is_some());
        self.annotate(REGISTRIES, serde_json::json!(others).to_string());
        self.annotate(NAMED_NODES, serde_json::json!(nodes).to_string());
    }

    pub fn set_contact(&mut self, contact: &Contact) {
        self.annotate(CONTACT, serde_json::json!(contact).to_string());
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    fn annotate(&mut self, key: &str, value: String) {
        self.metadata.annotations.get_or_insert_default().insert(key.into(), value);
    }
}

impl KubeClient {
    /// How to reach this process, which takes questions on this port of its localhost.
    pub fn contact(&self, port: u16) -> Contact {
        let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        Contact {
            holder: self.identity.clone(),
            host: hostname::get().unwrap_or_default().display().to_string(),
            namespace: is_in_pod.then(|| self.client.default_namespace().into()),
            port,
        }
    }

    /// The installations whose Leases are in a namespace, or with none, in any.
    pub async fn installations(
        &self,
        namespace: Option<&str>,
    ) -> Result<Vec<Installed>, CallError> {
        let leases = scoped::<Lease>(self.client.clone(), namespace);
        let found = with_deadline(leases.list(&ListParams::default().labels(OWNER_LABEL))).await?;
        Ok(found.iter().map(Installed::from).collect())
    }

    pub async fn installation(&self, lease: &Key) -> Result<Option<Installed>, CallError> {
        let leases = Api::<Lease>::namespaced(self.client.clone(), &lease.namespace);
        Ok(with_deadline(leases.get_opt(&lease.name)).await?.as_ref().map(Installed::from))
    }
}
