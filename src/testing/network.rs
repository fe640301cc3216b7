//! Services, slices and Ingresses for tests, written as the API server has them.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    kubernetes::{ApiIngress, ApiService, ApiSlice},
    model::network::{EndpointSlice, Ingress, KubeService},
};

fn read<T: DeserializeOwned>(mut object: Value, key: &str) -> T {
    let (namespace, name) = key.split_once('/').unwrap_or(("shop", key));
    object["metadata"]["namespace"] = namespace.into();
    object["metadata"]["name"] = name.into();
    serde_json::from_value(object).unwrap()
}

/// `key` is a name in `shop`, or `namespace/name`. The annotations go without their prefix, and the
/// spec may have a `balancer`, which stands for the entries in the Service's status.
pub fn service(key: &str, mut spec: Value, annotations: &[(&str, &str)]) -> KubeService {
    if spec["ports"].is_null() {
        spec["ports"] = json!([
            {"name": "http", "port": 80, "targetPort": 8080, "nodePort": 30080},
            {"name": "rpc", "port": 85, "targetPort": "rpc", "nodePort": 30085},
        ]);
    }
    let annotations =
        annotations.iter().map(|(key, it)| (format!("consul.hashicorp.com/{key}"), json!(it)));
    let metadata = json!({"annotations": annotations.collect::<serde_json::Map<_, _>>()});
    let status = json!({"loadBalancer": {"ingress": spec.get("balancer").unwrap_or(&json!([]))}});
    read::<ApiService>(json!({"metadata": metadata, "spec": spec, "status": status}), key).into()
}

/// An endpoint on `node-1`.
pub fn endpoint(address: &str, is_ready: bool) -> Value {
    json!({"addresses": [address], "conditions": {"ready": is_ready}, "nodeName": "node-1"})
}

/// The slice `SERVICE.NUMBER`, which is given as its key.
pub fn slice(key: &str, endpoints: &[Value]) -> EndpointSlice {
    let service = key.rsplit('/').next().unwrap().split('.').next().unwrap();
    let object = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": service}},
        "ports": [{"name": "http", "port": 8080}, {"name": "rpc", "port": 2000}],
        "endpoints": endpoints,
    });
    read::<ApiSlice>(object, key).into()
}

pub fn ingress(name: &str, spec: &Value, balancer: &Value) -> Ingress {
    let object = json!({"spec": spec, "status": {"loadBalancer": {"ingress": balancer}}});
    read::<ApiIngress>(object, name).into()
}
