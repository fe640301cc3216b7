//! Reads the fields of Kubernetes objects that the engine has no use for.

use kube::api::ListParams;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    kubernetes::ApiPod,
    model::{account::Cause, key::Key, pod::Pod},
};

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn key_of(object: &Value) -> Key {
    Key::new(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|it| it["type"] == kind)
}

pub fn pod_of(object: &Value) -> Result<Pod, String> {
    let pod = ApiPod::deserialize(object).map_err(|why| format!("cannot read the pod: {why}"))?;
    Ok(pod.into())
}

/// Lists the objects that have all of these labels.
pub fn labelled(labels: &Value) -> ListParams {
    let pairs = labels.as_object().into_iter().flatten();
    let pairs: Vec<_> = pairs.map(|(key, value)| format!("{key}={}", text(value))).collect();
    ListParams::default().labels(&pairs.join(","))
}

/// What Kubernetes itself says is keeping a pod from running, or from being ready.
pub fn pod_troubles(pod: &Value) -> Vec<Cause> {
    let unscheduled = condition(pod, "PodScheduled").filter(|it| it["status"] == "False");
    let unscheduled = unscheduled.map(|it| Cause::new(text(&it["reason"]), text(&it["message"])));
    let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| &pod["status"][list]);
    let containers = statuses.into_iter().flat_map(items).filter(|it| it["ready"] != true);
    unscheduled.into_iter().chain(containers.filter_map(container_trouble)).collect()
}

fn container_trouble(status: &Value) -> Option<Cause> {
    let (name, state) = (text(&status["name"]), &status["state"]);
    let ended = [&state["terminated"], &status["lastState"]["terminated"]];
    let exit = ended.into_iter().find(|it| it.is_object()).map_or(String::new(), |it| {
        format!("; it last exited with {} ({})", it["exitCode"], text(&it["reason"]))
    });
    Some(match (&state["waiting"], &state["terminated"]) {
        (Value::Null, Value::Null) => Cause::new(
            "ContainerNotReady",
            format!(
                "container {name} runs, but its readiness or startup probe has not passed{exit}"
            ),
        ),
        (Value::Null, end) if end["exitCode"] == 0 => return None,
        (Value::Null, _) => Cause::new("ContainerExited", format!("container {name} ended{exit}")),
        (waiting, _) => {
            let detail = waiting["message"].as_str().map_or(String::new(), |it| format!(": {it}"));
            let message = format!("container {name} is not running{detail}{exit}");
            Cause::new(text(&waiting["reason"]), message)
        }
    })
}
