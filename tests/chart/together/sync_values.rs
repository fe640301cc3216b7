//! What the chart makes of `syncCatalog`: the rights, and the configuration file.

use std::collections::BTreeSet;

use crate::{release::*, support::*};

const READ: [&str; 2] = ["services: get list watch", "endpointslices: list watch"];
const INGRESSES: &str = "ingresses: list watch";
const WRITE: &str = "services: list watch create update delete";

fn on(sync: &Value) -> Value {
    json!({"syncCatalog": merged(json!({"enabled": true}), sync)})
}

/// Each right to Services, slices or Ingresses that a role gives and a binding passes on, with its
/// namespace or `*`. Those for `serviceRef` are switched off.
fn rights(values: &Value) -> BTreeSet<(String, String)> {
    rights_in(&render(&merged(json!({"rbac": {"services": false}}), values)).unwrap())
}

fn rights_in(objects: &[Value]) -> BTreeSet<(String, String)> {
    let is_bound = |role: &&Value| {
        objects.iter().any(|binding| {
            binding["roleRef"]["kind"] == role["kind"]
                && binding["roleRef"]["name"] == role["metadata"]["name"]
                && binding["metadata"]["namespace"] == role["metadata"]["namespace"]
        })
    };
    let mut rights = BTreeSet::new();
    for role in objects.iter().filter(is_bound) {
        let namespace = role["metadata"]["namespace"].as_str().unwrap_or("*");
        for rule in items(&role["rules"]) {
            let verbs: Vec<_> = items(&rule["verbs"]).iter().map(text).collect();
            let resources = items(&rule["resources"]).iter().map(text);
            rights.extend(
                resources
                    .filter(|it| ["services", "endpointslices", "ingresses"].contains(it))
                    .map(|it| (namespace.into(), format!("{it}: {}", verbs.join(" ")))),
            );
        }
    }
    rights
}

fn within(namespaces: &[&str], rights: &[&str]) -> BTreeSet<(String, String)> {
    let pairs = namespaces.iter().flat_map(|&at| rights.iter().map(move |&right| (at, right)));
    pairs.map(|(at, right)| (at.into(), right.into())).collect()
}

/// The key `syncCatalog` of the configuration file.
fn configured(objects: &[Value]) -> Value {
    let file = objects.iter().find_map(|object| object["data"]["config.yaml"].as_str());
    file.map_or(Value::Null, |file| tools::documents(file)[0]["syncCatalog"].clone())
}

#[test]
fn the_right_to_read_reaches_only_as_far_as_the_sync() {
    let nowhere: &[&str] = &[];
    for (sync, watched, expected) in [
        (json!({"enabled": false}), nowhere, nowhere),
        (json!({"enabled": false, "cleanupNodeOnRemoval": true}), nowhere, nowhere),
        (json!({"toConsul": false, "ingress": {"enabled": true}}), nowhere, nowhere),
        (json!({"k8sAllowNamespaces": []}), nowhere, nowhere),
        (json!({}), nowhere, &["*"]),
        (json!({"k8sAllowNamespaces": ["shop", "kube-system"]}), nowhere, &["shop"]),
        (json!({"k8sSourceNamespace": "bank"}), nowhere, &["bank"]),
        (json!({"k8sDenyNamespaces": ["bank"]}), &["shop", "bank"], &["shop"]),
        (json!({"k8sAllowNamespaces": ["shop", "mail"]}), &["shop", "bank"], &["shop"]),
    ] {
        let rest = json!({"namespaces": watched, "syncCatalog": {"toK8S": false}});
        assert_eq!(rights(&merged(on(&sync), &rest)), within(expected, &READ), "{sync}");
    }

    let sync =
        json!({"toK8S": false, "k8sAllowNamespaces": ["shop"], "ingress": {"enabled": true}});
    assert_eq!(rights(&on(&sync)), within(&["shop"], &[READ[0], READ[1], INGRESSES]));
}

