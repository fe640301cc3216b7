//! What an instance stands for: the object that asks for it, and the pod behind it, if there is one.

use super::{instance::ServiceId, key::Key, pairs::Pairs, pod::Pod};

const NAMESPACE_META: &str = "proconsul-namespace";
const REGISTRATION_META: &str = "proconsul-registration";
const POD_META: &str = "proconsul-pod";
const POD_UID_META: &str = "proconsul-pod-uid";

/// The Kubernetes object that asks for instances.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Registration(Key),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub source: Source,
    pub pod: Option<PodRef>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodRef {
    pub key: Key,
    pub uid: String,
    /// Unknown, like the node, for an instance that was only found in a registry.
    pub service_account: Option<String>,
    pub node: Option<String>,
}

impl Source {
    pub fn key(&self) -> &Key {
        let Self::Registration(key) = self;
        key
    }
}

impl Origin {
    /// The origin of a pod's instance under a registration.
    pub fn of(registration: &Key, pod: &Pod) -> Self {
        let pod = PodRef {
            key: pod.key.clone(),
            uid: pod.uid.clone(),
            service_account: Some(pod.service_account.clone()),
            node: Some(pod.node.clone()),
        };
        Self { source: Source::Registration(registration.clone()), pod: Some(pod) }
    }

    pub fn namespace(&self) -> &str {
        &self.source.key().namespace
    }

    /// The object to name in a message about the instance.
    pub fn subject(&self) -> &Key {
        self.pod.as_ref().map_or(self.source.key(), |pod| &pod.key)
    }

    pub fn pod_uid(&self) -> Option<&str> {
        Some(&self.pod.as_ref()?.uid)
    }

    pub fn service_account(&self) -> Option<&str> {
        self.pod.as_ref()?.service_account.as_deref()
    }

    pub fn node(&self) -> Option<&str> {
        self.pod.as_ref()?.node.as_deref()
    }

    /// The ID and the meta are stored in Consul, and later releases adopt instances by them.
    pub fn service_id(&self) -> ServiceId {
        let pod = self.pod.iter().flat_map(|pod| [&*pod.key.name, &*pod.uid]);
        let parts: Vec<_> = [&*self.source.key().name].into_iter().chain(pod).collect();
        parts.join("_").as_str().into()
    }

    pub fn to_meta(&self) -> impl Iterator<Item = (String, String)> {
        let Source::Registration(Key { namespace, name }) = &self.source;
        let pod =
            self.pod.iter().flat_map(|it| [(POD_META, &it.key.name), (POD_UID_META, &it.uid)]);
        let pairs = [(NAMESPACE_META, namespace), (REGISTRATION_META, name)].into_iter().chain(pod);
        pairs.map(|(key, value)| (key.into(), value.clone()))
    }

    pub fn from_meta(meta: &Pairs) -> Option<Self> {
        let registration = Key::new(meta.get(NAMESPACE_META)?, meta.get(REGISTRATION_META)?);
        let pod = PodRef {
            key: registration.sibling(meta.get(POD_META)?),
            uid: meta.get(POD_UID_META)?.into(),
            service_account: None,
            node: None,
        };
        Some(Self { source: Source::Registration(registration), pod: Some(pod) })
    }
}
