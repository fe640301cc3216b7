//! What real Services, pods and Ingresses become in a real Consul.

use super::rig::{NODE, endpoints, id_of};
use crate::{harness::*, support::*};

#[test]
fn a_new_entry_is_what_consul_k8s_would_have_written() {
    let rig = Rig::new("entries").in_mode(Mode::Catalog);
    let name = rig.name_of("web");
    rig.plant("web", "192.0.2.1");
    let theirs = rig.seen(&name);
    rig.consul.agent.put("catalog/deregister", &json!({"Node": NODE}));
    let [service, slice] = rig.add_service("web", &json!({}), &["192.0.2.1"]);

    let _controller = rig.syncing(&rig.links, ", ingress: {enabled: true}").start();

    await_eq("the entry", || rig.seen(&name), &theirs);
    assert_eq!(theirs[0]["Checks"][0]["Type"], "kubernetes-readiness");
    slice.patch(&endpoints(&["192.0.2.1!"]));
    rig.await_entries(&name, &["k8s-sync 192.0.2.1:8080 critical"]);
    assert_eq!(rig.seen(&name)[0]["Checks"][0]["Output"], "Kubernetes health checks failing");

    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let rule = json!({"host": "shop.test", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}});
    let ingress =
        rig.app.ns.create(&manifests::resource("Ingress", "edge", &json!({"rules": [rule]})));
    rig.await_entries(&name, &["k8s-sync shop.test:80 critical"]);
    ingress.delete();
    rig.await_entries(&name, &["k8s-sync 192.0.2.1:8080 critical"]);

    service.patch(&json!({"metadata": {"annotations": {"consul.hashicorp.com/service-name": ""}}}));
    let [note] =
        rig.app.ns.await_warnings("InvalidAnnotation", "Service", "web", 1).try_into().unwrap();
    assert!(note.contains("service-name"), "{note}");
    rig.consul.agent.put("catalog/deregister", &json!({"Node": NODE}));
    rig.await_entries(&name, &["k8s-sync 192.0.2.1:8080 critical"]);

    let spec =
        json!({"type": "LoadBalancer", "clusterIP": null, "allocateLoadBalancerNodePorts": false});
    let weighted = json!({"spec": spec, "metadata": {"annotations": {"consul.hashicorp.com/service-weight": "22"}}});
    let [balanced, _] = rig.add_service("lb", &weighted, &[]);
    balanced.patch_status(&json!({"loadBalancer": {"ingress": [{"hostname": "lb.test"}]}}));
    rig.await_entries(&rig.name_of("lb"), &["k8s-sync lb.test:80"]);
    assert_eq!(
        rig.seen(&rig.name_of("lb"))[0]["Service"]["Weights"],
        json!({"Passing": 22, "Warning": 0})
    );

    let since = Instant::now();
    rig.links.consul.await_calls(3, "/catalog/node/k8s-sync");
    rig.links.consul.assert_none("Consul was written to", |it| it.at >= since && it.is_write());
}

#[test]
fn an_unready_pod_behind_a_node_port_is_critical_through_any_nodes_agent() {
    let mut rig = Rig::new("node-port");
    let readiness = json!({"httpGet": {"path": "/ready", "port": "http"}, "periodSeconds": 1, "failureThreshold": 1});
    let container = merged(manifests::web_container(), &json!({"readinessProbe": readiness}));
    let [pod] = rig.app.deploy_with(&json!({"containers": [container]}));
    let spec = json!({"type": "NodePort", "selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": "http"}]});
    let port =
        rig.app.ns.create(&manifests::resource("Service", "web", &spec)).get()["spec"]["ports"][0]
            ["nodePort"]
            .take();
    let node_ip = pod.object().get()["status"]["hostIP"].take();
    let (name, at) = (rig.name_of("web"), format!("k8s-sync {}:{port}", text(&node_ip)));
    // Every real node leads to the one agent, and the sync has no address of its own.
    let address =
        format!("http://${{node.labels.absent:-127.0.0.1}}:{}", rig.links.consul.address.port());
    let mut controller = rig.syncing(&rig.links, "").flag("consul-address", &address).start();

    rig.await_entries(&name, &[&format!("{at} passing")]);
    let service = rig.seen(&name)[0]["Service"].clone();
    assert_eq!(service["ID"], id_of(&name, &pod.ip));
    assert_eq!(service["Meta"]["external-k8s-ref-name"], pod.name);
    pod.sh("rm /tmp/www/ready");
    rig.await_entries(&name, &[&format!("{at} critical")]);

    controller.stop();
    rig.app.mode = Mode::Catalog;
    let _controller = rig.syncing(&rig.links, ", nodePortHealth: false").start();
    rig.await_entries(&name, &[&at]);
}

#[test]
fn many_ports_are_refused_on_a_consul_that_would_drop_them_and_sent_to_one_that_would_not() {
    let rig = Rig::new("multi-port").in_mode(Mode::Catalog);
    rig.add_service("web", &json!({}), &["192.0.2.1"]);
    let versions = |version: &'static str| {
        rig.links.consul.edit_replies(move |path, _, reply| {
            if path.contains("health/service/consul") {
                reply[0]["Service"]["Meta"]["version"] = version.into();
            }
        });
    };
    versions("1.21.5");
    let _controller = rig.syncing(&rig.links, ", multiPort: true").start();
    let [note] =
        rig.app.ns.await_warnings("ConsulUnsupported", "Service", "web", 1).try_into().unwrap();
    assert!(note.contains("syncCatalog.multiPort"), "{note}");
    rig.links.consul.assert_none("a port 0 was registered", Call::is_write);

    versions("1.22.0");
    let write =
        await_that("a write", || rig.links.consul.calls(Call::is_write).pop(), Option::is_some);
    let sent = serde_json::from_str::<Value>(&write.unwrap().body).unwrap()["Service"].take();
    assert_eq!(
        (&sent["Port"], &sent["Ports"]),
        (&Value::Null, &json!([{"Name": "http", "Port": 8080, "Default": true}]))
    );
}

#[test]
fn only_what_the_settings_need_is_watched() {
    let rig = Rig::sharing_consul("watched").in_mode(Mode::Catalog);
    let watched = |launch: Launch| {
        let since = Instant::now();
        launch.start().await_ok("/readyz");
        ["/services", "/endpointslices", "/ingresses"].map(|kind| {
            !rig.links.api.calls(|it| it.at >= since && it.path.contains(kind)).is_empty()
        })
    };
    assert_eq!(watched(rig.launch()), [false; 3]);
    assert_eq!(watched(rig.syncing(&rig.links, ", k8sAllowNamespaces: [elsewhere]")), [false; 3]);
    assert_eq!(watched(rig.syncing(&rig.links, "")), [true, true, false]);
}

#[test]
fn a_token_that_cannot_read_the_node_is_told_which_rule_it_lacks() {
    let rig = Rig::secured("sync-acl").0.in_mode(Mode::Catalog);
    rig.add_service("web", &json!({}), &["192.0.2.1"]);
    rig.plant("web", "192.0.2.1");
    let launch =
        rig.syncing(&rig.links, "").file_flag("consul-token-file", &rig.documented_token());
    let controller = launch.start();

    let [note] =
        rig.app.ns.await_warnings("ConsulForbidden", "Service", "web", 1).try_into().unwrap();
    assert!(note.contains(r#"node "k8s-sync" { policy = "write" }"#), "{note}");
    controller.await_metric(r#"proconsul_sync_services{state="troubled"}"#, 1);
}
