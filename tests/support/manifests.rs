//! The pods, checks and resources that tests start from.

use serde_json::{Value, json};

use super::{merged, tools::variable};

/// Keeps a container up, and lets it stop at once when asked.
pub const IDLE: &str = "trap exit TERM; sleep 86400 & wait";

/// A busybox container that runs a script.
pub fn container(name: &str, script: &str) -> Value {
    json!({
        "name": name,
        "image": variable("PROCONSUL_TEST_BUSYBOX_IMAGE"),
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", script],
    })
}

/// A web server on the port `http`, with the pages `health` and `ready`.
pub fn web_container() -> Value {
    let script = "mkdir -p /tmp/www; cd /tmp/www; touch health ready; trap exit TERM; httpd -f -p 8080 & wait";
    merged(container("web", script), &json!({"ports": [{"name": "http", "containerPort": 8080}]}))
}

/// [`web_container`] on `address`, with the right that [`Pod::cut_off`](super::Pod::cut_off) needs.
/// `$POD_IP` is the pod's IP. The container outlives its server.
pub fn web_container_on(address: &str) -> Value {
    let mut web = web_container();
    let script = super::text(&web["command"][2]).replace("8080", address);
    web["command"][2] = format!("{script}; {IDLE}").into();
    web["env"] =
        json!([{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]);
    web["securityContext"] = json!({"capabilities": {"add": ["NET_ADMIN"]}});
    web
}

/// A pod template labelled `app: web`, with `spec` merged over one web container.
pub fn web_pod(spec: &Value) -> Value {
    let base = json!({"terminationGracePeriodSeconds": 1, "containers": [web_container()]});
    json!({"metadata": {"labels": {"app": "web"}}, "spec": merged(base, spec)})
}

/// A Deployment or a `StatefulSet` named `web`.
pub fn workload(kind: &str, replicas: usize, template: &Value) -> Value {
    let mut spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": template});
    if kind == "StatefulSet" {
        spec["serviceName"] = "web".into();
    }
    resource(kind, "web", &spec)
}

pub fn resource(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A registration of the pods labelled `app: web`, with `spec` merged over it.
pub fn registration(name: &str, spec: &Value) -> Value {
    resource(
        "ServiceRegistration",
        name,
        &merged(json!({"selector": {"matchLabels": {"app": "web"}}}), spec),
    )
}

/// A policy for the registration `web`, with `spec` merged over one that restarts at the first failure.
pub fn policy(name: &str, spec: &Value) -> Value {
    resource(
        "CheckRestart",
        name,
        &merged(json!({"serviceRegistration": "web", "limit": 1, "grace": "0s"}), spec),
    )
}

/// A check that runs a shell script every second.
pub fn shell_check(name: &str, script: &str) -> Value {
    json!({"name": name, "interval": "1s", "script": {"command": ["sh", "-c", script]}})
}

/// The script of [`script_check`]. Its runs are numbered, so that a test can see time pass for the controller.
pub const COUNTING_SCRIPT: &str = "echo >>/tmp/runs; code=$(cat /tmp/code 2>/dev/null || echo 0); \
    echo run $(wc -l </tmp/runs) exits $code; exit $code";

/// The check `alive`, which prints `run N exits CODE` and passes until told otherwise.
pub fn script_check() -> Value {
    shell_check("alive", COUNTING_SCRIPT)
}

/// The check `page`, which passes until told otherwise.
pub fn http_check() -> Value {
    json!({"name": "page", "interval": "1s", "http": {"path": "/health"}})
}

/// A container that exits with 0 soon after `/tmp/stop` appears: late enough for the exec that made it to finish.
pub fn stoppable_container(name: &str) -> Value {
    container(name, "until [ -e /tmp/stop ]; do sleep 0.2; done; sleep 1")
}

/// [`script_check`], but [`Pod::hang_script`](super::Pod::hang_script) can make one run hang in `sleep 4242`.
pub fn hanging_check() -> Value {
    let script =
        format!("if mv /tmp/hang /tmp/hanging 2>/dev/null; then sleep 4242; fi; {COUNTING_SCRIPT}");
    merged(shell_check("alive", &script), &json!({"timeout": "5m"}))
}
