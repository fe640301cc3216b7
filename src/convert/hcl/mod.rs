//! Parses HCL2, and evaluates it as Nomad does.
//!
//! ```text
//! text ──parse──▶ Body ──▶ HclBlock ──asks for a field──▶ Scope ──▶ Inputs (var.*, local.*)
//! ```
//!
//! The `hcl-edit` crate parses. Evaluation is done here, because a job needs three things that a
//! general evaluator lacks:
//!
//! - An unknown name such as `attr.cpu.arch` is not an error. It stays in the text for Nomad's
//!   client to fill in.
//! - A field is evaluated only when it is asked for, so a `file()` in a task's template does not
//!   stop the conversion.
//! - Every value keeps its place in the file, for messages to point at.

mod block;
mod eval;
mod failure;
mod format;
mod functions;
mod inputs;
mod parse;
mod refusal;
mod span;
mod template;
mod types;
mod var_file;
mod variables;

pub use block::HclBlock;
pub use inputs::Inputs;
pub use parse::parse_job;
pub use var_file::read_var_file;
pub use variables::{Origin, Variables};

#[cfg(test)]
mod tests;
