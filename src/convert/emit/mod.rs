//! Turns a job's plain data into manifests and warnings. Nothing here knows HCL or JSON.
//!
//! ```text
//! Job ──▶ a Workload for each group ──Printer──▶ YAML
//!         ├─ PodTemplate: what the group's pods need
//!         └─ Registration: one for each service, with its restart policies
//! ```

mod address;
mod advertise;
mod bounds;
mod check;
mod connect;
mod container;
mod container_ports;
mod context;
mod env_template;
mod field;
mod leftovers;
mod manifest;
mod names;
mod network;
mod phrase;
mod pod_template;
mod policy;
mod ports;
mod probe;
mod rendered;
mod resource_name;
mod runtime;
mod script;
mod service;
mod target;
mod trigger;
mod workload;
mod yaml;

pub use manifest::convert;
