//! Turns the `service` blocks of Nomad job files into registrations and policies.
//!
//! ```text
//! Source ─▶ hcl::Block ─▶ Job ─▶ Group ─┬─▶ Template: what the pods need ──┬─▶ manifest ─▶ YAML
//!                                       └─▶ Service: checks, restarts, … ──┘
//! ```
//!
//! A mistake that Nomad would refuse too is an error. What Nomad takes and the API server would
//! not is clamped or left out, with a warning. So is any field of a service that nothing here
//! reads, which keeps a field that Nomad adds later from being lost in silence.

mod address;
mod check;
mod connect;
mod hcl;
mod job;
mod manifest;
mod names;
mod phrase;
mod pod;
mod ports;
mod probe;
mod restart;
mod runtime;
mod service;
mod site;
mod source;
mod work;
mod yaml;

use self::{
    hcl::{Block, Inputs, Variables},
    job::{Group, Job},
    manifest::Namer,
    names::{Distinct, Style},
    pod::Template,
    service::Service,
    site::Site,
    source::{Result, Warnings},
};
pub use source::{Diagnostic, Source};

pub struct Conversion {
    /// YAML documents for `kubectl apply`.
    pub manifests: String,
    pub warnings: Vec<Diagnostic>,
}

/// A group of a job, which becomes one kind of pod.
struct Workload {
    template: Template,
    services: Vec<Service>,
}

/// Converts all files together, so that no two of their resources get the same name.
pub fn convert(sources: &[Source], variables: &Variables) -> Result<Conversion, Diagnostic> {
    let mut reader = Reader {
        variables,
        undeclared: variables.keys().collect(),
        job_labels: Distinct::new(Style::Object),
    };
    let mut files = Vec::new();
    for source in sources {
        let warnings = Warnings::default();
        let workloads = reader.file(source, &warnings).map_err(|error| source.locate(&error))?;
        files.push((source, workloads, warnings));
    }
    if let Some(name) = reader.undeclared.first() {
        let message = "no file declares this variable; check its spelling";
        return Err(Diagnostic::about(&format!("--var {name}"), message));
    }

    let mut namer = Namer::new(files.iter().flat_map(|(_, workloads, _)| workloads));
    let mut conversion = Conversion { manifests: String::new(), warnings: Vec::new() };
    for (source, workloads, warnings) in files {
        for workload in workloads {
            conversion.manifests += &namer.print(workload, &warnings);
        }
        conversion.warnings.extend(warnings.locate(source));
    }
    Ok(conversion)
}

struct Reader<'a> {
    variables: &'a Variables,
    undeclared: Vec<&'a String>,
    job_labels: Distinct,
}

impl Reader<'_> {
    fn file(&mut self, source: &Source, warnings: &Warnings) -> Result<Vec<Workload>> {
        let body = hcl::parse(source.text())?;
        let inputs = Inputs::new(&body, self.variables)?;
        self.undeclared.retain(|name| !inputs.declares(name));

        let job = Job::read(&Block::file(&body, &inputs))?;
        let job_label = self.job_labels.fresh(&job.id);
        let mut group_labels = Distinct::new(Style::Object);
        let mut workloads = Vec::new();
        for group in job.groups(warnings)? {
            let template = Template::new(&job, &group, &job_label, group_labels.fresh(&group.name));
            workloads.push(workload(&job, &group, template, warnings)?);
        }
        if workloads.is_empty() {
            warnings.add(job.at, "this job has no service block, so there is nothing to convert");
        }
        Ok(workloads)
    }
}

fn workload(
    job: &Job<'_>,
    group: &Group<'_>,
    mut template: Template,
    warnings: &Warnings,
) -> Result<Workload> {
    let of_group = group.services.iter().map(|block| (None, block));
    let of_tasks =
        group.tasks.iter().flat_map(|task| task.services.iter().map(move |it| (Some(task), it)));
    let mut services = Vec::new();
    for (task, block) in of_group.chain(of_tasks) {
        services.extend(Site { job, group, task, warnings }.service(block, &mut template)?);
    }
    Ok(Workload { template, services })
}

#[cfg(test)]
mod tests;
