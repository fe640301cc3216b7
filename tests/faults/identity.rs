//! Logging in through Consul's Kubernetes auth method, as the controller and for each pod.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{harness::*, support::*};

/// A controller that logs in with the namespace's default service account.
pub fn logging_in(rig: &Rig, links: &Links) -> Launch {
    let user = json!({"name": "proxy", "user": {"token": rig.app.ns.account_token("default")}});
    let kubeconfig = serde_json::from_str(&links.api.kubeconfig()).unwrap();
    let launch = rig.launch_via(links).flag("consul-auth-method", AuthMethod::CONTROLLERS);
    launch.file("kubeconfig", &merged(kubeconfig, &json!({"users": [user]})).to_string());
    launch
}

pub fn with_workload_tokens(launch: Launch) -> Launch {
    launch.flag("consul-workload-auth-method", AuthMethod::WORKLOADS)
}

fn with_static_token(rig: &Rig, launch: Launch) -> Launch {
    launch.file_flag("consul-token-file", &rig.documented_token())
}

/// The agent syncs a service with the token that registered it, so this shows that that token is a live one.
#[track_caller]
fn assert_results_reach_the_servers(rig: &Rig, pod: &Pod) {
    for (code, status) in [(1, "warning"), (0, "passing")] {
        pod.script_exits(code);
        rig.app.instance(pod).await_synced("alive", status);
    }
}

#[test]
fn the_controller_logs_in_again_when_its_token_is_deleted_and_leaves_no_token_behind() {
    let (rig, _) = Rig::secured("login");
    let mut controller = logging_in(&rig, &rig.links).start();
    let pod = rig.app.run("web", &json!({}));
    rig.app.register_checks(&[script_check()]).await_not_ready("ConsulLoginFailed");

    let method = AuthMethod::for_controllers(&rig.consul, &rig.app.ns, Mode::Agent);
    rig.app.await_passing(std::slice::from_ref(&pod), &["alive", "pod-ready"]);

    let [first] = method.await_tokens();
    method.revoke(&first);
    method.await_tokens::<1>();
    assert_results_reach_the_servers(&rig, &pod);

    controller.stop();
    method.await_tokens::<0>();
    let _successor = logging_in(&rig, &rig.links).start();
    assert_results_reach_the_servers(&rig, &pod);
    method.await_tokens::<1>();
}

#[test]
fn each_pod_registers_with_its_own_token_and_none_outlives_a_leader_or_its_pods() {
    let (rig, _) = Rig::secured("workloads");
    let (ns, agent) = (&rig.app.ns, &rig.consul.agent);
    let controllers = AuthMethod::for_controllers(&rig.consul, ns, Mode::Agent);
    let workloads = AuthMethod::for_workloads(&rig.consul, ns);
    let mut leader = with_workload_tokens(logging_in(&rig, &rig.links)).start();
    ns.apply_example("identity");
    let deployment = ns.object("Deployment", "payments");
    let registration = ns.object("ServiceRegistration", "payments");
    let count = ns.await_deployment("payments").len();
    registration.await_status(&json!({"passing": count}));
    let own = workloads.await_tokens::<1>();

    // The controller's own token could register this pod, and its service account cannot.
    let account = json!({"spec": {"serviceAccountName": "default", "serviceAccount": null}});
    let impostor =
        ns.run("impostor", &merged(deployment.get()["spec"]["template"].take(), &account));
    assert_eq!(registration.await_problem("ConsulForbidden", "payments")["pod"], impostor.name);
    registration.await_not_ready("ConsulForbidden");
    deployment.edit(&json!({"replicas": count + 1}));
    registration.await_status(&json!({"matchedPods": count + 2, "passing": count + 1}));
    await_eq("the instances in the catalog", || agent.catalog("payments").len(), &(count + 1));
    assert!(!Instance::new(agent, "payments", &impostor).is_registered());
    impostor.object().delete();
    registration.await_ready("Registered");
    assert_eq!(workloads.await_tokens(), own);

    let before = (controllers.await_tokens::<1>().to_vec(), own.to_vec());
    leader.stop();
    let links = Links::to(agent);
    let _successor = with_workload_tokens(logging_in(&rig, &links)).start();
    links.consul.await_resyncs(3);
    links.consul.assert_none("the new leader logged in or rewrote Consul", Call::is_change);
    assert_eq!((controllers.tokens(), workloads.tokens()), before);

    deployment.edit(&json!({"replicas": 0}));
    workloads.await_tokens::<0>();
    await_that("an empty catalog", || agent.catalog("payments"), Vec::is_empty);
}

in_consul_modes!(a_pods_revoked_token_is_replaced_and_does_not_block_clean_up_when_it_cannot_be);

