//! Turns the `service` blocks of Nomad job files into `ServiceRegistration` and `CheckRestart`
//! manifests. There are three stages, and none of them imports a later one.
//!
//! ```text
//! Source ──▶ hcl ───────────▶ job ──────────────▶ emit
//!            parses and       holds the job as    makes manifests
//!            evaluates        plain data          and warnings
//! ```
//!
//! A mistake that Nomad would refuse too is an error. A value that Nomad accepts and the API server
//! would not is clamped or left out, with a warning. Any field of a service that is not converted
//! gets a warning too, so a field that Nomad adds later is not lost in silence.

mod emit;
mod hcl;
mod job;
mod source;
mod work;

use self::{
    emit::{Converter, Printer},
    hcl::{Block, Inputs, Variables},
    job::Job,
    source::{Result, Warnings},
    work::WorkLimit,
};
pub use source::{Diagnostic, Source};

pub struct Conversion {
    /// YAML documents for `kubectl apply`.
    pub manifests: String,
    pub warnings: Vec<Diagnostic>,
}

/// Converts all files together, so that no two of their resources get the same name.
pub fn convert(sources: &[Source], variables: &Variables) -> Result<Conversion, Diagnostic> {
    let mut undeclared: Vec<_> = variables.keys().collect();
    let mut converter = Converter::new();
    let mut files = Vec::new();
    for source in sources {
        let (warnings, work) = (Warnings::default(), WorkLimit::default());
        let workloads = read_job(source, variables, &mut undeclared, &work)
            .and_then(|job| converter.workloads(&job, &warnings, &work))
            .map_err(|error| source.locate(&error))?;
        files.push((source, workloads, warnings));
    }
    if let Some(name) = undeclared.first() {
        let message = "no file declares this variable; check its spelling";
        return Err(Diagnostic::about(&format!("--var {name}"), message));
    }

    let mut printer = Printer::new(files.iter().flat_map(|(_, workloads, _)| workloads));
    let mut conversion = Conversion { manifests: String::new(), warnings: Vec::new() };
    for (source, workloads, warnings) in files {
        for workload in workloads {
            conversion.manifests += &printer.print(workload, &warnings);
        }
        conversion.warnings.extend(warnings.locate(source));
    }
    Ok(conversion)
}

/// Reads a file's job, and removes the variables that the file declares from `undeclared`.
fn read_job(
    source: &Source,
    variables: &Variables,
    undeclared: &mut Vec<&String>,
    work: &WorkLimit,
) -> Result<Job> {
    let body = hcl::parse(source.text())?;
    let inputs = Inputs::new(&body, variables, work)?;
    undeclared.retain(|name| !inputs.declares(name));
    job::from_hcl(&Block::file(&body, &inputs))
}

#[cfg(test)]
mod tests;
