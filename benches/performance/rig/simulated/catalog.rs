//! The endpoints of the simulated Consul's servers. Every node is the controller's own, so only the
//! filters that name one service or some checks leave anything out.

use serde::Deserialize;

use super::{
    consul::{Check, Consul, Definition, Node},
    server::Call,
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Registration<'a> {
    node: &'a str,
    service: Option<Definition<'a>>,
    check: Option<Check<'a>>,
    #[serde(default)]
    checks: Vec<Check<'a>>,
    /// For a removal.
    #[serde(rename = "ServiceID")]
    service_id: Option<&'a str>,
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
enum Operation<'a> {
    Node {
        #[serde(borrow)]
        node: Registration<'a>,
    },
    Service {
        node: &'a str,
        service: Definition<'a>,
    },
    Check {
        verb: &'a str,
        check: Check<'a>,
    },
}

impl Consul {
    /// Gives the index and the body.
    pub(super) fn answer_as_server(&mut self, call: &Call<'_>) -> Option<(u64, String)> {
        let named = quoted(call.parameter("filter").unwrap_or_default());
        let segments: Vec<_> = call.path.split('/').skip(2).collect();
        let body = match segments[..] {
            ["status", "peers"] => r#"["127.0.0.1:8300"]"#.into(),
            ["status", "leader"] => r#""127.0.0.1:8300""#.into(),
            ["catalog", "nodes"] => listed(self.nodes.iter().map(|node| &node.row)),
            ["catalog", "node", name] => self.node(name).map_or("null".into(), |node| {
                let services = node.services(named.first().map(String::as_str));
                format!(r#"{{"Node":{},"Services":{services}}}"#, node.row)
            }),
            ["health", "node", name] => {
                let checks = self.node(name).into_iter().flat_map(Node::checks);
                // The filter names checks, or their service.
                let is_named = |id: &str| named.iter().any(|it| id.starts_with(it));
                listed(checks.filter(|(id, _)| named.is_empty() || is_named(id)).map(|it| &it.1))
            }
            ["health", "state", "any"] => {
                listed(self.nodes.iter().flat_map(Node::checks).map(|it| &it.1))
            }
            ["catalog", "service", name] => {
                return Some((self.names.get(name).map_or(1, |it| it.0), "[]".into()));
            }
            ["health", "service", name] => return Some(self.health_of(name)),
            ["catalog", "register" | "deregister"] => {
                self.write(&serde_json::from_str(call.body).unwrap());
                "true".into()
            }
            ["txn"] => {
                let operations: Vec<Operation<'_>> = serde_json::from_str(call.body).unwrap();
                let results = listed(operations.iter().filter_map(|it| self.operate(it)));
                format!(r#"{{"Results":{results},"Errors":null}}"#)
            }
            _ => return None,
        };
        Some((self.index, body))
    }

    fn node(&self, name: &str) -> Option<&Node> {
        Some(&self.nodes[*self.node_numbers.get(name)?])
    }

    fn health_of(&self, service: &str) -> (u64, String) {
        let Some((index, instances)) = self.names.get(service) else { return (1, "[]".into()) };
        let entry = |(node, id): &(usize, String)| {
            let (node, instance) = (&self.nodes[*node].row, &self.nodes[*node].instances[id]);
            let checks = listed(instance.checks.iter().map(|it| &it.1));
            format!(r#"{{"Node":{node},"Service":{},"Checks":{checks}}}"#, instance.row)
        };
        (*index, listed(instances.iter().map(entry)))
    }

    fn write(
        &mut self,
        Registration { node, service, check, checks, service_id }: &Registration<'_>,
    ) {
        let node = self.add_node(node, "");
        if let Some(service) = service {
            self.put_service(node, service);
        }
        for check in checks.iter().chain(check) {
            self.put_check(node, check);
        }
        if let Some(id) = service_id {
            self.remove_service(node, id);
        }
    }

    /// There is one writer, so no check-and-set fails.
    fn operate(&mut self, operation: &Operation<'_>) -> Option<String> {
        Some(match operation {
            Operation::Node { node } => {
                let node = self.add_node(node.node, "");
                format!(r#"{{"Node":{}}}"#, self.nodes[node].row)
            }
            Operation::Service { node, service } => {
                let node = self.add_node(node, "");
                self.put_service(node, service);
                format!(r#"{{"Service":{}}}"#, self.nodes[node].instances[service.id].row)
            }
            Operation::Check { verb: "get", check } => {
                let instance = self.node(check.node)?.instances.get(check.service_id())?;
                format!(r#"{{"Check":{}}}"#, instance.checks.iter().find(|it| it.0 == check.id)?.1)
            }
            Operation::Check { check, .. } => {
                format!(
                    r#"{{"Check":{}}}"#,
                    self.put_check(*self.node_numbers.get(check.node)?, check)?
                )
            }
        })
    }
}

/// The values between backticks in a filter, as it stands in a URL. They hold no escape but for `:`.
fn quoted(filter: &str) -> Vec<String> {
    filter.split("%60").skip(1).step_by(2).map(|value| value.replace("%3A", ":")).collect()
}

/// A JSON array of these rows.
fn listed(rows: impl Iterator<Item = impl AsRef<str>>) -> String {
    let mut text = String::from("[");
    for row in rows {
        text += if text.len() > 1 { "," } else { "" };
        text += row.as_ref();
    }
    text + "]"
}
