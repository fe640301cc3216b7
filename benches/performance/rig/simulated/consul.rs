//! What a simulated Consul holds, and the endpoints of its agents. Each node's address is an agent, and
//! the catalog has at once whatever an agent has.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt::Write,
    net::IpAddr,
    sync::mpsc,
};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    objects,
    server::{Call, Connections, Service},
};

#[derive(Default)]
pub struct Consul {
    pub(super) nodes: Vec<Node>,
    pub(super) node_numbers: HashMap<String, usize>,
    /// By the name, the index of each service and its instances, as their nodes' numbers and their IDs.
    pub(super) names: HashMap<String, (u64, BTreeSet<(usize, String)>)>,
    pub(super) index: u64,
    /// How many instances there are. The listener hears of each change.
    pub services: usize,
    pub listener: Option<mpsc::Sender<usize>>,
    pub writes: usize,
    /// The requests so far, and the bytes in their replies.
    pub traffic: [usize; 2],
}

pub(super) struct Node {
    pub name: String,
    /// As the catalog lists it.
    pub row: String,
    pub instances: BTreeMap<String, Instance>,
    /// The reply to a poll, until a write outdates it.
    poll: Option<String>,
}

pub(super) struct Instance {
    name: String,
    pub row: String,
    /// Each check's ID and row.
    pub checks: Vec<(String, String)>,
}

/// A service as an agent, the catalog or a transaction takes it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Definition<'a> {
    #[serde(rename = "ID")]
    pub id: &'a str,
    #[serde(alias = "Service")]
    name: &'a str,
    address: &'a str,
    port: u16,
    #[serde(borrow)]
    tags: &'a RawValue,
    meta: &'a RawValue,
    weights: &'a RawValue,
    #[serde(default)]
    checks: Vec<Check<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Check<'a> {
    pub node: &'a str,
    #[serde(rename = "CheckID")]
    pub id: &'a str,
    name: &'a str,
    status: &'a str,
    notes: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    #[serde(rename = "HTTP")]
    url: Option<&'a str>,
}

impl Check<'_> {
    pub fn service_id(&self) -> &str {
        self.id.rsplit_once(':').unwrap().0
    }
}

impl Consul {
    pub fn new(agents: usize) -> Self {
        let mut consul = Self { index: 1, ..Self::default() };
        for number in 0..agents {
            consul.add_node(&objects::node_name(number), &objects::uid(number));
        }
        consul
    }

    /// Gives the node's number, and leaves one that exists as it is.
    pub(super) fn add_node(&mut self, name: &str, id: &str) -> usize {
        self.node_numbers.get(name).copied().unwrap_or_else(|| {
            let index = self.index;
            let row = format!(
                r#"{{"ID":"{id}","Node":"{name}","Address":"127.0.0.1","Datacenter":"dc1","TaggedAddresses":null,"Meta":null,"CreateIndex":{index},"ModifyIndex":{index}}}"#
            );
            self.nodes.push(Node { name: name.into(), row, instances: BTreeMap::new(), poll: None });
            self.node_numbers.insert(name.into(), self.nodes.len() - 1);
            self.nodes.len() - 1
        })
    }

    pub(super) fn put_service(&mut self, node: usize, service: &Definition<'_>) {
        let Definition { id, name, address, port, tags, meta, weights, .. } = *service;
        let row = format!(
            r#"{{"ID":"{id}","Service":"{name}","Tags":{tags},"Meta":{meta},"Port":{port},"Address":"{address}","Weights":{weights},"EnableTagOverride":false}}"#
        );
        let instances = &mut self.nodes[node].instances;
        let checks = instances.remove(id).map(|old| old.checks);
        self.services += usize::from(checks.is_none());
        instances.insert(
            id.into(),
            Instance { name: name.into(), row, checks: checks.unwrap_or_default() },
        );
        self.note_write(node, name).insert((node, id.into()));
        for check in &service.checks {
            self.put_check(node, check);
        }
    }

