//! Where `inject.enabled` applies. The end-to-end suite shows what it does to a pod.

use crate::{release::*, support::*};

/// The policy that the chart makes for a cluster that serves these versions of the API.
fn policy(versions: &[&str], values: &Value) -> Result<Value, String> {
    let flag =
        |it| format!("--api-versions=admissionregistration.k8s.io/{it}/MutatingAdmissionPolicy");
    let flags: Vec<_> = versions.iter().map(flag).collect();
    let mut arguments = vec!["template", "charts/proconsul", "--kube-version=1.34.0", "--values=-"];
    arguments.extend(flags.iter().map(String::as_str));
    let values = merged(json!({"inject": {"enabled": true}}), values);
    let objects = tools::documents(&tools::try_run("helm", &arguments, &values.to_string())?);
    Ok(objects.into_iter().find(|it| it["kind"] == "MutatingAdmissionPolicy").unwrap())
}

#[test]
fn it_takes_the_newest_api_that_the_cluster_serves_and_is_refused_without_one() {
    for (served, taken) in [(&["v1beta1"][..], "v1beta1"), (&["v1beta1", "v1"], "v1")] {
        let version = policy(served, &json!({})).unwrap()["apiVersion"].take();
        assert_eq!(version, format!("admissionregistration.k8s.io/{taken}"));
    }
    assert!(policy(&[], &json!({})).unwrap_err().contains("set inject.enabled to false"));
    assert_eq!(render(&json!({"inject": null})), render(&json!({})));
}

#[test]
fn it_adds_no_gate_where_the_controller_could_not_open_it() {
    let namespaces = |values| {
        let selector =
            policy(&["v1"], &values)?["spec"]["matchConstraints"]["namespaceSelector"].take();
        Ok::<_, String>(selector["matchExpressions"][0]["values"].clone())
    };

    assert_eq!(namespaces(json!({})), Ok(Value::Null));
    assert_eq!(namespaces(json!({"namespaces": ["a", "b"]})), Ok(json!(["a", "b"])));
    assert_eq!(namespaces(json!({"rbac": {"gates": ["a"]}})), Ok(json!(["a"])));
    for nowhere in [json!(false), json!([])] {
        let refusal = namespaces(json!({"rbac": {"gates": nowhere}})).unwrap_err();
        assert!(refusal.contains("grant rbac.gates"), "{refusal}");
    }
}