#[test]
fn the_right_to_write_services_holds_in_one_namespace() {
    let elsewhere = on(&json!({"toConsul": false, "writeNamespace": "consul"}));
    assert_eq!(rights(&elsewhere), within(&["consul"], &[WRITE]));

    let values = merged(on(&json!({"toConsul": false})), &json!({"rbac": {"services": false}}));
    let objects = render(&values).unwrap();
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    let own = text(&deployment["metadata"]["namespace"]);
    assert_eq!(rights_in(&objects), within(&[own], &[WRITE]));
}

#[test]
fn values_that_cannot_be_honoured_are_refused_by_name() {
    for (sync, words) in [
        (
            json!({"consulNamespaces": {"mirroringK8S": true}}),
            "consulNamespaces.mirroringK8S is for",
        ),
        (
            json!({"aclSyncToken": {"secretName": "acl", "secretKey": "id"}}),
            "set consul.tokenSecret to {name: acl, key: id}",
        ),
        (json!({"cluster": "other"}), "syncCatalog.cluster: there is no Consul cluster other"),
        (json!({"k8sTags": "k8s"}), "k8sTags"),
    ] {
        let refusal = render(&on(&sync)).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn a_block_of_consul_k8s_values_can_be_pasted() {
    let pasted = json!({"syncCatalog": {
        "enabled": true, "default": false, "toConsul": true, "toK8S": true, "k8sPrefix": null,
        "k8sAllowNamespaces": ["*"], "k8sDenyNamespaces": ["kube-system"], "k8sSourceNamespace": null,
        "addK8SNamespaceSuffix": false, "consulPrefix": null, "k8sTag": null, "consulNodeName": "east",
        "syncClusterIPServices": true, "syncLoadBalancerEndpoints": false, "nodePortSyncType": "InternalOnly",
        "ingress": {"enabled": false, "loadBalancerIPs": false}, "cleanupNodeOnRemoval": false,
        "aclSyncToken": {"secretName": null, "secretKey": null},
        "image": null, "priorityClassName": "", "nodeSelector": "disk: ssd\n", "affinity": null,
        "tolerations": null, "serviceAccount": {"annotations": null}, "logLevel": "debug",
        "resources": {"limits": {"memory": "50Mi"}}, "consulWriteInterval": "10s", "extraLabels": {},
        "annotations": null, "metrics": {"enabled": true, "port": null, "path": null},
    }});
    let meant = on(&json!({
        "default": false, "k8sDenyNamespaces": ["kube-system"], "addK8SNamespaceSuffix": false,
        "consulNodeName": "east", "nodePortSyncType": "InternalOnly",
    }));
    let (pasted, meant) = (render(&pasted).unwrap(), render(&meant).unwrap());

    // A null drops its key, and the controller then takes the default.
    let defaults = json!({"k8sPrefix": "", "consulPrefix": "", "k8sTag": "k8s"});
    assert_eq!(merged(defaults, &configured(&pasted)), configured(&meant));
    assert_eq!(rights_in(&pasted), rights_in(&meant));
}

#[test]
fn the_sync_can_be_switched_on_over_reused_values_that_lack_its_keys() {
    let (off, switched_on) = (json!({}), on(&json!({})));
    let listed = on(&json!({"k8sAllowNamespaces": ["shop", "kube-public"]}));

    for values in [&off, &switched_on, &listed] {
        let (reused, fresh) = (render_reusing(values).unwrap(), render(values).unwrap());
        assert_eq!(rights_in(&reused), rights_in(&fresh), "{values}");
        assert_eq!(configured(&reused), values["syncCatalog"]);
    }
}

#[test]
fn the_example_gives_rights_in_its_one_namespace() {
    let example = std::fs::read_to_string(tools::repository("examples/sync-values.yaml")).unwrap();
    assert_eq!(rights(&tools::documents(&example)[0]), within(&["shop"], &READ));
}
