//! Decides which instances of a service are endpoints, and which of those get traffic.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
};

use super::pods::Pods;
use crate::{
    api::ConsulServiceSpec,
    model::{
        discovery::{InstanceKey, ListedInstance, NamedPod},
        health::Status,
        problem::{Problem, Reason},
    },
};

/// Instances that share an address and a port are one endpoint, which is ready if any of them is.
#[derive(Debug, Default, PartialEq)]
pub struct Endpoint {
    pub is_ready: bool,
    pub instances: BTreeSet<InstanceKey>,
    /// Set if the endpoint is one of this installation's pods.
    pub pod: Option<NamedPod>,
}

#[derive(Debug, Default)]
pub struct Endpoints {
    pub all: BTreeMap<SocketAddr, Endpoint>,
    /// How many instances have the tags.
    pub instances: usize,
    /// Those of them that cannot be endpoints.
    pub refused: Vec<(InstanceKey, Problem)>,
}

impl Endpoints {
    /// `families` are the IP families that the Service can route to. An instance of `owner` needs one
    /// of `pods` to vouch for its address.
    pub fn of(
        listed: &[ListedInstance],
        spec: &ConsulServiceSpec,
        families: &[String],
        owner: &str,
        pods: &Pods,
    ) -> Self {
        let worst_allowed = if spec.only_passing { Status::Passing } else { Status::Warning };
        let has_tags = |instance: &&ListedInstance| {
            spec.tags.iter().all(|tag| instance.tags.iter().any(|it| it.eq_ignore_ascii_case(tag)))
        };
        let mut endpoints = Self::default();
        for instance in listed.iter().filter(has_tags) {
            endpoints.instances += 1;
            let placed = address(instance, spec.port, families).and_then(|address| {
                let vouch = || pods.vouch(instance.pod.as_ref(), address, spec.protocol);
                Ok((address, (instance.owner.as_deref() == Some(owner)).then(vouch).transpose()?))
            });
            match placed {
                Ok((address, pod)) => {
                    let endpoint = endpoints.all.entry(address).or_default();
                    endpoint.pod = pod.or(endpoint.pod.take());
                    endpoint.is_ready |= instance.status <= worst_allowed;
                    endpoint.instances.insert(instance.key.clone());
                }
                Err(problem) => endpoints.refused.push((instance.key.clone(), problem)),
            }
        }
        endpoints
    }

    pub fn ready(&self) -> usize {
        self.all.values().filter(|endpoint| endpoint.is_ready).count()
    }
}

/// The name that Kubernetes has for the family of an IP.
pub fn family(ip: IpAddr) -> &'static str {
    if ip.is_ipv4() { "IPv4" } else { "IPv6" }
}

fn address(
    instance: &ListedInstance,
    default_port: u16,
    families: &[String],
) -> Result<SocketAddr, Problem> {
    let text = &instance.address;
    let unusable = |why: String| Reason::AddressUnusable.because(why);
    let ip = text.trim_matches(['[', ']']).parse::<IpAddr>().map_err(|_| {
        unusable(format!("{text:?} is not an IP, which an endpoint needs; register it with its IP"))
    })?;
    let ip = ip.to_canonical();
    let is_link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    if ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_link_local {
        return Err(unusable(format!(
            "{ip} is unspecified, loopback, link-local or multicast, and cannot be an endpoint; \
             register it with an address that pods can reach"
        )));
    }
    if !families.iter().any(|it| it == family(ip)) {
        return Err(unusable(format!(
            "{ip} is {}, and the Service has no cluster IP of that family; set spec.headless",
            family(ip)
        )));
    }
    match u16::try_from(instance.port) {
        Ok(0) => Ok((ip, default_port).into()),
        Ok(port) => Ok((ip, port).into()),
        Err(_) => Err(unusable(format!("its port {} is not from 1 to 65535", instance.port))),
    }
}

