//! The commands for a running installation: `check`, `status`, `explain`, `test`, `pause` and `resume`.
//!
//! ```text
//! command ─┬─ reads, with the caller's rights ─▶ pods, registrations, policies, Events, the Lease
//!          └─ port-forward, with the same ─────▶ the leader's localhost ─▶ Engine::explain
//! ```
//!
//! None of them talks to Consul on the controller's behalf, or judges a pod. Each shows the leader's
//! account, or where that cannot be had, what the leader has recorded in statuses.

mod advice;
mod caller;
pub mod check;
mod controller;
pub mod explain;
mod installations;
mod json;
mod layout;
pub mod pause;
mod recorded;
mod selection;
pub mod status;
pub mod trial;

pub use caller::Caller;
