//! What needs the real chart, or the shared Consul agents to itself.
//!
//! Each test installs its own release and removes it, CRDs included, so they must run one at a time.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod failover;
mod identity;
mod install;
mod kubelet;
mod modes;
mod monitoring;
mod namespaces;
mod orphans;
mod purge;
mod release;
mod secured;
mod servers;
mod upgrade;