fn a_pods_revoked_token_is_replaced_and_does_not_block_clean_up_when_it_cannot_be(mode: Mode) {
    let rig = Rig::secured("pod-token").0.in_mode(mode);
    let method = AuthMethod::for_workloads(&rig.consul, &rig.app.ns);
    let controller = with_workload_tokens(with_static_token(&rig, rig.launch()))
        .env("RUST_LOG", "info,proconsul=trace")
        .start();
    let pod = run_with_own_account(&rig);
    rig.app.register_checks(&[script_check()]);
    rig.app.await_passing(std::slice::from_ref(&pod), &["alive", "pod-ready"]);

    let [first] = method.await_tokens();
    let secret = rig.consul.agent.get(&format!("acl/token/{first}"))["SecretID"].take();
    method.revoke(&first);
    // The catalog keeps no token with a service, so there it takes a write to miss it.
    assert_results_reach_the_servers(&rig, &pod);
    method.await_tokens::<1>();

    method.delete();
    pod.object().delete();
    rig.app.await_exactly(&[]);
    await_that(
        "no synthetic node",
        || rig.consul.agent.synthetic_nodes(rig.owner()),
        Vec::is_empty,
    );
    assert!(!controller.log().contains(text(&secret)), "a token is in the log");
}

#[test]
fn a_controller_that_may_not_read_what_pods_register_says_so_and_still_removes_it() {
    let (rig, _) = Rig::secured("blind");
    let _method = AuthMethod::for_workloads(&rig.consul, &rig.app.ns);
    let blind = rig.consul.token(r#"agent_prefix "" { policy = "read" }"#);
    let launch = rig.launch().file_flag("consul-token-file", &blind.secret);
    let _controller = with_workload_tokens(launch).start();
    let pod = run_with_own_account(&rig);

    rig.app.register(&json!({})).await_problem("ConsulForbidden", "cannot read it back");
    assert!(rig.app.instance(&pod).is_registered());

    pod.object().delete();
    rig.app.await_exactly(&[]);
}

#[test]
fn in_the_catalog_too_a_pod_registers_only_what_its_own_token_may() {
    let rig = Rig::secured("catalog-token").0.in_mode(Mode::Catalog);
    let method = AuthMethod::for_workloads(&rig.consul, &rig.app.ns);
    let _controller = with_workload_tokens(with_static_token(&rig, rig.launch())).start();
    let impostor = rig.app.run("impostor", &json!({}));
    let sidecar = json!({"port": 21000, "disableDefaultTCPCheck": true});
    let registration = rig.app.register(&json!({"connect": {"sidecarService": sidecar}}));
    assert_eq!(registration.await_problem("ConsulForbidden", "")["pod"], impostor.name);

    let pods = [run_with_own_account(&rig)];
    rig.app.await_passing(&pods, &["pod-ready"]);
    rig.app.instance(&pods[0]).sidecar().await_passing(&["sidecar-alias"]);

    registration.delete();
    method.await_tokens::<0>();
    await_that(
        "no synthetic node",
        || rig.consul.agent.synthetic_nodes(rig.owner()),
        Vec::is_empty,
    );
}

/// Runs a pod whose service account may register the application's service.
pub fn run_with_own_account(rig: &Rig) -> Pod {
    rig.app.ns.create_account(rig.app.service());
    rig.app.run("web", &json!({"serviceAccountName": rig.app.service()}))
}

#[test]
fn a_token_is_used_once_it_has_replicated_and_is_replaced_before_it_expires() {
    let (rig, _) = Rig::secured("renewal");
    let method = AuthMethod::for_workloads(&rig.consul, &rig.app.ns);
    let (logins, questions) = (AtomicUsize::new(0), AtomicUsize::new(0));
    rig.links.consul.edit_replies(move |path, code, body| {
        if path == "/v1/acl/login" && logins.fetch_add(1, Relaxed) == 0 {
            body["CreateTime"] = "2030-01-01T00:00:00Z".into();
            body["ExpirationTime"] = "2030-01-01T00:00:20Z".into();
        } else if path.contains("/acl/token/self?stale") && questions.fetch_add(1, Relaxed) < 3 {
            (*code, *body) = (403, "ACL not found".into());
        }
    });
    let _controller = with_workload_tokens(with_static_token(&rig, rig.launch())).start();
    let pod = run_with_own_account(&rig);
    rig.app.register_checks(&[script_check()]);

    let calls = |part: &str| rig.links.consul.calls(|call| call.path.contains(part));
    let registered =
        await_that("a second registration", || calls("/service/register"), |it| it.len() == 2);

    assert!(calls("/acl/token/self?stale")[3].at < registered[0].at);
    method.await_tokens::<2>();
    assert_results_reach_the_servers(&rig, &pod);
    rig.links.assert_nothing_removed();
}
