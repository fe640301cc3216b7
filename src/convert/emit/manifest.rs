//! Names the resources, and prints them without the fields that are at their defaults.

use std::{collections::BTreeMap, sync::LazyLock};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    names::{Distinct, Style},
    phrase::Phrase,
    resource_name,
    service::Registration,
    workload::{self, Workload},
    yaml,
};
use crate::{
    api::{CheckRestart, ServiceRegistration, Text},
    convert::{
        job::Job,
        source::{At, Located, Result, Warnings},
        work::WorkLimit,
    },
};

const MAX_NAME: usize = 256;

const IN_PLACE_RIGHTS: &str = "\
# inPlace needs the chart's value rbac.inPlace, and whoever applies this needs the right to patch pods.
# Without rbac.inPlace, this policy restarts nothing.
";

const NOT_IN_PLACE: &str = "\
# This deletes the pod, where Nomad by default restarts the task in place first. For that, set inPlace.
";

/// Keys whose values often have a dot.
const DOTTED_KEYS: [&str; 3] = ["node.name", "node.ip", "pod.ip"];

/// Fields that are printed even at their defaults, because a reader looks for them.
const ALWAYS_PRINTED: [&str; 7] =
    ["interval", "timeout", "path", "grace", "attempts", "passing", "warning"];

static REGISTRATION_SCHEMA: LazyLock<Value> = LazyLock::new(|| schema(&ServiceRegistration::crd()));
static POLICY_SCHEMA: LazyLock<Value> = LazyLock::new(|| schema(&CheckRestart::crd()));

#[derive(Default)]
pub struct Output {
    pub manifests: String,
    /// Describes each name that no other job in the same namespace may use.
    pub claims: Vec<Located<String>>,
}

pub fn convert(job: &Job, warnings: &Warnings, work: &WorkLimit) -> Result<Output> {
    let workloads = workload::of_job(job, warnings, work)?;
    let mut printer = Printer::new(job, &workloads);
    for workload in workloads {
        printer.print(workload, warnings);
    }
    Ok(printer.output)
}

/// Prints the resources of one job.
struct Printer<'a> {
    job: &'a Job,
    services: Distinct,
    /// Services of one name in Nomad are one service, and stay so.
    known_services: BTreeMap<String, String>,
    registrations: Distinct,
    policies: Distinct,
    output: Output,
}

impl<'a> Printer<'a> {
    fn new(job: &'a Job, workloads: &[Workload<'_>]) -> Self {
        let services = workloads.iter().flat_map(|workload| &workload.registrations);
        let names: Vec<_> = services.filter_map(|service| service.name.value.constant()).collect();
        Self {
            job,
            services: Distinct::reserving(Style::Service, names.iter().copied()),
            known_services: BTreeMap::new(),
            registrations: Distinct::reserving(Style::Object, names),
            policies: Distinct::new(Style::Object),
            output: Output::default(),
        }
    }

    fn print(&mut self, workload: Workload<'_>, warnings: &Warnings) {
        let Workload { group, template, registrations } = workload;
        let mut documents = Vec::new();
        for Registration { name, mut spec, policies } in registrations {
            let service = self.service_name(&name, warnings);
            let stem = name.value.constant().map_or(name.value.literals(), |_| service.clone());
            let wanted = resource_name::of_service(&self.job.id, &group.name, &stem);
            // A service whose own name is fit for a resource has the first right to it.
            let registration = if wanted == service {
                self.registrations.claim(&wanted)
            } else {
                self.registrations.fresh(&wanted)
            };
            self.claim(name.at, format!("the ServiceRegistration {registration}"));
            spec.name = Some(Text(service));
            documents.push(yaml_of(
                &ServiceRegistration::new(&registration, spec),
                &REGISTRATION_SCHEMA,
            ));

            let is_alone = policies.len() == 1;
            for policy in policies {
                let policy_name = match policy.checks.first().filter(|_| !is_alone) {
                    Some(check) => self.policies.fresh(&format!("{registration}-{check}")),
                    None => self.policies.fresh(&registration),
                };
                self.claim(name.at, format!("the CheckRestart {policy_name}"));
                let otherwise = if policy.forgoes_in_place() { NOT_IN_PLACE } else { "" };
                let spec = policy.watching(&registration);
                let comment = if spec.in_place.attempts > 0 { IN_PLACE_RIGHTS } else { otherwise };
                let policy = yaml_of(&CheckRestart::new(&policy_name, spec), &POLICY_SCHEMA);
                documents.push([comment, &policy].concat());
            }
        }
        if !documents.is_empty() {
            self.claim(group.at, format!("the selector {}", template.selector_text()));
            self.output.manifests.extend(["---\n", &template.comment(), &documents.join("---\n")]);
        }
    }

    fn claim(&mut self, at: At, what: String) {
        self.output.claims.push(at.holds(what));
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

fn schema(definition: &CustomResourceDefinition) -> Value {
    json!(definition)["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()
}

fn yaml_of(resource: &impl Serialize, schema: &Value) -> String {
    let mut resource = json!(resource);
    drop_defaults(&mut resource, schema);
    yaml::to_string(&resource)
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
