//! Takes out what a Nomad server adds to a job, so that a running job converts as its file does.
//!
//! The server fills in defaults, names the checks that have no name, and adds a task and ports for
//! each Connect proxy. Such a value is set to null rather than removed, so that the others stay
//! paired with their places in the file.

use serde_json::{Value, json};

const SECOND: u64 = 1_000_000_000;
const MINUTE: u64 = 60 * SECOND;

/// A job that has not been through a server has none of these.
const STAMPS: [&str; 4] = ["Version", "Status", "SubmitTime", "CreateIndex"];

pub fn undo(job: &mut Value) {
    if STAMPS.iter().all(|key| job[key].is_null()) {
        return;
    }
    let is_batch = text(&job["Type"]).ends_with("batch");
    // The server has merged this into each group's, and leaves zeros here.
    clear(job, "Update");
    clear(job, "Migrate");
    for group in each(job, "/TaskGroups") {
        undo_defaults(group, is_batch);
        for service in each(group, "/Services") {
            undo_service(service);
        }
        for task in each(group, "/Tasks") {
            for service in each(task, "/Services") {
                undo_service(service);
            }
        }
        undo_proxies(group);
    }
}

fn undo_defaults(group: &mut Value, is_batch: bool) {
    let inherited = group["RestartPolicy"].clone();
    for task in each(group, "/Tasks") {
        clear_same(task, "RestartPolicy", &inherited);
    }
    let (attempts, interval) = if is_batch { (3, 24 * 60 * MINUTE) } else { (2, 30 * MINUTE) };
    let restart =
        json!({"Attempts": attempts, "Interval": interval, "Delay": 15 * SECOND, "Mode": "fail"});
    clear_same(group, "RestartPolicy", &restart);
    // The defaults of other jobs are those of a CheckRestart too.
    if is_batch {
        let reschedule = json!({"Attempts": 1, "Delay": 5 * SECOND, "DelayFunction": "constant"});
        clear_same(group, "ReschedulePolicy", &reschedule);
    }
    let update = json!({"HealthyDeadline": 5 * MINUTE, "ProgressDeadline": 10 * MINUTE});
    clear_same(group, "Update", &update);
    let migrate = json!({
        "MaxParallel": 1,
        "HealthCheck": "checks",
        "MinHealthyTime": 10 * SECOND,
        "HealthyDeadline": 5 * MINUTE,
    });
    if group["Migrate"] == migrate {
        clear(group, "Migrate");
    }
}

fn undo_service(service: &mut Value) {
    if service["Provider"] == "nomad" && service["Cluster"] == "default" {
        clear(service, "Cluster");
    }
    // A server that uses workload identities gives one like this to every service.
    if service["Identity"]["Audience"] == json!(["consul.io"]) {
        clear(service, "Identity");
    }
    let mut exposed = Vec::new();
    for check in each(service, "/Checks") {
        let name = text(&check["Name"]);
        if name.starts_with("service: \"") && name.ends_with("\" check") {
            clear(check, "Name");
        }
        if check["Expose"] == true {
            exposed.push((check["Path"].clone(), check["PortLabel"].clone()));
            if is_made_for_a_check(text(&check["PortLabel"])) {
                clear(check, "PortLabel");
            }
        }
    }
    let Some(proxy) = service.pointer_mut("/Connect/SidecarService/Proxy") else { return };
    let is_of_a_check =
        |path: &mut Value| exposed.contains(&(path["Path"].clone(), path["ListenerPort"].clone()));
    if each(proxy, "/Expose/Paths").all(is_of_a_check) {
        clear(proxy, "Expose");
    }
    for upstream in each(proxy, "/Upstreams") {
        if upstream["MeshGateway"]["Mode"] == "" {
            clear(upstream, "MeshGateway");
        }
    }
}

fn undo_proxies(group: &mut Value) {
    for task in each(group, "/Tasks") {
        let kind = text(&task["Kind"]);
        if kind.starts_with("connect-") && !kind.starts_with("connect-native") {
            *task = Value::Null;
        }
    }
    // A job may name the port that the server will add, as a service's or a check's.
    let mut named = Vec::new();
    for service in each(group, "/Services").filter(|it| it["Connect"]["Gateway"].is_null()) {
        named.push(service["PortLabel"].clone());
        named.extend(each(service, "/Checks").map(|check| check["PortLabel"].clone()));
    }
    for network in each(group, "/Networks") {
        for port in each(network, "/DynamicPorts") {
            let label = text(&port["Label"]);
            let is_added = label.starts_with("connect-") || is_made_for_a_check(label);
            if is_added && port["To"] == -1 && !named.contains(&port["Label"]) {
                *port = Value::Null;
            }
        }
    }
}

fn is_made_for_a_check(port_label: &str) -> bool {
    port_label.starts_with("svc_") && port_label.contains("_ck_")
}

/// Clears each field of the block under `key` that has the same value in `other`.
fn clear_same(owner: &mut Value, key: &str, other: &Value) {
    for (name, value) in owner.get_mut(key).and_then(Value::as_object_mut).into_iter().flatten() {
        if *value == other[name] {
            *value = Value::Null;
        }
    }
}

fn clear(object: &mut Value, key: &str) {
    if let Some(value) = object.get_mut(key) {
        *value = Value::Null;
    }
}

fn each<'a>(owner: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    owner.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
