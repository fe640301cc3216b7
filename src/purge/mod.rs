//! Removes everything that an installation has left in Consul and Kubernetes. Without `--yes`, it
//! only lists those things.
//!
//! ```text
//! each Consul cluster: known addresses ─▶ what the catalog still shows ─▶ tokens
//! Kubernetes:          finalizers ─▶ pods that wait on our gate
//! ```
//!
//! If an instance cannot be removed, the purge names it and continues with the others. The purge
//! then fails and keeps the finalizers, so that the registrations still show what was in Consul.

mod consul;
mod kubernetes;
mod leases;
mod run;
mod sight;
mod state;

#[cfg(test)]
mod tests;

pub use leases::Leases;
pub use state::Purge;
