//! What will hurt at the pod's next rollout, each with the patch that prevents it.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    api::{GATE_CONDITION, INJECT_LABEL, Provider},
    engine::Cache,
    kubernetes::{Collection, KubeClient},
    model::{pod::Pod, resource::Registration},
    operate::{
        json::{items, text},
        selection::selects,
    },
};

const SLEEP: u32 = 5;

#[derive(Debug, Serialize)]
pub struct Warning {
    pub reason: &'static str,
    pub message: String,
    /// A strategic merge patch for the pod's workload.
    pub patch: Value,
    /// Unset if `kubectl patch` cannot apply it to whatever made the pod.
    pub command: Option<String>,
}

/// The object that has the pod's template.
struct Workload {
    kind: &'static str,
    name: String,
}

/// `may_set_gate` is the leader's word on its own right, if it has given one.
pub async fn find(
    kube: &KubeClient,
    cache: &Cache,
    (object, pod): (&Value, &Pod),
    may_set_gate: Option<bool>,
) -> Vec<Warning> {
    let selecting = cache.registrations.all().map(|it| &**it).filter(|it| selects(it, pod));
    let mut deployment = None;
    if let Some(Workload { kind: "deployment", name }) = workload(object) {
        deployment =
            kube.get_json(Collection::DEPLOYMENTS, &pod.key.sibling(&name)).await.ok().flatten();
    }
    judge(&selecting.collect::<Vec<_>>(), (object, pod), deployment.as_ref(), may_set_gate)
}

fn judge(
    selecting: &[&Registration],
    (object, pod): (&Value, &Pod),
    deployment: Option<&Value>,
    may_set_gate: Option<bool>,
) -> Vec<Warning> {
    let specs: Vec<_> = selecting.iter().filter_map(|it| it.spec.as_ref().ok()).collect();
    let Some(spec) = specs.iter().find(|spec| spec.provider == Provider::Consul).or(specs.first())
    else {
        return Vec::new();
    };
    let (workload, mut warnings) = (workload(object), Vec::new());
    let mut warn = |reason, message: &str, patch: Value| {
        let command = workload.as_ref().map(|Workload { kind, name }| {
            format!("kubectl -n {} patch {kind} {name} -p '{patch}'", pod.key.namespace)
        });
        warnings.push(Warning { reason, message: message.into(), patch, command });
    };
    let in_template = |spec: Value| json!({"spec": {"template": {"spec": spec}}});

    let name = spec.container.as_deref().or(pod.default_container().map(|it| &*it.name));
    let container =
        items(&object["spec"]["containers"]).iter().find(|it| it["name"].as_str() == name);
    let hook = container.map(|it| &it["lifecycle"]["preStop"]);
    if hook.is_some_and(Value::is_null) {
        let containers =
            json!([{"name": name, "lifecycle": {"preStop": {"sleep": {"seconds": SLEEP}}}}]);
        let mut spec = json!({"containers": containers});
        if pod.seconds_to_stop <= SLEEP {
            spec["terminationGracePeriodSeconds"] = (pod.seconds_to_stop + SLEEP).into();
        }
        let message = "with no preStop hook, it stops serving before clients know that it has left";
        warn("NoPreStop", message, in_template(spec));
    } else if let Some(seconds) = hook.and_then(|hook| hook["sleep"]["seconds"].as_u64())
        && seconds >= pod.seconds_to_stop.into()
    {
        let message = "its preStop sleep uses up its termination grace period, so it is killed";
        warn(
            "NoTimeToStop",
            message,
            in_template(json!({"terminationGracePeriodSeconds": seconds + 30})),
        );
    }
    // A gate that the controller cannot open would keep every new pod from becoming Ready.
    if pod.gate.is_none() && may_set_gate != Some(false) {
        // A patch replaces this list, so it must hold the gates that are there.
        let mut gates = items(&object["spec"]["readinessGates"]).to_vec();
        gates.push(json!({"conditionType": GATE_CONDITION}));
        let mut message =
            "with no readiness gate, a rollout does not wait for its checks".to_owned();
        if pod.labels.get(INJECT_LABEL).is_some_and(|value| value != "false") {
            message += "; its label proconsul.dev/inject added none, since that takes the value true and the chart's inject.enabled";
        }
        if may_set_gate.is_none() {
            message += "; first make sure that the chart's rbac.gates covers this namespace, or no new pod becomes Ready";
        }
        warn("NoGate", &message, in_template(json!({"readinessGates": gates})));
    }
    if deployment.is_some_and(stops_pods_first) {
        let rolling = json!({"maxUnavailable": 0, "maxSurge": "25%"});
        let patch =
            json!({"spec": {"strategy": {"type": "RollingUpdate", "rollingUpdate": rolling}}});
        warn("MaxUnavailable", "a rollout stops old pods before new ones are healthy", patch);
    }
    warnings
}

