//! Converts each group of a job into a workload: one kind of pod, and the services that it offers.

use super::{
    container,
    context::Context,
    leftovers,
    names::{Distinct, Style},
    network,
    pod_template::PodTemplate,
    ports::Ports,
    rendered, resource_name,
    service::{self, Registration},
};
use crate::{
    api::GoDuration,
    convert::{
        job::{Group, Job, Settings},
        source::{Result, Warnings},
        work::WorkLimit,
    },
};

/// Nomad's default for `min_healthy_time`.
const MIN_HEALTHY_TIME: GoDuration = GoDuration::seconds(10);

pub struct Workload<'a> {
    pub group: &'a Group,
    pub template: PodTemplate,
    pub registrations: Vec<Registration>,
}

pub fn of_job<'a>(
    job: &'a Job,
    warnings: &Warnings,
    work: &WorkLimit,
) -> Result<Vec<Workload<'a>>> {
    rendered::check(warnings, job.at, &job.id)?;
    let job_label = resource_name::label_of_job(&job.id);
    let mut group_labels = Distinct::new(Style::Object);
    let mut workloads = Vec::new();
    for group in &job.groups {
        let containers = &container::of_group(group);
        let ports = &Ports::new(group, containers, warnings);
        let cx = Context {
            job,
            group,
            containers,
            ports,
            container: None,
            environment: None,
            warnings,
            work,
        };
        warn_of_settings(&cx)?;
        let mut template = PodTemplate::new(&cx, &job_label, group_labels.fresh(&group.name));
        let registrations = registrations(&cx, &mut template)?;
        workloads.push(Workload { group, template, registrations });
    }
    if workloads.is_empty() {
        warnings.mention(job.at, "this job has no service block, so there is nothing to convert");
    } else {
        for group in &job.groups_without_services {
            let message = format!("group {:?} has no service, so it is passed over", group.value);
            warnings.mention(group.at, message);
        }
    }
    Ok(workloads)
}

fn warn_of_settings(cx: &Context<'_>) -> Result<()> {
    rendered::check(cx.warnings, cx.group.at, &cx.group.name)?;
    warn_of_consul_tenancy(cx, &cx.group.settings);
    for task in &cx.group.tasks {
        rendered::check(cx.warnings, task.at, &task.name)?;
        warn_of_consul_tenancy(cx, &task.settings);
    }
    leftovers::warn(cx);
    network::mention_processes(cx.group, cx.warnings);
    Ok(())
}

fn registrations(cx: &Context<'_>, template: &mut PodTemplate) -> Result<Vec<Registration>> {
    let min_healthy_time = min_healthy_time(cx);
    if min_healthy_time.is_some() {
        template.require_gate();
    }

    let of_group = cx.group.services.iter().map(|service| (None, service));
    let of_tasks = cx.containers.iter().flat_map(|container| {
        container.task.services.iter().map(move |service| (Some(container), service))
    });
    let mut registrations = Vec::new();
    for (container, service) in of_group.chain(of_tasks) {
        let cx = Context { container, environment: container.map(|it| it.task), ..*cx };
        registrations.extend(service::convert(&cx, service, min_healthy_time, template)?);
    }
    Ok(registrations)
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
