//! The product as a user meets it: the release `proconsul` with the values in `values.yaml`, and a
//! Consul agent on each node.
//!
//! Tests run side by side and share both, so none of them may disturb either.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod actions;
mod addresses;
mod admission;
mod blocked;
mod canaries;
mod clients;
mod commands;
mod connect;
mod convert;
mod docs;
mod edits;
mod gates;
mod holds;
mod inject;
mod membership;
mod mistakes;
mod network_checks;
mod policies;
mod readiness;
mod registration;
mod restarts;
mod rollouts;
mod scripts;
mod services;
mod statefulsets;
mod validation;
mod without_consul;
