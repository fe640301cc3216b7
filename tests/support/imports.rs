//! Services on made-up VMs, and what imports make of them. Nothing ever connects to their addresses.

use serde_json::{Value, json};

use super::{Agent, Namespace, Object, await_eq, items, manifests, merged, text};

impl Agent {
    /// Puts an instance in the catalog, on a node with no agent. `fields` are merged over its service.
    pub fn put_on_vm(&self, node: &str, service: &str, fields: &Value) {
        let service = merged(json!({"Service": service, "Port": 80}), fields);
        self.put(
            "catalog/register",
            &json!({"Node": node, "Address": "192.0.2.99", "Service": service}),
        );
    }

    /// Sets the one check of an instance. With an empty `service`, it is that of the node.
    pub fn set_health(&self, node: &str, service: &str, status: &str) {
        let check =
            json!({"Name": format!("health:{service}"), "ServiceID": service, "Status": status});
        self.put(
            "catalog/register",
            &json!({"Node": node, "SkipNodeUpdate": true, "Check": check}),
        );
    }

    pub fn remove_vm(&self, node: &str) {
        self.put("catalog/deregister", &json!({"Node": node}));
    }
}

impl Namespace {
    /// Creates a `ConsulService` on port 80, with `spec` merged over that.
    #[track_caller]
    pub fn import(&self, name: &str, spec: &Value) -> Object {
        self.create(&manifests::resource("ConsulService", name, &merged(json!({"port": 80}), spec)))
    }

    /// The ready endpoints of a Service as `IP port`, in order.
    pub fn ready_endpoints(&self, service: &str) -> Vec<String> {
        let mut ready = Vec::new();
        for slice in self.list("EndpointSlice") {
            if slice["metadata"]["labels"]["kubernetes.io/service-name"] == service {
                let all = items(&slice["endpoints"]).iter();
                ready.extend(all.filter(|it| it["conditions"]["ready"] == true).map(|it| {
                    format!("{} {}", text(&it["addresses"][0]), slice["ports"][0]["port"])
                }));
            }
        }
        ready.sort();
        ready
    }

    #[track_caller]
    pub fn await_endpoints(&self, service: &str, expected: &[&str]) {
        let expected = expected.iter().map(ToString::to_string).collect();
        await_eq(
            &format!("the endpoints of {service}"),
            || self.ready_endpoints(service),
            &expected,
        );
    }
}
