//! Tests the Kubernetes cluster itself: its version, and the CRDs.

use serde_json::{Value, json};

use super::report::Report;
use crate::{
    api,
    kubernetes::{Collection, KubeClient},
    model::key::Key,
    operate::json::text,
};

const OLDEST: (u32, u32) = (1, 30);
const APPLY: &str = "proconsul crds | kubectl apply --server-side --force-conflicts -f -";

/// Answers whether the API server answers.
pub async fn version(kube: &KubeClient, report: &mut Report) -> bool {
    report.begin("Kubernetes");
    match kube.version().await {
        Ok((version, name)) if version >= OLDEST => {
            report.pass(format!("the API server runs {name}"));
        }
        Ok((_, name)) => report.fail(
            format!("the API server runs {name}, which is too old for the chart"),
            format!("upgrade Kubernetes to {}.{} or later", OLDEST.0, OLDEST.1),
        ),
        Err(why) => {
            report.fail(
                why.to_string(),
                "check --kubeconfig and --context, and that kubectl version works",
            );
            return false;
        }
    }
    true
}

/// Answers whether there may be registrations.
pub async fn crds(kube: &KubeClient, report: &mut Report) -> bool {
    let (mut has_registrations, mut are_current) = (true, true);
    for ours in api::crds().map(|crd| json!(crd)) {
        let name = text(&ours["metadata"]["name"]);
        let is_optional = name.starts_with("consulservices");
        match kube.get_json(Collection::CRDS, &Key::new("", name)).await {
            Err(why) => {
                report.skip(format!("the CRDs cannot be read: {why}"));
                return true;
            }
            Ok(None) if is_optional => {
                report.warn(format!("the CRD {name} is missing, which imports need"), APPLY);
            }
            Ok(None) => {
                has_registrations = false;
                report.fail(format!("the CRD {name} is missing"), APPLY);
            }
            Ok(Some(theirs)) => {
                let Some(field) = lacking(schema(&ours), schema(&theirs)) else { continue };
                let message = format!(
                    "the CRD {name} is older than this command, and would drop the field {field}"
                );
                report.warn(message, APPLY);
            }
        }
        are_current = false;
    }
    if are_current {
        report.pass("the CRDs are installed, and have every field");
    }
    has_registrations
}

fn schema(crd: &Value) -> &Value {
    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

/// The first field of our schema that theirs does not have.
fn lacking(ours: &Value, theirs: &Value) -> Option<String> {
    if ours["items"].is_object() {
        return lacking(&ours["items"], &theirs["items"]);
    }
    ours["properties"].as_object()?.iter().find_map(|(name, ours)| {
        match &theirs["properties"][name] {
            Value::Null => Some(name.clone()),
            theirs => lacking(ours, theirs).map(|rest| format!("{name}.{rest}")),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_crd_is_told_by_the_field_that_it_lacks() {
        let ours = json!(api::crds()[0]);
        let mut theirs = schema(&ours).clone();
        assert_eq!(lacking(schema(&ours), &theirs), None);
        theirs["properties"]["spec"]["properties"]["checks"]["items"]["properties"]["tags"].take();
        assert_eq!(lacking(schema(&ours), &theirs).unwrap(), "spec.checks.tags");
    }
}
