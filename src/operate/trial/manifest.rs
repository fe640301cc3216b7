//! Reads the registrations of a file, as the API server would store them.

use kube::CustomResourceExt;
use serde_json::{Value, json, value::to_raw_value};

use crate::{
    api::ServiceRegistration,
    model::resource::{Document, Registration},
    operate::json::{items, text},
};

/// Other kinds are skipped. One with no namespace is put in `namespace`.
pub fn registrations(documents: Vec<Value>, namespace: &str) -> Result<Vec<Registration>, String> {
    let crd = json!(ServiceRegistration::crd());
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let unwrap =
        |it: Value| if it["kind"] == "List" { items(&it["items"]).to_vec() } else { vec![it] };
    let mut registrations = Vec::new();
    for object in
        documents.into_iter().flat_map(unwrap).filter(|it| it["kind"] == "ServiceRegistration")
    {
        let name = text(&object["metadata"]["name"]);
        if name.is_empty() {
            return Err(
                "a ServiceRegistration in the file has no metadata.name; give it one".into()
            );
        }
        if let Some(field) = unknown_field(&object["spec"], schema, "spec") {
            return Err(format!(
                "ServiceRegistration {name}: there is no field {field}; kubectl explain serviceregistration.spec lists them"
            ));
        }
        let mut document =
            Document { spec: to_raw_value(&object["spec"]).ok(), ..Document::default() };
        document.metadata.name = Some(name.into());
        document.metadata.namespace =
            Some(object["metadata"]["namespace"].as_str().unwrap_or(namespace).into());
        registrations.push(document.into());
    }
    if registrations.is_empty() {
        return Err("the file has no ServiceRegistration".into());
    }
    Ok(registrations)
}

/// A misspelt field would otherwise be left out, and another check would be tested than was meant.
fn unknown_field(value: &Value, schema: &Value, path: &str) -> Option<String> {
    match (value, schema["properties"].as_object()) {
        (Value::Object(fields), Some(known)) => fields.iter().find_map(|(name, value)| {
            let path = format!("{path}.{name}");
            known.get(name).map_or(Some(path.clone()), |schema| unknown_field(value, schema, &path))
        }),
        (Value::Array(all), _) => all.iter().enumerate().find_map(|(index, value)| {
            unknown_field(value, &schema["items"], &format!("{path}[{index}]"))
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(check: &Value) -> Result<Vec<Registration>, String> {
        let spec =
            json!({"selector": {"matchLabels": {"app": "web"}}, "port": 80, "checks": [check]});
        let web = json!({"kind": "ServiceRegistration", "metadata": {"name": "web"}, "spec": spec});
        registrations(
            vec![json!({"kind": "Deployment"}), json!({"kind": "List", "items": [web]})],
            "shop",
        )
    }

    #[test]
    fn it_finds_the_registrations_among_other_kinds_and_names_a_misspelt_field() {
        let found =
            read(&json!({"name": "up", "http": {"path": "/", "headers": {"Any": ["x"]}}})).unwrap();
        assert_eq!((found.len(), found[0].meta.key.to_string()), (1, "shop/web".into()));
        assert!(found[0].spec.is_ok());
        let error = read(&json!({"name": "up", "http": {"pth": "/"}})).unwrap_err();
        assert!(error.contains("spec.checks[0].http.pth"), "{error}");
        assert!(registrations(vec![json!({"kind": "Pod"})], "shop").is_err());
    }
}
