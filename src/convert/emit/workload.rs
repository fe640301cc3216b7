//! Converts each group of a job into a workload: one kind of pod, and the services that it offers.

use super::{
    container,
    context::Context,
    names::{Distinct, Style},
    pod_template::PodTemplate,
    ports::Ports,
    service::{self, Registration},
};
use crate::{
    api::GoDuration,
    convert::{
        job::{Job, Settings},
        source::{Result, Warnings},
        work::WorkLimit,
    },
};

/// Nomad's default for `min_healthy_time`.
const MIN_HEALTHY_TIME: GoDuration = GoDuration::seconds(10);

pub struct Workload {
    pub template: PodTemplate,
    pub registrations: Vec<Registration>,
}

/// Converts one job after another, and gives the pods of each job a label that no other job has.
pub struct Converter {
    job_labels: Distinct,
}

impl Converter {
    pub fn new() -> Self {
        Self { job_labels: Distinct::new(Style::Object) }
    }

    pub fn workloads(
        &mut self,
        job: &Job,
        warnings: &Warnings,
        work: &WorkLimit,
    ) -> Result<Vec<Workload>> {
        let job_label = self.job_labels.fresh(&job.id);
        let mut group_labels = Distinct::new(Style::Object);
        let mut workloads = Vec::new();
        for group in &job.groups {
            let containers = &container::of_group(group);
            let ports = &Ports::new(group, containers, warnings);
            let cx = Context { job, group, containers, ports, container: None, warnings, work };
            workloads.push(workload(&cx, &job_label, group_labels.fresh(&group.name))?);
        }
        if workloads.is_empty() {
            warnings.add(job.at, "this job has no service block, so there is nothing to convert");
        }
        Ok(workloads)
    }
}

fn workload(cx: &Context<'_>, job_label: &str, group_label: String) -> Result<Workload> {
    warn_of_consul_tenancy(cx, &cx.group.settings);
    for task in &cx.group.tasks {
        warn_of_consul_tenancy(cx, &task.settings);
    }
    let min_healthy_time = min_healthy_time(cx);
    let mut template = PodTemplate::new(cx, job_label, group_label);
    if min_healthy_time.is_some() {
        template.require_gate();
    }

    let of_group = cx.group.services.iter().map(|service| (None, service));
    let of_tasks = cx.containers.iter().flat_map(|container| {
        container.task.services.iter().map(move |service| (Some(container), service))
    });
    let mut registrations = Vec::new();
    for (container, service) in of_group.chain(of_tasks) {
        let cx = Context { container, ..*cx };
        registrations.extend(service::convert(&cx, service, min_healthy_time, &mut template)?);
    }
    Ok(Workload { template, registrations })
}

/// How long checks must pass before a rollout goes on, if the rollout waits for them at all.
fn min_healthy_time(cx: &Context<'_>) -> Option<GoDuration> {
    let update = &cx.group.update;
    let health_check = update.health_check.as_ref();
    if let Some(manual) = health_check.filter(|it| it.value == "manual") {
        let message =
            "a rollout will not wait for a manual verdict; add a readiness gate of your own";
        cx.warn(manual.at, message);
    }
    let waits = !cx.job.is_batch && health_check.is_none_or(|it| it.value == "checks");
    waits.then(|| update.min_healthy_time.unwrap_or(MIN_HEALTHY_TIME))
}

fn warn_of_consul_tenancy(cx: &Context<'_>, Settings { consul, .. }: &Settings) {
    for (key, name) in [("namespace", &consul.namespace), ("partition", &consul.partition)] {
        if let Some(name) = name.as_ref().filter(|name| name.value != "default") {
            cx.warn(name.at, format!("{key} is left out: a registration names no Consul {key}"));
        }
    }
}
