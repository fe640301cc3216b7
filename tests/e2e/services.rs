//! Registrations that name a Service, with the real kube-proxy between the clients and the pods.

use std::collections::BTreeSet;

use crate::support::*;

/// Asks Consul for the passing instances and calls each, for ever. It logs the name of each pod that
/// answers, and a line that starts with `!` for each failure.
const CLIENT: &str = r#"
trap exit TERM
while :; do
  found=$(wget -qO- "http://$NODE_IP:8500/v1/health/service/store?passing" |
    sed 's/"lan_ipv4":{/\n@/g' | sed -n 's/^@"Address":"\([^"]*\)","Port":\([0-9]*\).*/\1:\2/p')
  [ "$found" ] || echo ! no passing instance
  for address in $found; do
    timeout 5 wget -qO- "http://$address/" 2>/dev/null || echo "! $address failed"
  done
  sleep 0.1
done >>/tmp/log 2>&1"#;

struct Client(Pod);

impl Client {
    /// Traffic from a pod would bypass `externalTrafficPolicy`, and so would that from a node to itself.
    /// From one node to the other, it takes the way of a VM's.
    fn start(ns: &Namespace, node: &str) -> Self {
        let env =
            json!([{"name": "NODE_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}]);
        let container = merged(manifests::container("client", CLIENT), &json!({"env": env}));
        let spec = json!({
            "nodeName": node, "hostNetwork": true,
            "terminationGracePeriodSeconds": 1, "containers": [container],
        });
        let pod = ns.run("client", &json!({"spec": spec}));
        pod.await_file("/tmp/log");
        Self(pod)
    }

    /// The pod that answered each request so far. All must have succeeded.
    #[track_caller]
    fn answers(&self) -> Vec<String> {
        let log = self.0.sh("cat /tmp/log");
        let failures: Vec<_> = log.lines().filter(|line| !line.starts_with("store-")).collect();
        assert!(failures.is_empty(), "the client met trouble: {failures:#?}");
        log.lines().map(String::from).collect()
    }

    /// Waits for a run of requests that all these pods answer, and no others.
    #[track_caller]
    fn await_served_by(&self, pods: &[Pod]) {
        let start = self.answers().len();
        let latest = || {
            let answers = self.answers();
            let run = answers[start..].rchunks_exact(30).next();
            run.into_iter().flatten().cloned().collect::<BTreeSet<_>>()
        };
        await_eq("the pods that answer", latest, &pods.iter().map(|it| it.name.clone()).collect());
    }
}

/// The Service `web`, with `spec` merged over a selector and a port.
fn create_service(app: &App, spec: &Value) -> Object {
    let base = json!({"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": "http"}]});
    app.ns.create(&manifests::resource("Service", "web", &merged(base, spec)))
}

fn by_service(mode: &str, check: &Value) -> Value {
    json!({
        "selector": null, "port": null, "serviceRef": {"name": "web"},
        "addressMode": mode, "checks": [check],
    })
}

fn node_port(service: &Object) -> u64 {
    service.get()["spec"]["ports"][0]["nodePort"].as_u64().unwrap()
}

fn gated() -> Value {
    json!({"readinessGates": [{"conditionType": GATE}]})
}

#[test]
fn a_rollout_behind_a_node_port_drops_no_request_and_a_critical_pod_gets_none() {
    let app = App::new("node-port");
    let [here, there] = app.consul.nodes()[..2].try_into().unwrap();
    app.ns.apply_example("node-port");
    let deployment = app.ns.object("Deployment", "store");
    let move_to = |node| {
        deployment.edit(&json!({"template": {"spec": {"nodeName": node}}}));
        app.ns.await_deployment("store")
    };
    let first = move_to(here);
    let client = Client::start(&app.ns, here);
    client.await_served_by(&first);

    // The port of the other node is shut until the first new pod is Ready.
    let second = move_to(there);
    client.await_served_by(&second);

    second[0].sh("rm /tmp/health");
    second[0].await_gate_shut("WaitingForChecks", "http");
    client.await_served_by(&second[1..]);
}

#[test]
fn a_node_port_is_followed_as_it_changes_and_goes() {
    let app = App::new("follow-port");
    let pod = app.run_gated();
    let registration = app.register(&by_service("NodePort", &http_check()));
    registration.await_not_ready("ServiceNotFound");

    let service = create_service(&app, &json!({"type": "NodePort"}));
    let (instance, node_ip) = (app.instance(&pod), pod.object().status()["hostIP"].take());
    instance.await_service(&json!({"Address": node_ip, "Port": node_port(&service)}));
    instance.await_passing(&["page", "pod-ready"]);

    // A port with a new name is given a new node port.
    let old = node_port(&service);
    service.edit(&json!({"ports": [{"name": "other", "port": 81, "targetPort": "http"}]}));
    assert_ne!(node_port(&service), old);
    instance.await_service(&json!({"Port": node_port(&service)}));

    service.delete();
    instance.await_gone();
    registration.await_not_ready("ServiceNotFound");
}

#[test]
fn a_node_port_that_is_typed_in_is_told_what_takes_a_failing_pod_out() {
    let app = App::new("typed-port");
    let port = node_port(&create_service(&app, &json!({"type": "NodePort"})));
    let pod = app.run_gated();
    let spec = json!({"address": "${node.ip}", "advertisedPort": port, "checks": [http_check()]});
    let registration = app.register(&spec);
    app.instance(&pod).await_passing(&["page", "pod-ready"]);
    assert_eq!(pod.condition("Ready")["status"], "True");
    registration.await_problem("TrafficNotGated", "readinessGate.mode: Always");

    registration.edit(&json!({"readinessGate": {"mode": "Always"}}));

    registration.await_status(&json!({"passing": 1, "problems": []}));
    pod.serves("health", false);
    pod.await_gate_shut("WaitingForChecks", "page");
}

in_consul_modes!(a_load_balancer_is_as_healthy_as_its_healthiest_pod);

fn a_load_balancer_is_as_healthy_as_its_healthiest_pod(mode: Mode) {
    let app = App::in_mode("balancer", mode);
    let service = create_service(&app, &json!({"type": "LoadBalancer"}));
    let pods: [Pod; 2] = app.deploy_with(&gated());
    let registration = app.register(&by_service("LoadBalancer", &http_check()));
    let await_listed = |expected: &[&str]| {
        let describe = |entry: &Value| {
            let (instance, check) = (&entry["Service"], &entry["Checks"][0]);
            assert_eq!(entry["Node"]["Node"], format!("proconsul-balancers-{}", app.owner));
            assert_eq!(check["Name"], "healthiest-pod");
            format!(
                "{}:{} {}",
                text(&instance["Address"]),
                instance["Port"],
                text(&check["Status"])
            )
        };
        let listed = || {
            let entries = app.consul.agents()[0].get(&format!("health/service/{}", app.service()));
            items(&entries).iter().map(describe).collect::<BTreeSet<_>>()
        };
        await_eq("the instances", listed, &expected.iter().map(|&it| it.into()).collect());
    };
    assert!(registration.await_not_ready("AddressNotFound").contains("no address yet"));

    let ingress = json!([{"ip": "127.0.2.1"}, {"hostname": "localhost"}]);
    service.patch_status(&json!({"loadBalancer": {"ingress": ingress}}));
    await_listed(&["127.0.2.1:80 passing", "localhost:80 passing"]);

    pods[0].serves("health", false);
    pods[0].await_gate_shut("WaitingForChecks", "page");
    service.patch_status(&json!({"loadBalancer": {"ingress": [{"ip": "127.0.2.2"}]}}));
    await_listed(&["127.0.2.2:80 passing"]);

    pods[1].serves("health", false);
    await_listed(&["127.0.2.2:80 critical"]);

    registration.delete();
    registration.await_gone();
    app.await_exactly(&[]);
}

fn advertised_check() -> Value {
    merged(http_check(), &json!({"target": "Advertised", "timeout": "2s"}))
}

#[test]
fn a_namespace_that_the_allow_list_lacks_may_not_probe_the_advertised_address() {
    let app = App::new("unlisted");
    create_service(&app, &json!({"type": "NodePort"}));
    app.run("web", &json!({}));

    let registration = app.register(&by_service("NodePort", &advertised_check()));

    assert!(registration.await_not_ready("TargetNotAllowed").contains("advertisedChecks.allow"));
    app.await_exactly(&[]);
}

in_consul_modes!(a_failure_at_the_advertised_address_restarts_only_a_pod_that_fails_itself);

fn a_failure_at_the_advertised_address_restarts_only_a_pod_that_fails_itself(mode: Mode) {
    let app = App::in_mode("advertised", mode);
    let service = create_service(&app, &json!({"type": "NodePort"}));
    let [pod] = app.deploy_with(&gated());
    app.register(&merged(by_service("NodePort", &advertised_check()), &json!({"port": "http"})));
    app.instance(&pod).await_passing(&["page", "pod-ready"]);
    let policy = app.watch(&json!({}));

    service.edit(&json!({"ports": [{"port": 80, "targetPort": 8081}]}));

    app.await_failing(&pod, "page", "critical", &node_port(&service).to_string());
    policy.await_blocked("fails at the advertised address");
    pod.assert_alive();
    pod.assert_gate(true);

    pod.serves("health", false);
    pod.await_deleted();
}
