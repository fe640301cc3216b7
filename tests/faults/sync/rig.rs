//! Services with hand-written slices, and the entries that consul-k8s would have for them.
//!
//! Kubernetes refuses loopback addresses in a slice, so these are from the ranges that are kept for
//! documentation and for benchmarks. Nothing dials them.

use crate::{harness::*, support::*};

pub const NODE: &str = "k8s-sync";

impl<C> Rig<C> {
    /// `keys` are more keys of `syncCatalog`, each after a comma.
    pub fn syncing(&self, links: &Links, keys: &str) -> Launch {
        let config = format!("syncCatalog: {{enabled: true, toK8S: false{keys}}}");
        self.launch_via(links).file_flag("config", &config)
    }

    /// A Service with no selector, and its slice. An endpoint is ready unless its address ends in `!`.
    pub fn add_service(&self, name: &str, patch: &Value, addresses: &[&str]) -> [Object; 2] {
        let spec = json!({"clusterIP": "None", "ports": [{"name": "http", "port": 80}]});
        let service =
            self.app.ns.create(&merged(manifests::resource("Service", name, &spec), patch));
        let slice = json!({
            "kind": "EndpointSlice", "addressType": "IPv4", "ports": [{"name": "http", "port": 8080}],
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        });
        [service, self.app.ns.create(&merged(slice, &endpoints(addresses)))]
    }

    /// The name in Consul of one of the namespace's Services.
    pub fn name_of(&self, service: &str) -> String {
        format!("{service}-{}", self.app.ns.name)
    }
}

pub fn endpoints(addresses: &[&str]) -> Value {
    let endpoint = |address: &&str| json!({"addresses": [address.trim_end_matches('!')], "conditions": {"ready": !address.ends_with('!')}});
    json!({"endpoints": addresses.iter().map(endpoint).collect::<Vec<_>>()})
}

pub fn id_of(name: &str, address: &str) -> String {
    let text = format!("{name}-{address}");
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes());
    let hex: Vec<_> = digest.as_ref()[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{name}-{}", hex.concat())
}

impl Rig {
    /// Registers a ready endpoint of such a Service as consul-k8s does.
    pub fn plant(&self, service: &str, address: &str) -> String {
        let (name, namespace) = (self.name_of(service), &self.app.ns.name);
        let id = id_of(&name, address);
        let meta = json!({"external-source": "kubernetes", "external-k8s-ns": namespace, "port-http": "80"});
        let entry = json!({
            "Node": NODE, "Address": "127.0.0.1", "SkipNodeUpdate": true, "NodeMeta": {"external-source": "kubernetes"},
            "Service": {
                "ID": id, "Service": name, "Address": address, "Port": 8080, "Tags": ["k8s"], "Meta": meta,
                "Weights": {"Passing": 0, "Warning": 0},
            },
            "Check": {
                "CheckID": format!("{namespace}/{id}"), "ServiceID": id, "Name": "Kubernetes Readiness Check",
                "Type": "kubernetes-readiness", "Status": "passing", "Output": "Kubernetes health checks passing",
            },
        });
        self.consul.agent.put("catalog/register", &entry);
        id
    }

    /// What a client sees of a service: its entries, without Raft's indexes and without our own meta.
    pub fn seen(&self, name: &str) -> Vec<Value> {
        fn strip(value: &mut Value) {
            match value {
                Value::Object(fields) => {
                    fields
                        .retain(|key, _| !key.ends_with("Index") && !key.starts_with("proconsul-"));
                    fields.values_mut().for_each(strip);
                }
                Value::Array(items) => items.iter_mut().for_each(strip),
                _ => {}
            }
        }
        let mut entries = self.consul.agent.get(&format!("health/service/{name}"));
        strip(&mut entries);
        items(&entries).to_vec()
    }

    /// Waits until a service has just these instances, each as `node address:port status`.
    #[track_caller]
    pub fn await_entries(&self, name: &str, expected: &[&str]) {
        let line = |entry: &Value| {
            let (node, service) = (text(&entry["Node"]["Node"]), &entry["Service"]);
            let statuses: Vec<_> =
                items(&entry["Checks"]).iter().map(|it| text(&it["Status"])).collect();
            let line = format!(
                "{node} {}:{} {}",
                text(&service["Address"]),
                service["Port"],
                statuses.join(",")
            );
            line.trim().to_owned()
        };
        let lines = || {
            let mut lines: Vec<_> = self.seen(name).iter().map(line).collect();
            lines.sort();
            lines
        };
        await_that(&format!("{name} to be {expected:?}"), lines, |lines| lines == expected);
    }
}
