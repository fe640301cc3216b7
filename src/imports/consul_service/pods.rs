//! The pods behind this installation's own instances.
//!
//! A registration can advertise any address, so importing all of them would let an author write any
//! endpoint. One is imported only if Kubernetes says that its address leads to the pod that it names.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use futures::FutureExt;
use k8s_openapi::api::core::v1 as core;
use kube::{
    api::ObjectMeta,
    runtime::reflector::{ObjectRef, Store},
};
use serde::{Deserialize, Deserializer};

use crate::{
    api::Protocol,
    model::{
        discovery::NamedPod,
        problem::{Problem, Reason},
    },
};

/// Every watched pod is kept, so this has only what tells where a pod can be reached.
#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = core::Pod)]
#[serde(default)]
pub struct Pod {
    #[serde(deserialize_with = "identity")]
    pub metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

fn identity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    let ObjectMeta { name, namespace, uid, resource_version, .. } =
        crate::kubernetes::metadata(deserializer)?;
    Ok(ObjectMeta { name, namespace, resource_version, uid, ..ObjectMeta::default() })
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Container {
    ports: Vec<Port>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Port {
    #[serde(rename = "hostPort")]
    on_node: i32,
    #[serde(rename = "hostIP")]
    only_at: String,
    protocol: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    #[serde(rename = "podIPs")]
    ips: Vec<Ip>,
    #[serde(rename = "hostIPs")]
    node_ips: Vec<Ip>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Ip {
    ip: String,
}

impl Pod {
    /// A pod that has ended keeps its IPs in its status, although another pod may have them by now.
    fn is_live(&self) -> bool {
        !self.status.ips.is_empty() && !["Succeeded", "Failed"].contains(&&*self.status.phase)
    }

    fn is_reached_at(&self, address: SocketAddr, protocol: Protocol) -> bool {
        let is_meant = |text: &str| text.parse() == Ok(address.ip());
        let has = |ips: &[Ip]| ips.iter().any(|it| is_meant(&it.ip));
        let forwards = |port: &Port| {
            let is_anywhere = port.only_at.is_empty()
                || port
                    .only_at
                    .parse::<IpAddr>()
                    .is_ok_and(|ip| ip.is_unspecified() && ip.is_ipv4() == address.is_ipv4());
            port.on_node == i32::from(address.port())
                && port.protocol == protocol.to_string()
                && (is_anywhere || is_meant(&port.only_at))
        };
        let mut ports = self.spec.containers.iter().flat_map(|container| &container.ports);
        has(&self.status.ips) || (has(&self.status.node_ips) && ports.any(forwards))
    }
}

/// What Kubernetes says of the pod that an instance names.
pub enum Found {
    Live(Arc<Pod>),
    Gone,
    Unwatched,
    /// The pods of its namespace have yet to be listed.
    NotYet,
}

/// A store for each watched namespace, or one with no namespace for all.
#[derive(Default)]
pub struct Pods(pub Vec<(Option<String>, Store<Pod>)>);

impl Pods {
    pub fn find(&self, NamedPod { key, uid }: &NamedPod) -> Found {
        let covers = |scope: &Option<String>| scope.as_ref().is_none_or(|it| *it == key.namespace);
        let Some((_, store)) = self.0.iter().find(|(scope, _)| covers(scope)) else {
            return Found::Unwatched;
        };
        if !matches!(store.wait_until_ready().now_or_never(), Some(Ok(()))) {
            return Found::NotYet;
        }
        (store.get(&ObjectRef::new(&key.name).within(&key.namespace)))
            .filter(|pod| pod.is_live() && (uid.is_none() || *uid == pod.metadata.uid))
            .map_or(Found::Gone, Found::Live)
    }

    /// Gives the pod with its UID, if the address leads to it.
    pub fn vouch(
        &self,
        named: Option<&NamedPod>,
        address: SocketAddr,
        protocol: Protocol,
    ) -> Result<NamedPod, Problem> {
        let refuse = |why: String| {
            Err(Reason::OwnInstance.because(format!("this installation registered it, and {why}")))
        };
        let Some(named @ NamedPod { key, .. }) = named else {
            return refuse("it stands for no pod; register the pods at their own IPs".into());
        };
        match self.find(named) {
            Found::Live(pod) if pod.is_reached_at(address, protocol) => {
                Ok(NamedPod { key: key.clone(), uid: pod.metadata.uid.clone() })
            }
            Found::Live(_) => refuse(format!(
                "{address} is neither at an IP of its pod {key} nor a {protocol} hostPort of that \
                 pod; register the pod at one of those"
            )),
            Found::Gone | Found::NotYet => refuse(format!("its pod {key} is not running")),
            Found::Unwatched => refuse(format!(
                "its pod {key} is in a namespace that is not watched; add that to --namespaces"
            )),
        }
    }
}

#[cfg(test)]
pub mod tests {
    use kube::runtime::{reflector, watcher::Event};
    use serde_json::json;

    use super::*;
    use crate::model::key::Key;

    /// The namespace `shop`, with the pods `db` and `ended`. Each has its name for a UID.
    pub fn pods() -> Pods {
        let (store, mut writer) = reflector::store();
        for (name, phase) in [("db", "Running"), ("ended", "Failed")] {
            let pod = json!({
                "metadata": {"namespace": "shop", "name": name, "uid": name},
                "spec": {"containers": [{"ports": [
                    {"hostPort": 1, "protocol": "TCP"},
                    {"hostPort": 2, "protocol": "UDP"},
                    {"hostPort": 3, "protocol": "TCP", "hostIP": "127.0.0.1"},
                    {"hostPort": 4, "protocol": "TCP", "hostIP": "10.0.0.1"},
                    {"containerPort": 5, "protocol": "TCP"},
                ]}]},
                "status": {
                    "phase": phase, "podIPs": [{"ip": "10.1.0.1"}, {"ip": "fd00::1"}],
                    "hostIPs": [{"ip": "10.0.0.1"}],
                },
            });
            writer.apply_watcher_event(&Event::InitApply(serde_json::from_value(pod).unwrap()));
        }
        writer.apply_watcher_event(&Event::InitDone);
        Pods(vec![(Some("shop".into()), store)])
    }

    pub fn named(namespace: &str, name: &str, uid: Option<&str>) -> NamedPod {
        NamedPod { key: Key::new(namespace, name), uid: uid.map(String::from) }
    }

    #[test]
    fn a_pod_vouches_only_for_its_own_ips_and_the_host_ports_that_lead_to_it() {
        let db = named("shop", "db", Some("db"));
        for (address, is_vouched) in [
            ("10.1.0.1:9", true),
            ("[fd00::1]:9", true),
            ("10.1.0.2:1", false),
            ("10.0.0.1:1", true),
            ("10.0.0.1:2", false),
            ("10.0.0.1:3", false),
            ("10.0.0.1:4", true),
            ("10.0.0.1:5", false),
        ] {
            let verdict = pods().vouch(Some(&db), address.parse().unwrap(), Protocol::Tcp);
            assert_eq!(verdict.is_ok(), is_vouched, "{address}");
        }
    }

    #[test]
    fn only_the_live_pod_that_is_named_vouches() {
        let vouch = |pod: Option<NamedPod>| {
            pods().vouch(pod.as_ref(), "10.1.0.1:9".parse().unwrap(), Protocol::Tcp)
        };
        assert_eq!(vouch(Some(named("shop", "db", None))), Ok(named("shop", "db", Some("db"))));
        for (pod, words) in [
            (Some(named("shop", "db", Some("earlier"))), "is not running"),
            (Some(named("shop", "ended", Some("ended"))), "is not running"),
            (Some(named("other", "db", Some("db"))), "is not watched"),
            (None, "stands for no pod"),
        ] {
            assert!(vouch(pod).unwrap_err().message.contains(words), "{words}");
        }
    }

    #[test]
    fn no_pod_is_gone_before_the_pods_are_listed() {
        let (store, _writer) = reflector::store();
        let found = Pods(vec![(None, store)]).find(&named("shop", "db", None));
        assert!(matches!(found, Found::NotYet));
    }
}
