//! The controller under real faults. The CRDs are installed, and no release is.
//!
//! Each test has its own controller processes, and its own Consul if it disturbs one, so tests run
//! side by side.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod api_outages;
mod blocked;
mod catalog;
mod clusters;
mod commands;
mod connection;
mod consul_outages;
mod cut_off;
mod definitions;
mod external_names;
mod former;
mod gates;
mod harness;
mod identity;
mod imports;
mod leadership;
mod logs;
mod metrics;
mod modes;
mod nodes;
mod ownership;
mod purge;
mod repair;
mod restart_pacing;
mod scripts;
mod service_ref;
mod sync;
mod tokens;
mod unreadable;
mod upgrade;
