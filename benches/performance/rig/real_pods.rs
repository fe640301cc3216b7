//! Pods that the cluster's kubelets run.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::poll;
use crate::support::{Namespace, Pod, api, await_eq, await_that, manifests, merged};

/// Appends the time, in seconds, to `/tmp/runs`. It starts no process.
pub const NOTE_THE_TIME: &str = "echo $EPOCHREALTIME >>/tmp/runs";

/// The times that [`NOTE_THE_TIME`] has noted.
pub fn noted_times(pod: &Pod) -> Vec<f64> {
    let parse = |line: &str| line.parse().expect("the image's sh sets EPOCHREALTIME");
    pod.sh("cat /tmp/runs").lines().map(parse).collect()
}

/// Starts pods that nothing owns, labelled `app: web`, with `spec` merged over a web server's.
pub fn start(ns: &Namespace, count: usize, spec: &Value) -> Vec<Pod> {
    for number in 0..count {
        let pod = json!({"kind": "Pod", "metadata": {"name": format!("web-{number}")}});
        ns.create(&merged(pod, &manifests::web_pod(spec)));
    }
    // Hundreds of containers can take longer to start than a test would wait.
    let all_run = || ns.list("Pod").iter().all(|pod| Pod::running(pod).is_some());
    poll("the pods to run", Duration::from_millis(500), all_run);
    await_running(ns, count)
}

/// Waits until there are this many pods, and all run.
pub fn await_running(ns: &Namespace, count: usize) -> Vec<Pod> {
    let pods = || ns.list("Pod").iter().map(Pod::running).collect::<Option<Vec<_>>>();
    let all_run = |pods: &Option<Vec<Pod>>| pods.as_ref().is_some_and(|pods| pods.len() == count);
    await_that(&format!("{count} running pods"), pods, all_run).unwrap()
}

/// Deletes the pods, and waits until the kubelets are done with them.
pub fn remove(ns: &Namespace, pods: &[Pod]) {
    for pod in pods {
        api::send(Method::DELETE, &pod.object().path, &Value::Null).ok();
    }
    await_eq("the number of pods", || ns.list("Pod").len(), &0);
}
