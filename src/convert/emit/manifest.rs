//! Names the resources, and prints them without the fields that are at their defaults.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    names::{Distinct, Style},
    phrase::Phrase,
    service::Registration,
    workload::Workload,
    yaml,
};
use crate::{
    api::{CheckRestart, ServiceRegistration, Text},
    convert::source::{Located, Warnings},
};

const MAX_NAME: usize = 256;

const IN_PLACE_RIGHTS: &str = "\
# inPlace needs the chart's value rbac.inPlace, and whoever applies this needs the right to patch pods.
# Without rbac.inPlace, this policy restarts nothing.
";

/// Keys whose values often have a dot.
const DOTTED_KEYS: [&str; 3] = ["node.name", "node.ip", "pod.ip"];

/// Fields that are printed even at their defaults, because a reader looks for them.
const ALWAYS_PRINTED: [&str; 7] =
    ["interval", "timeout", "path", "grace", "attempts", "passing", "warning"];

pub struct Printer {
    services: Distinct,
    /// Services of one name in Nomad are one service, and stay so.
    known_services: BTreeMap<String, String>,
    registrations: Kind,
    policies: Kind,
}

struct Kind {
    names: Distinct,
    schema: Value,
}

impl Printer {
    pub fn new<'a>(workloads: impl Iterator<Item = &'a Workload>) -> Self {
        let services = workloads.flat_map(|workload| &workload.registrations);
        let names: Vec<_> = services.filter_map(|service| service.name.value.constant()).collect();
        Self {
            services: Distinct::reserving(Style::Service, names.iter().copied()),
            known_services: BTreeMap::new(),
            registrations: Kind::new(&ServiceRegistration::crd(), &names),
            policies: Kind::new(&CheckRestart::crd(), &[]),
        }
    }

    pub fn print(&mut self, workload: Workload, warnings: &Warnings) -> String {
        let mut documents = Vec::new();
        for Registration { name, mut spec, policies } in workload.registrations {
            let service = self.service_name(&name, warnings);
            let registration = match name.value.constant() {
                Some(_) => self.registrations.names.claim(&service),
                None => self.registrations.names.fresh(&name.value.literals()),
            };
            spec.name = Some(Text(service));
            documents
                .push(self.registrations.print(&ServiceRegistration::new(&registration, spec)));

            let is_alone = policies.len() == 1;
            for policy in policies {
                let name = match policy.checks.first().filter(|_| !is_alone) {
                    Some(check) => self.policies.names.fresh(&format!("{registration}-{check}")),
                    None => self.policies.names.fresh(&registration),
                };
                let spec = policy.watching(&registration);
                let rights = if spec.in_place.attempts > 0 { IN_PLACE_RIGHTS } else { "" };
                documents.push(format!(
                    "{rights}{}",
                    self.policies.print(&CheckRestart::new(&name, spec))
                ));
            }
        }
        if documents.is_empty() {
            return String::new();
        }
        format!("---\n{}{}", workload.template.comment(), documents.join("---\n"))
    }

    fn service_name(&mut self, name: &Located<Phrase>, warnings: &Warnings) -> String {
        let wanted = name.value.render();
        let is_foreign = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '.');
        let varying = name.value.map_literals(|text| text.replace(is_foreign, "-")).render();
        let given = match name.value.constant() {
            None if varying.len() <= MAX_NAME => varying.trim_matches(['-', '.']).to_owned(),
            constant => {
                let known = self.known_services.entry(wanted.clone());
                known.or_insert_with(|| self.services.claim(constant.unwrap_or(&wanted))).clone()
            }
        };
        if let Some(key) = name.value.keys().find(|key| DOTTED_KEYS.contains(key)) {
            warnings.add(
                name.at,
                format!("Consul's DNS cannot serve a name with a dot, which ${{{key}}} may have"),
            );
        }
        if given != wanted {
            warnings.add(name.at, format!(
                "service {wanted:?} is renamed to {given}, as a name takes up to 63 letters, digits, -, _ and .; update its clients"
            ));
        }
        given
    }
}

impl Kind {
    fn new(definition: &CustomResourceDefinition, reserved: &[&str]) -> Self {
        let schema = json!(definition)["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
        Self { names: Distinct::reserving(Style::Object, reserved.iter().copied()), schema }
    }

    fn print(&self, resource: &impl Serialize) -> String {
        let mut resource = json!(resource);
        drop_defaults(&mut resource, &self.schema);
        yaml::to_string(&resource)
    }
}

/// Removes what the API server would fill in again.
fn drop_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                drop_defaults(item, &schema["items"]);
            }
        }
        Value::Object(fields) => fields.retain(|key, field| {
            let schema = &schema["properties"][key];
            let is_default = schema.get("default") == Some(field);
            drop_defaults(field, schema);
            !is_default || ALWAYS_PRINTED.contains(&key.as_str())
        }),
        _ => {}
    }
}
