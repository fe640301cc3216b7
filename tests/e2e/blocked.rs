//! Healthy pods that their prober cannot reach.

use crate::support::*;

in_every_mode!(a_blocked_path_deletes_no_pod_and_status_says_so);

fn a_blocked_path_deletes_no_pod_and_status_says_so(mode: Mode) {
    let app = App::in_mode("blocked", mode);
    let pods: [Pod; 2] =
        app.deploy_with(&json!({"containers": [manifests::web_container_on("8080")]}));
    app.register_checks(&[merged(http_check(), &json!({"timeout": "2s"}))]);
    app.await_passing(&pods, &["page", "pod-ready"]);
    let policy = app.watch(&json!({}));

    pods.iter().for_each(Pod::cut_off);

    policy.await_blocked("and 1 more wait");
    policy.await_blocked("the pod answers through port-forward");
    for pod in &pods {
        app.await_failing(pod, "page", "critical", "");
        pod.assert_alive();
    }
    policy.await_status(&json!({"restarts": 0}));
}
