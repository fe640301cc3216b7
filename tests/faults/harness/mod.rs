//! A controller as a local process, with a proxy on each side of it.
//!
//! ```text
//! API server ◀── ApiProxy ◀── Controller ──▶ ConsulProxy ──▶ port-forward ──▶ ConsulPod
//! ```

mod api_proxy;
mod consul_proxy;
mod controller;
pub mod made_up;
mod prometheus;
mod proxy;
mod rig;

pub use self::{
    api_proxy::Fault,
    controller::{Controller, Launch},
    prometheus::Prometheus,
    proxy::Call,
    rig::{CHECKS, LEASE, Links, Rig, SharedAgent},
};