#[cfg(test)]
pub mod tests {
    use super::{
        super::pods::tests::{named, pods},
        *,
    };

    pub fn instance(id: &str, address: &str, port: i64) -> ListedInstance {
        ListedInstance {
            key: InstanceKey { node: "vm".into(), id: id.into() },
            address: address.into(),
            port,
            tags: Vec::new(),
            status: Status::Passing,
            owner: None,
            pod: None,
        }
    }

    pub fn endpoints(listed: &[ListedInstance], spec: ConsulServiceSpec) -> Endpoints {
        let spec = ConsulServiceSpec { port: 80, ..spec };
        Endpoints::of(listed, &spec, &["IPv4".into(), "IPv6".into()], "us", &pods())
    }

    fn ready(endpoints: &Endpoints) -> Vec<String> {
        endpoints.all.iter().filter(|it| it.1.is_ready).map(|it| it.0.to_string()).collect()
    }

    #[test]
    fn an_instance_that_cannot_be_an_endpoint_is_named_and_stops_no_other() {
        let bad = ["db.example.com", "", "0.0.0.0", "127.0.0.1", "::ffff:127.0.0.1", "::1"];
        let bad = bad.into_iter().chain(["169.254.0.9", "fe80::1", "224.0.0.1", "10.0.0.01"]);
        let mut listed: Vec<_> = bad.map(|address| instance(address, address, 1)).collect();
        listed.extend([instance("high", "10.0.0.1", 70000), instance("low", "10.0.0.1", -1)]);
        let refused = listed.len();
        listed.extend([instance("a", "10.0.0.1", 0), instance("b", "[fd00::1]", 81)]);

        let endpoints = endpoints(&listed, ConsulServiceSpec::default());

        assert_eq!(ready(&endpoints), ["10.0.0.1:80", "[fd00::1]:81"]);
        assert_eq!((endpoints.instances, endpoints.refused.len()), (refused + 2, refused));
    }

    #[test]
    fn an_instance_needs_every_tag_in_any_case() {
        let tagged = |port, tags: &[&str]| ListedInstance {
            tags: tags.iter().map(|&tag| tag.into()).collect(),
            ..instance("a", "10.0.0.1", port)
        };
        let listed = [tagged(1, &["a"]), tagged(2, &["B", "c", "a"]), tagged(3, &[])];
        let spec = ConsulServiceSpec { tags: vec!["a".into(), "b".into()], ..Default::default() };
        assert_eq!(ready(&endpoints(&listed, spec)), ["10.0.0.1:2"]);
    }

    #[test]
    fn a_warning_gets_traffic_unless_only_passing_and_one_healthy_twin_is_enough() {
        let listed = [
            (1, Status::Passing),
            (1, Status::Critical),
            (2, Status::Warning),
            (3, Status::Critical),
        ]
        .map(|(port, status)| ListedInstance { status, ..instance("a", "10.0.0.1", port) });
        let with = |only_passing| {
            ready(&endpoints(&listed, ConsulServiceSpec { only_passing, ..Default::default() }))
        };
        assert_eq!(with(false), ["10.0.0.1:1", "10.0.0.1:2"]);
        assert_eq!(with(true), ["10.0.0.1:1"]);
    }

    #[test]
    fn only_an_instance_of_this_installation_needs_its_pod_to_vouch_for_it() {
        let listed = [("us", "10.1.0.1"), ("us", "10.1.0.2"), ("them", "10.1.0.3")];
        let listed = listed.map(|(owner, ip)| ListedInstance {
            owner: Some(owner.into()),
            pod: Some(named("shop", "db", Some("db"))),
            ..instance(ip, ip, 1)
        });
        let endpoints = endpoints(&listed, ConsulServiceSpec::default());
        assert_eq!(ready(&endpoints), ["10.1.0.1:1", "10.1.0.3:1"]);
        assert_eq!(endpoints.refused[0].1.reason, Reason::OwnInstance);
    }
}
