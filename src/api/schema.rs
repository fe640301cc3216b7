//! Helpers that shape the generated OpenAPI schema.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use schemars::Schema;
use serde_json::{Value, json};

/// Adds a CEL rule. The API server puts the field's path in front of `message`.
pub fn rule(rule: &str, message: &str) -> impl FnMut(&mut Schema) + use<> {
    push(json!({"rule": rule, "message": message}))
}

/// Adds a CEL rule over a whole object that blames one of its fields, such as `.ttl`.
pub fn field_rule(path: &str, rule: &str, message: &str) -> impl FnMut(&mut Schema) + use<> {
    push(json!({"rule": rule, "message": message, "fieldPath": path}))
}

/// As [`field_rule`], for a rule that came after the first release. It spares an object that was
/// stored before, whose status some versions of Kubernetes would otherwise refuse to update.
pub fn later_rule(path: &str, rule: &str, message: &str) -> impl FnMut(&mut Schema) + use<> {
    let was_kept = rule.replace("self", "oldSelf.value()");
    let rule = format!("{rule} || oldSelf.hasValue() && !({was_kept})");
    push(json!({"rule": rule, "message": message, "fieldPath": path, "optionalOldSelf": true}))
}

fn push(rule: Value) -> impl FnMut(&mut Schema) {
    move |schema| {
        let rules = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([]));
        if let Value::Array(rules) = rules {
            rules.push(rule.clone());
        }
    }
}

/// Makes a list mergeable by one key, which also makes the API server refuse duplicates.
pub fn keyed_by(key: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        schema.insert("x-kubernetes-list-type".into(), json!("map"));
        schema.insert("x-kubernetes-list-map-keys".into(), json!([key]));
    }
}

/// An object whose fields the API server neither checks nor prunes.
pub fn any_object(_: &mut schemars::SchemaGenerator) -> Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// Joins the lines of doc comments, since `kubectl explain` wraps text itself, and drops the
/// unsigned formats that Kubernetes does not know.
pub fn tidy(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    fn visit(schema: &mut JSONSchemaProps) {
        if let Some(text) = &mut schema.description {
            *text = text.replace('\n', " ");
        }
        schema.format.take_if(|format| format.starts_with("uint"));
        schema.properties.iter_mut().flat_map(|fields| fields.values_mut()).for_each(visit);
        if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
            visit(item);
        }
    }
    let versions = crd.spec.versions.iter_mut();
    versions.filter_map(|v| v.schema.as_mut()?.open_api_v3_schema.as_mut()).for_each(visit);
    crd
}
