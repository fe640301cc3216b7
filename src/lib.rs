//! A Kubernetes controller that registers pods in Consul, runs their script checks, and replaces
//! those that stay unhealthy.
//!
//! ```text
//!                   ┌────────────── engine: no I/O, no clock ──────────────┐
//! Kubernetes ─watch─▶ index ─▶ plan ─▶ a ledger for each Consul agent ◀────┼──▶ registry ◀─▶ Consul
//!     ▲             │                    ▲               │ polls           │
//!     │             │            results └── countdowns ◀┘                 │
//!     │             │                    ▲       │                         │
//!     ├── cluster ◀─┼─ status, Events ◀──┼─── restarts                     │
//!     │             └────────────────────┼─────────────────────────────────┘
//!     └──── exec ◀─────────────────── checks
//! ```
//!
//! Imports point down: `cli` → `controller` → `checks`, `registry` → `cluster` → `engine` →
//! `model` → `api`. The command line and the custom resources are the product's interface; this
//! library offers nothing but [`main`].

mod api;
mod checks;
mod cli;
mod consul;
mod controller;
mod convert;
mod engine;
mod kubernetes;
mod model;
mod open_files;
mod purge;
mod registry;
mod telemetry;
#[cfg(test)]
mod testing;

pub use crate::cli::main;
