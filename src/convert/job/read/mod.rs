//! Reads the blocks of a job into a job's structs.
//!
//! A mistake in the outline of the job, such as a group with no name, is returned at once. A
//! mistake inside a service is stored in the field that has it.

mod field;
mod group;
mod ports;
mod service;
mod settings;

pub use group::{read, read_file};
