//! `proconsul crds`.

use crate::api;

pub fn yaml() -> Result<String, String> {
    let documents = api::crds().map(|crd| Ok(format!("---\n{}", super::yaml::to_string(&crd)?)));
    documents.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_committed_crds_are_current() {
        for path in ["crds/proconsul.yaml", "charts/proconsul/crds/proconsul.yaml"] {
            let committed = std::fs::read_to_string(path).unwrap();
            assert!(committed == yaml().unwrap(), "{path} is stale; run `make crds`");
        }
    }

    /// The API server drops an empty list, and Helm 4 then sees a conflict with `kubectl apply`.
    #[test]
    fn there_is_no_empty_list() {
        assert!(!yaml().unwrap().contains(" []"));
    }

    #[test]
    fn every_field_has_a_description() {
        fn check(path: &str, schema: &Value) {
            let object = schema.get("items").unwrap_or(schema);
            for (name, field) in object["properties"].as_object().into_iter().flatten() {
                assert!(field["description"].is_string(), "{path}.{name} has no description");
                check(&format!("{path}.{name}"), field);
            }
        }
        for crd in api::crds() {
            check(
                &crd.spec.names.kind,
                &serde_json::json!(crd.spec.versions[0].schema)["openAPIV3Schema"],
            );
        }
    }
}
