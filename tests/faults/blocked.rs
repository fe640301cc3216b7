//! What a second opinion makes of a lone pod whose check gets no answer, with the default guards.

use crate::{harness::*, support::*};

/// Fills the queue of a server that has stopped, so that the kernel drops further connections.
const FLOOD: &str = "for n in $(seq 30); do sleep 300 | nc 127.0.0.1 8080 & done >/dev/null 2>&1";

fn tcp_check() -> Value {
    json!({"name": "page", "interval": "1s", "tcp": {}})
}

/// One pod that serves on `address` and passes the check, under a policy.
fn guard(rig: &Rig<SharedAgent>, address: &str, check: Value) -> Pod {
    let [pod] = rig.app.deploy_with(&json!({"containers": [manifests::web_container_on(address)]}));
    rig.app.register_checks(&[merged(check, &json!({"timeout": "2s"}))]);
    rig.app.instance(&pod).await_passing(&["page", "pod-ready"]);
    rig.app.watch(&json!({})).await_status(&json!({"watchedPods": 1}));
    pod
}

test_each!({
    hung: (http_check(), "kill -STOP $(pidof httpd)", "fails"),
    hung_with_a_full_queue: (tcp_check(), &format!("kill -STOP $(pidof httpd); {FLOOD}"), "fails"),
    no_longer_listening: (tcp_check(), "kill $(pidof httpd)", "refuses"),
} a_lone_pod_is_restarted);

fn a_lone_pod_is_restarted((check, harm, opinion): (Value, &str, &str)) {
    let rig = Rig::sharing_consul("lone");
    let controller = rig.start();
    let pod = guard(&rig, "8080", check);

    pod.sh(harm);

    pod.await_deleted();
    let opinions = format!(r#"proconsul_second_opinions_total{{result="{opinion}"}}"#);
    assert!(controller.metrics().sum(&opinions) >= Some(1.0));
}

#[test]
fn a_server_that_listens_only_on_the_pods_ip_is_kept_when_its_path_is_blocked() {
    let rig = Rig::sharing_consul("own-ip");
    let _controller = rig.start();
    let pod = guard(&rig, "$POD_IP:8080", http_check());

    pod.cut_off();

    rig.policy().await_blocked("nothing listens on the pod's localhost");
    rig.links.assert_nothing_removed();
}

#[test]
fn without_the_right_to_port_forward_the_pod_is_kept_and_status_names_the_right() {
    let rig = Rig::sharing_consul("no-forward");
    let _controller = rig.start();
    let pod = guard(&rig, "8080", tcp_check());
    rig.links.api.inject(Fault::PortForwardForbidden);

    pod.cut_off();

    rig.policy().await_blocked("pods/portforward");
    rig.links.api.inject(Fault::None);
    rig.policy().await_blocked("the pod answers through port-forward");
    rig.links.assert_nothing_removed();
}
