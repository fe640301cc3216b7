//! Tests the controller's Deployment and its pods, which say why there is no leader.

use kube::api::ListParams;
use serde_json::Value;

use super::report::Report;
use crate::{
    kubernetes::{Collection, KubeClient},
    model::key::Key,
    operate::{
        json::{condition, items, key_of, labelled, pod_troubles, text},
        layout::count,
    },
};

/// The Deployments that run the controller with this Lease. With no Lease, any that the chart has made.
pub async fn find(kube: &KubeClient, lease: Option<&Key>) -> Result<Vec<Value>, String> {
    let params = match lease {
        Some(_) => ListParams::default(),
        None => ListParams::default().labels("app.kubernetes.io/name=proconsul"),
    };
    let listed =
        kube.list_json(Collection::DEPLOYMENTS, lease.map(|it| &*it.namespace), params).await;
    let mut all = listed.map_err(|why| format!("its Deployment cannot be read: {why}"))?;
    let flag = lease.map(|lease| format!("--lease-name={}", lease.name));
    let has_flag = |container: &Value| {
        items(&container["args"]).iter().any(|it| it.as_str() == flag.as_deref())
    };
    all.retain(|it| flag.is_none() || items(&template(it)["containers"]).iter().any(has_flag));
    Ok(all)
}

pub fn service_account(deployment: &Value) -> Key {
    key_of(deployment)
        .sibling(template(deployment)["serviceAccountName"].as_str().unwrap_or("default"))
}

/// While another replica leads, a pod that is not ready is only a warning.
pub async fn check(kube: &KubeClient, deployment: &Value, is_led: bool, report: &mut Report) {
    let key = key_of(deployment);
    let (namespace, name) = (&key.namespace, &key.name);
    let tell = if is_led { Report::warn } else { Report::fail };
    if deployment["spec"]["replicas"] == 0 {
        let fix = format!("kubectl -n {namespace} scale deployment {name} --replicas=2");
        return tell(report, format!("the Deployment {key} is scaled to zero"), fix);
    }
    if let Some(failure) =
        condition(deployment, "ReplicaFailure").filter(|it| it["status"] == "True")
    {
        let message =
            format!("the Deployment {key} cannot create pods: {}", text(&failure["message"]));
        tell(report, message, "lift the quota or the policy that is named".to_owned());
    }
    let own = labelled(&deployment["spec"]["selector"]["matchLabels"]);
    let pods = match kube.list_json(Collection::PODS, Some(namespace), own).await {
        Ok(pods) => pods,
        Err(why) => return report.skip(format!("its pods cannot be read: {why}")),
    };
    let pods = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let (ready, unready): (Vec<_>, Vec<_>) =
        pods.partition(|pod| condition(pod, "Ready").is_some_and(|it| it["status"] == "True"));
    if !ready.is_empty() {
        report.pass(format!("the Deployment {key} has {}", count(ready.len(), "ready replica")));
    }
    for pod in unready {
        let name = key_of(pod).name;
        let fix = format!(
            "mend what that names; kubectl -n {namespace} describe pod {name} and kubectl -n {namespace} logs {name} say more"
        );
        tell(report, format!("the pod {name} is not ready{}", why_unready(kube, pod).await), fix);
    }
}

async fn why_unready(kube: &KubeClient, pod: &Value) -> String {
    let key = key_of(pod);
    let mut lines: Vec<_> =
        pod_troubles(pod).into_iter().map(|it| format!("{}: {}", it.reason, it.message)).collect();
    let status = &pod["status"]["containerStatuses"][0];
    let has_ended =
        status["state"]["waiting"].is_object() && status["lastState"]["terminated"].is_object();
    if let Some(line) = kube.last_log_line(&key, text(&status["name"]), has_ended).await {
        lines.push(format!("its log ends: {line}"));
    } else {
        // A Secret that cannot be mounted shows nowhere else.
        let about = format!("type=Warning,involvedObject.uid={}", text(&pod["metadata"]["uid"]));
        let events = kube.list_json(
            Collection::EVENTS,
            Some(&key.namespace),
            ListParams::default().fields(&about),
        );
        lines.extend(
            events.await.unwrap_or_default().last().map(|it| text(&it["message"]).to_owned()),
        );
    }
    lines.iter().flat_map(|line| ["\n", line]).collect()
}

fn template(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]
}