    /// Gives its row. An agent's HTTP check has passed at once.
    pub(super) fn put_check(&mut self, node: usize, check: &Check<'_>) -> Option<String> {
        let (Node { name: host, instances, .. }, index) = (&mut self.nodes[node], self.index + 1);
        let (Check { id, name, status, .. }, service_id) = (check, check.service_id());
        let instance = instances.get_mut(service_id)?;
        let [notes, output] =
            [check.notes, check.output].map(|text| text.map_or("\"\"", RawValue::get));
        let (kind, output) = match check.url {
            Some(url) => ("http", format!("\"HTTP GET {url}: 200 OK Output: ok\"")),
            None => ("ttl", output.into()),
        };
        let service = instance.name.clone();
        let row = format!(
            r#"{{"Node":"{host}","CheckID":"{id}","Name":"{name}","Status":"{status}","Notes":{notes},"Output":{output},"ServiceID":"{service_id}","ServiceName":"{service}","ServiceTags":["http","stable"],"Type":"{kind}","Definition":{{}},"CreateIndex":1,"ModifyIndex":{index}}}"#
        );
        instance.checks.retain(|(other, _)| other != id);
        instance.checks.push(((*id).into(), row.clone()));
        self.note_write(node, &service);
        Some(row)
    }

    pub(super) fn remove_service(&mut self, node: usize, id: &str) {
        if let Some(old) = self.nodes[node].instances.remove(id) {
            self.services -= 1;
            self.note_write(node, &old.name).remove(&(node, id.into()));
        }
    }

    /// Gives the instances of the service.
    fn note_write(&mut self, node: usize, service: &str) -> &mut BTreeSet<(usize, String)> {
        self.index += 1;
        self.writes += 1;
        self.nodes[node].poll = None;
        let (index, instances) = self.names.entry(service.into()).or_default();
        *index = self.index;
        instances
    }

    fn answer_as_agent(&mut self, node: usize, path: &str, body: &str) -> Option<String> {
        if path == "self" {
            let (name, id) = (&self.nodes[node].name, objects::uid(node));
            return Some(format!(r#"{{"Config":{{"NodeName":"{name}","NodeID":"{id}"}}}}"#));
        } else if path == "services" {
            return Some(self.nodes[node].services(None));
        } else if path == "service/register" {
            self.put_service(node, &serde_json::from_str(body).unwrap());
        } else {
            self.remove_service(node, path.strip_prefix("service/deregister/")?);
        }
        Some(String::new())
    }
}

impl Node {
    pub fn checks(&self) -> impl Iterator<Item = &(String, String)> {
        self.instances.values().flat_map(|instance| &instance.checks)
    }

    pub fn services(&self, only: Option<&str>) -> String {
        let wanted = self.instances.iter().filter(|(id, _)| only.is_none_or(|only| only == *id));
        keyed(wanted.map(|(id, instance)| (id, &instance.row)))
    }
}

impl Service for Consul {
    fn answer(&mut self, call: &Call<'_>, out: &mut Connections) {
        self.traffic[0] += 1;
        let (services, IpAddr::V4(to)) = (self.services, call.to) else { return };
        if call.path == "/v1/agent/checks" {
            let node = &mut self.nodes[objects::node_at(to)];
            let poll =
                node.poll.take().unwrap_or_else(|| keyed(node.checks().map(|(id, row)| (id, row))));
            self.traffic[1] += poll.len();
            return out.reply(call.caller, 200, "", node.poll.insert(poll));
        }
        let reply = match call.path.strip_prefix("/v1/agent/") {
            Some(path) => {
                self.answer_as_agent(objects::node_at(to), path, call.body).map(|it| (0, it))
            }
            None => self.answer_as_server(call),
        };
        match reply {
            Some((index, body)) => {
                self.traffic[1] += body.len();
                let headers = format!("X-Consul-Index: {index}\r\nX-Consul-KnownLeader: true\r\n");
                out.reply(call.caller, 200, &headers, &body);
            }
            None if call.path.starts_with("/v1/acl/") => {
                out.reply(call.caller, 401, "", "ACL support disabled");
            }
            None => panic!(
                "the simulated Consul has no answer to {} {}?{}",
                call.method, call.path, call.query
            ),
        }
        if let Some(listener) = self.listener.as_ref().filter(|_| self.services != services) {
            listener.send(self.services).ok();
        }
    }
}

/// A JSON object of these rows.
fn keyed<'a>(rows: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    let mut text = String::from("{");
    for (id, row) in rows {
        write!(text, "{}\"{id}\":{row}", if text.len() > 1 { "," } else { "" }).unwrap();
    }
    text + "}"
}
