//! Which registry serves a node, and what it can do.

use std::{
    cmp::Ordering,
    collections::BTreeSet,
    fmt,
    net::{IpAddr, Ipv4Addr},
};

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use super::{
    interpolate::{Context, Room, Scope},
    pod::Node,
    problem::{Problem, Reason},
    text::compare,
};

/// One registry: an agent, the catalog or one synthetic node of a Consul cluster, or the pods'
/// readiness gates.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RegistryKey {
    pub cluster: ArcStr,
    /// With no trailing slash.
    pub url: ArcStr,
    pub kind: RegistryKind,
    /// Set for [`RegistryKind::Node`], whose `url` may still hold `${node.…}`.
    pub node: Option<ArcStr>,
    /// The configuration no longer names it, so it gets no token.
    pub is_former: bool,
}

impl RegistryKey {
    /// The agent on another host, with the same scheme and port.
    pub fn agent_on(&self, host: &str) -> Option<Self> {
        let uri: http::Uri = self.url.parse().ok()?;
        let host = if host.contains(':') { format!("[{host}]") } else { host.into() };
        let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
        let url = format!("{}://{host}{port}", uri.scheme()?).into();
        Some(Self { url, kind: RegistryKind::Agent, ..self.clone() })
    }

    /// Whether the two cannot be one agent, whatever the agents say of themselves.
    pub fn is_surely_apart_from(&self, other: &Self) -> bool {
        self.cluster != other.cluster && self.url != other.url
    }

    pub fn former(self) -> Self {
        Self { is_former: true, ..self }
    }

    /// The address that this key was made from, as that of a cluster's servers.
    pub fn servers(&self) -> RegistryTemplate {
        let (cluster, url) = (self.cluster.clone(), self.url.to_string());
        RegistryTemplate { cluster, url: url.into(), kind: RegistryKind::Catalog, node: None }
    }

    /// Any agent answers for the catalog too.
    pub fn catalog(&self) -> Self {
        Self { kind: RegistryKind::Catalog, ..self.clone() }
    }
}

/// What answers at an address. Only `registry` matches on it. Decisions ask what it can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RegistryKind {
    Agent,
    Catalog,
    /// One synthetic node with a name of its own, for instances that belong to no Kubernetes node.
    Node,
    Gate,
}

impl RegistryKind {
    /// Whether it probes, follows aliases and lets TTLs run out. If not, all that falls to us.
    pub fn runs_checks(self) -> bool {
        self == Self::Agent
    }

    /// Whether it passes its instances on to the catalog, which is what clients see.
    pub fn syncs_to_catalog(self) -> bool {
        self == Self::Agent
    }

    /// Whether listing its services takes many calls, and so must not hold up its polls.
    pub fn lists_slowly(self) -> bool {
        self == Self::Catalog
    }

    /// Whether it gathers the writes that are in flight together into fewer calls.
    pub fn gathers_writes(self) -> bool {
        self == Self::Catalog
    }

    /// Whether only our own writes change it, so that a resync is all the reading that it needs.
    pub fn needs_no_polls(self) -> bool {
        self == Self::Node
    }

    /// Whether the pod's readiness gate is all that clients see, and all that outlives a leader.
    pub fn routes_by_gate(self) -> bool {
        self == Self::Gate
    }
}

impl Ord for RegistryKey {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(&self.cluster, &other.cluster)
            .then_with(|| compare(&self.url, &other.url))
            .then_with(|| {
                (self.kind, &self.node, self.is_former).cmp(&(
                    other.kind,
                    &other.node,
                    other.is_former,
                ))
            })
    }
}

impl PartialOrd for RegistryKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for RegistryKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_place(f, &self.url, self.node.as_deref())
    }
}

/// A registry's address, which for agents may hold `${node.…}`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct RegistryTemplate {
    pub cluster: ArcStr,
    #[serde(rename = "address")]
    pub url: ArcStr,
    #[serde(rename = "mode")]
    pub kind: RegistryKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<ArcStr>,
}

/// The registries that hold an installation's instances. They are stored on its Lease.
pub type RegistryTemplates = BTreeSet<RegistryTemplate>;

impl fmt::Display for RegistryTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_place(f, &self.url, self.node.as_deref())
    }
}

fn write_place(f: &mut fmt::Formatter<'_>, url: &str, node: Option<&str>) -> fmt::Result {
    f.write_str(url)?;
    node.map_or(Ok(()), |node| write!(f, " (node {node})"))
}

