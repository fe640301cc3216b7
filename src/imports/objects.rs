//! The objects that imports watch. Each has only the fields that are used, so that one odd object
//! cannot make a whole list fail.

use k8s_openapi::api::{
    core::v1::{self as core, ServiceSpec},
    discovery::v1::{self as discovery, Endpoint, EndpointPort},
};
use kube::api::{DeleteParams, ObjectMeta, Preconditions};
use serde::{Deserialize, Deserializer, Serialize, ser::SerializeMap};
use serde_json::Value;

use crate::{
    api::{ConsulService, ConsulServiceSpec, ConsulServiceStatus},
    kubernetes::metadata,
};

/// With the value `false`, this keeps the catalog sync from registering a Service in Consul.
pub const SYNC_ANNOTATION: &str = "consul.hashicorp.com/service-sync";

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = ConsulService)]
#[serde(default)]
pub struct Import {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    pub spec: ConsulServiceSpec,
    #[serde(deserialize_with = "or_default")]
    pub status: ConsulServiceStatus,
}

/// A status that cannot be read is as good as none, because it is about to be replaced.
fn or_default<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ConsulServiceStatus, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).unwrap_or_default())
}

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = core::Service)]
#[serde(default)]
pub struct Service {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    pub spec: ServiceSpec,
}

impl Serialize for Service {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (metadata, spec) = (self.metadata.clone(), Some(self.spec.clone()));
        core::Service { metadata, spec, status: None }.serialize(serializer)
    }
}

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = discovery::EndpointSlice)]
#[serde(default, rename_all = "camelCase")]
pub struct Slice {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    pub address_type: String,
    pub endpoints: Option<Vec<Endpoint>>,
    pub ports: Option<Vec<EndpointPort>>,
}

impl Serialize for Slice {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("apiVersion", "discovery.k8s.io/v1")?;
        map.serialize_entry("kind", "EndpointSlice")?;
        map.serialize_entry("metadata", &self.metadata)?;
        map.serialize_entry("addressType", &self.address_type)?;
        map.serialize_entry("endpoints", &self.endpoints)?;
        map.serialize_entry("ports", &self.ports)?;
        map.end()
    }
}

/// Deletes an object only if it is still as it was seen.
pub fn if_unchanged(seen: &ObjectMeta) -> DeleteParams {
    let (uid, resource_version) = (seen.uid.clone(), seen.resource_version.clone());
    DeleteParams::default().preconditions(Preconditions { resource_version, uid })
}
