//! A Kubernetes controller that registers pods in Consul, runs their script checks, and replaces
//! the pods that stay unhealthy.
//!
//! ```text
//! kubernetes ── watches ──▶ ┌────────┐ ── reads and writes ──▶ consul
//!            ◀─ requests ── │ engine │
//!                           └────────┘ ── runners ───────────▶ checks ──▶ pods
//! ```
//!
//! The `engine` makes every decision, and the `controller` carries them out. `docs/architecture.md`
//! is the guide to the code.
//!
//! The command line and the custom resources are the product's interface. This library offers
//! nothing but [`main`].

mod api;
mod checks;
mod cli;
mod consul;
mod controller;
mod convert;
mod diff;
mod engine;
mod imports;
mod kubernetes;
mod model;
mod open_files;
mod operate;
mod purge;
mod registry;
mod telemetry;
#[cfg(test)]
mod testing;
mod unwatched;

pub use crate::cli::main;