/// Kubernetes rounds a percentage down.
fn stops_pods_first(deployment: &Value) -> bool {
    let (spec, strategy) = (&deployment["spec"], &deployment["spec"]["strategy"]);
    let share = &strategy["rollingUpdate"]["maxUnavailable"];
    let percent = text(share).trim_end_matches('%').parse::<u64>().unwrap_or_default();
    let pods = share.as_u64().unwrap_or(percent * spec["replicas"].as_u64().unwrap_or(1) / 100);
    strategy["type"] == "Recreate" || pods > 0
}

fn workload(pod: &Value) -> Option<Workload> {
    let owner =
        items(&pod["metadata"]["ownerReferences"]).iter().find(|it| it["controller"] == true)?;
    let name = text(&owner["name"]);
    let (kind, name) = match text(&owner["kind"]) {
        "StatefulSet" => ("statefulset", name),
        "DaemonSet" => ("daemonset", name),
        "ReplicaSet" => {
            let hash = pod["metadata"]["labels"]["pod-template-hash"].as_str()?;
            ("deployment", name.strip_suffix(hash)?.strip_suffix('-')?)
        }
        _ => return None,
    };
    // The name goes into a command that is meant to be pasted, and an owner's is not validated.
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    is_plain.then(|| Workload { kind, name: name.into() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{operate::json::pod_of, testing::fixtures::registration};

    fn warnings(owner: &str, spec: &Value, strategy: &Value) -> Vec<Warning> {
        let owners = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": "u", "controller": true}]);
        let labels = json!({"pod-template-hash": "abc"});
        let metadata = json!({"namespace": "shop", "labels": labels, "ownerReferences": owners});
        let object = json!({"metadata": metadata, "spec": spec});
        let deployment = json!({"spec": {"replicas": 4, "strategy": strategy}});
        judge(
            &[&registration(json!({}))],
            (&object, &pod_of(&object).unwrap()),
            Some(&deployment),
            Some(true),
        )
    }

    fn reasons(warnings: &[Warning]) -> Vec<&str> {
        warnings.iter().map(|it| it.reason).collect()
    }

    #[test]
    fn a_plain_deployment_gets_three_patches_which_keep_its_other_gates() {
        let spec = json!({"containers": [{"name": "app"}], "readinessGates": [{"conditionType": "other"}]});
        let found =
            warnings("web-abc", &spec, &json!({"rollingUpdate": {"maxUnavailable": "25%"}}));
        assert_eq!(reasons(&found), ["NoPreStop", "NoGate", "MaxUnavailable"]);
        let command = found[1].command.as_ref().unwrap();
        assert!(command.starts_with("kubectl -n shop patch deployment web -p '"), "{command}");
        assert!(command.contains("other") && command.contains(GATE_CONDITION), "{command}");
        assert_eq!(warnings("$(x)-abc", &spec, &json!({}))[0].command, None);
    }

    #[test]
    fn a_gate_is_recommended_only_where_the_controller_may_be_able_to_open_it() {
        let object = json!({"metadata": {"namespace": "shop"}, "spec": {"containers": []}});
        let (registration, pod) = (registration(json!({})), pod_of(&object).unwrap());
        let advice = |may| {
            let found = judge(&[&registration], (&object, &pod), None, may);
            found.first().map(|it| it.message.contains("rbac.gates"))
        };
        assert_eq!([Some(true), None, Some(false)].map(advice), [Some(false), Some(true), None]);
    }

    #[test]
    fn a_safe_deployment_gets_none_unless_its_sleep_leaves_no_time() {
        for (grace, expected) in [(30, vec![]), (5, vec!["NoTimeToStop"])] {
            let spec = json!({
                "containers": [{"name": "app", "lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}],
                "readinessGates": [{"conditionType": GATE_CONDITION}],
                "terminationGracePeriodSeconds": grace,
            });
            let strategy = json!({"rollingUpdate": {"maxUnavailable": "24%"}});
            assert_eq!(reasons(&warnings("web-abc", &spec, &strategy)), expected);
        }
    }
}
