//! Turns a job's plain data into manifests and warnings. Nothing here knows HCL.
//!
//! ```text
//! Job ──Converter──▶ a Workload for each group ──Printer──▶ YAML
//!                    ├─ PodTemplate: what the group's pods need
//!                    └─ Registration: one for each service, with its restart policies
//! ```
//!
//! All jobs are converted before any is printed, because a resource's name must differ from the
//! names in every other file.

mod address;
mod advertise;
mod bounds;
mod check;
mod connect;
mod container;
mod context;
mod field;
mod manifest;
mod names;
mod phrase;
mod pod_template;
mod policy;
mod ports;
mod probe;
mod runtime;
mod script;
mod service;
mod trigger;
mod workload;
mod yaml;

pub use manifest::Printer;
pub use workload::Converter;
