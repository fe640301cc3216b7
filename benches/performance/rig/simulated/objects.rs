//! The JSON of a simulated cluster's pods and nodes. Pods are made from one template as they are sent.

use std::net::Ipv4Addr;

use serde_json::{Map, Value, json};

use crate::{rig::manifests, support::merged};

const TIME: &str = "2025-01-01T00:00:00Z";
const FIRST_NODE: Ipv4Addr = Ipv4Addr::new(127, 87, 0, 1);
const FIRST_POD: Ipv4Addr = Ipv4Addr::new(127, 96, 0, 1);

/// Pods are spread evenly over the nodes and over the apps. Each app has a registration and a policy,
/// and all are in one namespace, which is the hardest case.
#[derive(Clone, Copy)]
pub struct Size {
    pub pods: usize,
    pub nodes: usize,
    pub apps: usize,
}

pub const NAMESPACE: &str = "shop";

pub fn app_name(app: usize) -> String {
    format!("storefront-{app}")
}

pub fn node_name(node: usize) -> String {
    format!("simulated-{node}")
}

pub fn uid(number: usize) -> String {
    let scrambled = (number as u64).wrapping_mul(0x9e37_79b9) & 0xffff_ffff;
    format!("{scrambled:08x}-0000-4000-8000-{number:012x}")
}

fn ip(first: Ipv4Addr, number: usize) -> Ipv4Addr {
    (first.to_bits() + u32::try_from(number).unwrap()).into()
}

pub fn node_at(ip: Ipv4Addr) -> usize {
    (ip.to_bits() - FIRST_NODE.to_bits()) as usize
}

pub fn node(number: usize) -> String {
    let node = manifests::node(&node_name(number), ip(FIRST_NODE, number), "simulated");
    merged(node, &json!({"metadata": {"uid": uid(number), "resourceVersion": "1"}})).to_string()
}

/// A pod's JSON, cut at each `~`. Every second piece names a value.
pub struct PodTemplate(Vec<String>);

impl PodTemplate {
    pub fn new(health_port: u16) -> Self {
        let (own_ip, node_ip) = (Ipv4Addr::new(1, 1, 1, 1), Ipv4Addr::new(2, 2, 2, 2));
        let spec = manifests::pod("~app~-7d9c6b5f48-~number~", "~app~", &uid(0), "~node~");
        let status = manifests::running(&TIME.into(), own_ip, node_ip);
        let manager = |name, part| json!({"manager": name, "operation": "Update", "time": TIME, "fieldsV1": fields(part)});
        let metadata = json!({
            "namespace": NAMESPACE, "uid": "~uid~", "resourceVersion": "~version~", "creationTimestamp": TIME,
            "managedFields": [manager("kube-controller-manager", &spec), manager("kubelet", &status)],
        });
        let added = json!({"apiVersion": "v1", "metadata": metadata, "spec": defaults()});
        let text = merged(merged(spec, &status), &added).to_string();
        let text = text.replace("1.1.1.1", "~ip~").replace("2.2.2.2", "~node-ip~");
        let text = text.replace(&manifests::HEALTH_PORT.to_string(), &health_port.to_string());
        Self(text.split('~').map(String::from).collect())
    }

    /// Numbers beyond the cluster's size join its first app.
    pub fn write(&self, size: Size, number: usize, version: u64, text: &mut String) {
        let app = app_name(if number < size.pods { number * size.apps / size.pods } else { 0 });
        let node = number % size.nodes;
        for (place, piece) in self.0.iter().enumerate() {
            match &**piece {
                _ if place % 2 == 0 => *text += piece,
                "app" => *text += &app,
                "number" => *text += &format_args!("{number:06}").to_string(),
                "node" => *text += &node_name(node),
                "uid" => *text += &uid(number),
                "version" => *text += &version.to_string(),
                "ip" => *text += &ip(FIRST_POD, number).to_string(),
                _ => *text += &ip(FIRST_NODE, node).to_string(),
            }
        }
    }
}

/// The shape of a value, as `managedFields` records it.
fn fields(value: &Value) -> Value {
    let own = [(".".to_owned(), json!({}))];
    let fields: Map<_, _> = match value {
        Value::Object(all) => {
            all.iter().map(|(name, it)| (format!("f:{name}"), fields(it))).chain(own).collect()
        }
        Value::Array(all) => {
            let keyed = all.iter().enumerate().filter(|(_, it)| it.is_object());
            keyed
                .map(|(place, it)| {
                    (format!("k:{{\"name\":\"{}-{place}\"}}", "element"), fields(it))
                })
                .collect()
        }
        _ => Map::new(),
    };
    fields.into()
}

/// What an API server adds to a pod's spec.
fn defaults() -> Value {
    let toleration = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    json!({
        "restartPolicy": "Always", "terminationGracePeriodSeconds": 30, "dnsPolicy": "ClusterFirst",
        "serviceAccountName": "default", "serviceAccount": "default", "securityContext": {}, "priority": 0,
        "schedulerName": "default-scheduler", "enableServiceLinks": true, "preemptionPolicy": "PreemptLowerPriority",
        "tolerations": [toleration("node.kubernetes.io/not-ready"), toleration("node.kubernetes.io/unreachable")],
    })
}
