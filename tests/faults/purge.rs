//! `proconsul purge` removes all that one owner has left, and nothing else.

use crate::{harness::*, identity, support::*};

in_every_mode!(it_refuses_under_a_leader_then_lists_and_with_yes_removes_all_but_the_pods);
in_consul_modes!(
    it_logs_out_every_token_and_empties_their_secret,
    it_cleans_up_after_a_kubernetes_cluster_that_is_gone,
);

fn finalizers(rig: &Rig) -> Value {
    rig.app.registration().get()["metadata"]["finalizers"].take()
}

#[track_caller]
fn assert_nothing_in_consul(rig: &Rig) {
    rig.app.await_exactly(&[]);
    let sidecars = format!("{}-sidecar-proxy", rig.app.service());
    await_that("no sidecar", || rig.consul.agent.catalog(&sidecars), Vec::is_empty);
    assert_eq!(rig.consul.agent.synthetic_nodes(rig.owner()), [""; 0]);
}

/// Registers the pod, with a sidecar wherever there can be one.
#[track_caller]
fn register(rig: &Rig, pod: &Pod) {
    let sidecar = json!({"sidecarService": {"port": 21000, "disableDefaultTCPCheck": true}});
    let connect = (rig.app.mode != Mode::Kubernetes).then_some(sidecar);
    rig.app
        .register(&json!({"checks": [script_check()], "connect": connect}))
        .await_ready("Registered");
    rig.app.await_offered(std::slice::from_ref(pod));
}

fn it_refuses_under_a_leader_then_lists_and_with_yes_removes_all_but_the_pods(mode: Mode) {
    let rig = Rig::new("purge").in_mode(mode);
    let mut controller = rig.start();
    let pod = rig.app.run("gated", &json!({"readinessGates": [{"conditionType": GATE}]}));
    register(&rig, &pod);
    let links = Links::to(&rig.consul.agent);
    let purge = |arguments: &[&str], code| rig.launch_via(&links).purge(arguments, code);

    let refusal = purge(&["--yes"], 1);
    assert!(refusal.contains(&rig.leader()), "{refusal}");
    controller.stop();
    let list = purge(&[], 0);
    let registration = format!("{}/web", rig.app.ns.name);
    assert!(list.contains(&registration) && list.contains("--yes"), "{list}");
    assert_eq!(list.contains(&pod.uid), mode != Mode::Kubernetes, "{list}");
    links.api.assert_none("Kubernetes was written to", Call::is_write);
    links.consul.assert_none("Consul was written to", Call::is_write);

    let report = purge(&["--yes"], 0);

    assert_nothing_in_consul(&rig);
    assert!(items(&finalizers(&rig)).is_empty());
    assert!(report.contains(&format!("{}/gated", rig.app.ns.name)), "{report}");
    pod.assert_alive();
    assert!(!purge(&["--yes"], 0).contains(&registration));
}

#[test]
fn it_waits_out_a_dead_leaders_lease_and_spares_what_is_not_its_own() {
    let rig = Rig::new("purge-wait");
    let mut controller = rig.start();
    rig.app.deploy_passing::<1>();
    let theirs = "test.proconsul.dev/theirs";
    let both = json!(["proconsul.dev/deregister", theirs]);
    rig.app.registration().patch(&json!({"metadata": {"finalizers": both}}));
    controller.kill();
    let agent = &rig.consul.agent;
    agent.put("agent/service/register", &json!({"Name": "by-hand"}));
    let mut spared = vec![
        "by-hand".to_owned(),
        agent.plant_orphan("another-owner", "elsewhere"),
        agent.plant_orphan(rig.owner(), "unwatched"),
    ];
    spared.sort();

    rig.launch().purge(&["--yes", "--wait=60s"], 0);

    let services = agent.get("agent/services");
    assert_eq!(services.as_object().unwrap().keys().cloned().collect::<Vec<_>>(), spared);
    assert_eq!(finalizers(&rig), json!([theirs]));
}

fn it_logs_out_every_token_and_empties_their_secret(mode: Mode) {
    let rig = Rig::secured("purge-tokens").0.in_mode(mode);
    let controllers = AuthMethod::for_controllers(&rig.consul, &rig.app.ns, mode);
    let workloads = AuthMethod::for_workloads(&rig.consul, &rig.app.ns);
    let launch = || identity::with_workload_tokens(identity::logging_in(&rig, &rig.links));
    let mut controller = launch().start();
    rig.app.ns.create_account(rig.app.service());
    register(&rig, &rig.app.run("web", &json!({"serviceAccountName": rig.app.service()})));
    let secret = rig.app.ns.object("Secret", "proconsul-tokens");
    let stored = || secret.get()["data"].as_object().map_or(0, serde_json::Map::len);
    await_eq("the stored tokens", stored, &2);
    controller.stop();
    let before = (controllers.tokens(), workloads.tokens());

    launch().purge(&[], 0);
    assert_eq!((controllers.tokens(), workloads.tokens()), before);
    launch().purge(&["--yes"], 0);

    assert_nothing_in_consul(&rig);
    assert_eq!((controllers.tokens(), workloads.tokens(), stored()), (vec![], vec![], 0));
}

fn it_cleans_up_after_a_kubernetes_cluster_that_is_gone(mode: Mode) {
    let rig = Rig::new("purge-gone").in_mode(mode);
    let mut controller = rig.start();
    register(&rig, &rig.app.run("web", &json!({})));
    controller.kill();
    let links = Links::to(&rig.consul.agent);
    let launch = || rig.launch_via(&links).without("lease-namespace").without("namespaces");

    let refusal = launch().without("owner-id").purge(&["--yes", "--no-kubernetes"], 2);
    assert!(refusal.contains("--owner-id"), "{refusal}");
    launch().purge(&["--yes", "--no-kubernetes"], 0);

    assert_nothing_in_consul(&rig);
    links.api.assert_none("Kubernetes was called", |_| true);
}

#[test]
fn it_changes_nothing_unless_it_can_see_the_leader_and_the_instances() {
    let (rig, _) = Rig::secured("purge-blind");
    let token = rig.documented_token();
    let launch = || rig.launch().file_flag("consul-token-file", &token);
    let mut controller = launch().start();
    let pods = rig.app.deploy_passing::<1>();

    rig.links.api.inject(Fault::LeaseListForbidden);
    let refusal = launch().flag("lease-name", "guessed").purge(&["--yes"], 1);
    assert!(refusal.contains("cannot list Leases"), "{refusal}");
    let refusal = launch().purge(&["--yes"], 1);
    assert!(refusal.contains(&rig.leader()), "{refusal}");
    rig.links.api.inject(Fault::None);

    let broken = launch();
    broken.file("kubeconfig", "clusters: [");
    let refusal = broken.purge(&["--yes"], 1);
    assert!(refusal.contains("KUBECONFIG"), "{refusal}");

    controller.stop();
    let refusal = rig.launch().purge(&["--yes"], 1);
    assert!(refusal.contains("the token may not read"), "{refusal}");
    let no_nodes = rig.consul.token(r#"service_prefix "" { policy = "read" }"#);
    let launch = rig.launch().file_flag("consul-token-file", &no_nodes.secret);
    let refusal = launch.purge(&["--no-kubernetes"], 1);
    assert!(refusal.contains("may not read the node"), "{refusal}");

    rig.app.await_exactly(&pods);
    assert_eq!(finalizers(&rig), json!(["proconsul.dev/deregister"]));
}
