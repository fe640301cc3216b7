//! What the three suites share.
//!
//! ```text
//! test ──▶ App (a namespace) ──▶ Object, Pod ──▶ api ──▶ API server
//!           └──▶ Instance ──▶ Agent ──▶ port-forward ──▶ Consul
//! ```
//!
//! Every call blocks, so that a test reads from top to bottom and `Drop` can clean up. Methods named
//! `await_…` poll until their condition holds, and on a timeout fail with what they last saw.
#![allow(dead_code, unused_imports, unused_macros, reason = "each suite uses its own part")]

pub mod api;
mod app;
mod auth_method;
mod author;
mod catalog;
mod clients;
mod commands;
mod consul;
mod consul_pod;
mod examples;
pub mod forward;
mod gate;
pub mod imports;
mod instance;
pub mod manifests;
mod metrics;
mod mode;
mod namespace;
mod object;
mod pacing;
mod pki;
mod pod;
pub mod runtime;
pub mod tools;
mod wait;

pub use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub(crate) use self::mode::{in_consul_modes, in_every_mode, test_each};
pub use self::{
    app::App,
    auth_method::AuthMethod,
    author::{Author, await_admitted, await_denied},
    catalog::synthetic_node,
    clients::without_a_blip,
    commands::User,
    consul::{Agent, Consul},
    consul_pod::ConsulPod,
    gate::GATE,
    instance::Instance,
    manifests::{http_check, script_check, shell_check},
    metrics::Metrics,
    mode::Mode,
    namespace::Namespace,
    object::{Object, Temporary, items, merged, text},
    pki::Pki,
    pod::Pod,
    wait::{await_eq, await_that, eventually},
};
