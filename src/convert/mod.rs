//! Turns the `service` blocks of Nomad jobs into `ServiceRegistration` and `CheckRestart`
//! manifests. There are three stages, and none of them imports a later one.
//!
//! ```text
//! Source ──▶ hcl or json ──▶ job ──────────────▶ emit
//!            offers the      holds the job as    makes manifests
//!            text as blocks  plain data          and warnings
//! ```
//!
//! A mistake that keeps a job from running in Nomad is an error. A value that Nomad accepts and the
//! API server would not is clamped or left out, with a warning. Any field of a service or a network
//! that is not converted gets a warning too, so a field that Nomad adds later is not lost in silence.

mod batch;
mod block;
mod emit;
mod files;
mod hcl;
mod job;
mod json;
mod source;
mod value;
mod work;

pub use batch::Batch;
pub use files::{Files, open};
pub use hcl::{Variables, read_var_file};
pub use source::{Diagnostic, Warning};

#[cfg(test)]
mod tests;
