//! What Consul lists of the services that are brought into Kubernetes.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    health::Status,
    key::Key,
    origin::{Origin, Source},
    pairs::Pairs,
    problem::Problem,
};

/// A service in Consul, and where to ask for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Subject {
    pub cluster: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub datacenter: Option<String>,
    pub name: String,
}

/// What tells one instance from all others in a datacenter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct InstanceKey {
    pub node: String,
    pub id: String,
}

impl fmt::Display for InstanceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.node, self.id)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListedInstance {
    pub key: InstanceKey,
    /// The instance's own address, or else that of its node. It may be a host name.
    pub address: String,
    pub port: i64,
    pub tags: Vec<String>,
    /// The worst among its checks and those of its node.
    pub status: Status,
    /// The installation of proconsul that registered it, if one did.
    pub owner: Option<String>,
    pub pod: Option<NamedPod>,
}

/// The pod that one of proconsul's instances stands for, by its meta.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct NamedPod {
    #[serde(flatten)]
    pub key: Key,
    /// The catalog sync records none.
    pub uid: Option<String>,
}

impl NamedPod {
    pub fn from_meta(meta: &Pairs) -> Option<Self> {
        match Origin::from_meta(meta)? {
            Origin { pod: Some(pod), .. } => {
                Some(Self { key: pod.key, uid: Some(pod.uid.to_string()) })
            }
            Origin { source: Source::Service(service), .. } => {
                meta.get("external-k8s-ref-kind").filter(|kind| *kind == "Pod")?;
                Some(Self { key: service.sibling(meta.get("external-k8s-ref-name")?), uid: None })
            }
            Origin { .. } => None,
        }
    }
}

/// The instances of a service that the token may see. One that is absent may only be hidden.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    pub instances: Vec<ListedInstance>,
    /// Set if there are none, and the token lacks a right that it could need to see one.
    pub blindness: Option<Problem>,
}