impl RegistryTemplate {
    /// `https` gives the scheme of an address that has none.
    pub fn new(cluster: &str, text: &str, https: bool) -> Result<Self, String> {
        let text = text.trim();
        let (scheme, rest) =
            text.split_once("://").unwrap_or((if https { "https" } else { "http" }, text));
        let scheme = scheme.to_ascii_lowercase();
        if scheme != "http" && scheme != "https" {
            return Err(format!("{scheme}:// is not supported; use http:// or https://"));
        }
        if rest.contains(['@', '?', '#']) {
            return Err("may not hold a user, a query or a fragment; give a token by file".into());
        }
        let template = Self {
            cluster: cluster.into(),
            url: format!("{scheme}://{}", rest.trim_end_matches('/')).into(),
            kind: RegistryKind::Agent,
            node: None,
        };
        let ips = vec![Ipv4Addr::LOCALHOST.into()];
        let sample = Node { name: "node".into(), ips, ..Node::default() };
        match template.of(&sample) {
            Err(problem) if problem.reason != Reason::MissingValue => Err(problem.message),
            _ => Ok(template),
        }
    }

    /// Where `provider: Kubernetes` leads. No Consul cluster can have its name.
    pub fn gate() -> Self {
        Self { cluster: "".into(), url: "kubernetes".into(), kind: RegistryKind::Gate, node: None }
    }

    /// The catalog behind this address, unless the address depends on the node.
    pub fn catalog(self) -> Option<Self> {
        self.fixed().map(|_| Self { kind: RegistryKind::Catalog, ..self })
    }

    /// One synthetic node of the cluster at this address.
    pub fn on_node(&self, node: &str) -> Self {
        Self { kind: RegistryKind::Node, node: Some(node.into()), ..self.clone() }
    }

    /// Whether the two lead to the same places, under whatever clusters' names.
    pub fn leads_as(&self, other: &Self) -> bool {
        (&self.url, self.kind, &self.node) == (&other.url, other.kind, &other.node)
    }

    /// The one address that serves every node, if it is such.
    pub fn fixed(&self) -> Option<RegistryKey> {
        (self.node.is_some() || !self.depends_on_node()).then(|| self.at(self.url.clone()))
    }

    pub fn depends_on_node(&self) -> bool {
        self.url.contains("${")
    }

    fn at(&self, url: ArcStr) -> RegistryKey {
        RegistryKey {
            cluster: self.cluster.clone(),
            url,
            kind: self.kind,
            node: self.node.clone(),
            is_former: false,
        }
    }

    pub fn of(&self, node: &Node) -> Result<RegistryKey, Problem> {
        let template = match node.ips.first() {
            Some(IpAddr::V6(_)) => &self.url.replace("://${node.ip}", "://[${node.ip}]"),
            _ => self.url.as_str(),
        };
        let scope = Scope { node, like: None, pod: None, room: &Room::default() };
        let url = scope.expand(template, Context::Field)?;
        let valid = |uri: &http::Uri| {
            let authority = uri.authority().map_or("", http::uri::Authority::as_str);
            uri.host().is_some_and(|host| {
                !host.is_empty() && (host == authority || uri.port_u16().is_some())
            })
        };
        if url.parse().is_ok_and(|uri| valid(&uri)) {
            return Ok(self.at(url.into()));
        }
        Err(Reason::InvalidValue
            .because(format!("{url:?} is not an address; write it like http://${{node.ip}}:8500")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::node;

    #[test]
    fn addresses_are_taken_as_people_write_them() {
        for (text, https, expected) in [
            ("http://${node.ip}:8500", false, "http://127.0.0.1:8500"),
            ("${node.name}:8501", true, "https://node-1:8501"),
            (" consul:8500/\n", false, "http://consul:8500"),
            ("HTTPS://gateway/consul//", false, "https://gateway/consul"),
            ("http://consul-${node.labels.zone}", true, "http://consul-a"),
        ] {
            let template = RegistryTemplate::new("default", text, https).unwrap();
            assert_eq!(template.of(&node("node-1")).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn an_ipv6_node_gets_brackets() {
        let node = Node { ips: vec!["::1".parse().unwrap()], ..node("node-1") };
        for text in ["${node.ip}:8500", "[${node.ip}]:8500"] {
            let address = RegistryTemplate::new("default", text, false).unwrap().of(&node).unwrap();
            assert_eq!(address.to_string(), "http://[::1]:8500");
        }
    }

    #[test]
    fn another_agent_is_looked_for_on_the_same_port() {
        let known =
            RegistryTemplate::new("default", "consul:8501/", true).unwrap().fixed().unwrap();
        let on = |host| known.agent_on(host).unwrap().to_string();
        assert_eq!([on("127.0.0.2"), on("::1")], ["https://127.0.0.2:8501", "https://[::1]:8501"]);
    }

    #[test]
    fn what_can_never_work_is_refused_at_once() {
        for text in ["", "unix:///run/consul", "${pod.ip}", "consul:port", "a b", "u:secret@consul"]
        {
            let error = RegistryTemplate::new("default", text, false).unwrap_err();
            assert!(!error.contains("secret"), "{error}");
        }
    }
}
