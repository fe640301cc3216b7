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
mod cluster;
mod controller;
#[cfg(test)]
mod dev_agent;
mod engine;
mod model;
mod nomad;
mod open_files;
mod purge;
mod registry;
mod telemetry;

pub use cli::main;
