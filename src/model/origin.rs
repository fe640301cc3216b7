//! What an instance stands for: the object that asks for it, and the pod behind it, if there is one.
//!
//! The IDs and the meta are stored in Consul, and later releases adopt instances by them.

use arcstr::ArcStr;

use super::{
    instance::{ServiceId, hex, short_digest},
    key::Key,
    pairs::Pairs,
    pod::Pod,
};

const NAMESPACE_META: &str = "proconsul-namespace";
const REGISTRATION_META: &str = "proconsul-registration";
const POD_META: &str = "proconsul-pod";
const POD_UID_META: &str = "proconsul-pod-uid";
/// Names the registration, on an instance that stands for a load balancer.
const BALANCER_META: &str = "proconsul-load-balancer";
const SERVICE_META: &str = "proconsul-service";

/// The Kubernetes object that asks for instances.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// A registration, for each of its pods.
    Registration(Key),
    /// A registration, for each address of its Service's load balancer.
    Balancer(Key),
    /// A Service, through the catalog sync.
    Service(Key),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub source: Source,
    pub pod: Option<PodRef>,
    /// Whose token registers the instance. Unknown for one that was only found in a registry.
    pub service_account: Option<ArcStr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodRef {
    pub key: Key,
    pub uid: ArcStr,
    /// Unknown for an instance that was only found in a registry.
    pub node: Option<ArcStr>,
}

impl Source {
    pub fn key(&self) -> &Key {
        let (Self::Registration(key) | Self::Balancer(key) | Self::Service(key)) = self;
        key
    }

    pub fn registration(&self) -> Option<&Key> {
        match self {
            Self::Registration(key) | Self::Balancer(key) => Some(key),
            Self::Service(_) => None,
        }
    }
}

impl From<Source> for Origin {
    fn from(source: Source) -> Self {
        Self { source, pod: None, service_account: None }
    }
}

impl Origin {
    /// The origin of a pod's instance under a registration.
    pub fn of(registration: &Key, pod: &Pod) -> Self {
        let Pod { key, uid, node, service_account, .. } = pod;
        Self {
            source: Source::Registration(registration.clone()),
            pod: Some(PodRef { key: key.clone(), uid: uid.clone(), node: Some(node.clone()) }),
            service_account: Some(service_account.clone()),
        }
    }

    pub fn namespace(&self) -> &str {
        &self.source.key().namespace
    }

    /// The object to name in a message about the instance.
    pub fn subject(&self) -> &Key {
        self.pod.as_ref().map_or(self.source.key(), |pod| &pod.key)
    }

    /// That object, with its kind.
    pub fn describe(&self) -> String {
        let kind = match self.source {
            Source::Registration(_) => "pod",
            Source::Balancer(_) => "ServiceRegistration",
            Source::Service(_) => "Service",
        };
        format!("{kind} {}", self.subject())
    }

    pub fn pod_uid(&self) -> Option<&str> {
        Some(&self.pod.as_ref()?.uid)
    }

    pub fn service_account(&self) -> Option<&str> {
        self.service_account.as_deref()
    }

    pub fn node(&self) -> Option<&str> {
        self.pod.as_ref()?.node.as_deref()
    }

    /// The ID of a pod's instance.
    pub fn service_id(&self) -> ServiceId {
        let pod = self.pod.iter().flat_map(|pod| [&*pod.key.name, &*pod.uid]);
        let parts: Vec<_> = [&*self.source.key().name].into_iter().chain(pod).collect();
        parts.join("_").as_str().into()
    }

    pub fn to_meta(&self) -> impl Iterator<Item = (String, String)> {
        let Key { namespace, name } = self.source.key();
        let kind = match self.source {
            Source::Registration(_) => REGISTRATION_META,
            Source::Balancer(_) => BALANCER_META,
            Source::Service(_) => SERVICE_META,
        };
        let pod =
            self.pod.iter().flat_map(|it| [(POD_META, &it.key.name), (POD_UID_META, &it.uid)]);
        let pairs = [(NAMESPACE_META, namespace), (kind, name)].into_iter().chain(pod);
        pairs.map(|(key, value)| (key.into(), value.to_string()))
    }

    pub fn from_meta(meta: &Pairs) -> Option<Self> {
        let key = |kind| Some(Key::new(meta.get(NAMESPACE_META)?, meta.get(kind)?));
        let Some(registration) = key(REGISTRATION_META) else {
            let source = key(BALANCER_META).map(Source::Balancer);
            return source.or(key(SERVICE_META).map(Source::Service)).map(Self::from);
        };
        let pod = PodRef {
            key: registration.sibling(meta.get(POD_META)?),
            uid: meta.get(POD_UID_META)?.into(),
            node: None,
        };
        Some(Self { pod: Some(pod), ..Source::Registration(registration).into() })
    }
}

/// The ID of the instance for one address of a registration's load balancer.
pub fn balancer_id(Key { namespace, name }: &Key, address: &str) -> ServiceId {
    format!("{name}_{namespace}_{}", short_digest(address.as_bytes())).as_str().into()
}

/// The ID that consul-k8s gives to an instance of this service, for an endpoint's or a balancer's address.
pub fn synced_id(service: &str, address: &str) -> ServiceId {
    let text = format!("{service}-{address}");
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes());
    format!("{service}-{}", hex(&digest.as_ref()[..6])).as_str().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_synced_instance_has_the_id_that_consul_k8s_gives_it() {
        for (name, address, id) in [
            ("foo", "1.2.3.4", "foo-fb3455fe7c32"),
            ("web-default", "10.244.1.7", "web-default-41d9abf118e5"),
            ("web-default", "fd00::7", "web-default-da2bf966eac6"),
            ("edge", "lb.example.com", "edge-815a01ab339d"),
        ] {
            assert_eq!(synced_id(name, address), id.into());
        }
    }

    #[test]
    fn an_origin_with_no_pod_comes_back_from_its_meta() {
        let key = Key::new("shop", "web");
        for origin in [Source::Balancer(key.clone()), Source::Service(key)].map(Origin::from) {
            assert_eq!(Origin::from_meta(&origin.to_meta().collect()), Some(origin));
        }
    }
}
