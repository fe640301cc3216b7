//! Reads from and writes to the Kubernetes API server.
//!
//! This module watches the objects that the engine needs, and carries out the engine's requests. It
//! also elects the leader through a Lease, and stores Consul tokens in a Secret.

mod call;
mod client;
mod elsewhere;
mod events;
mod in_place;
mod installations;
mod lease;
mod lists;
mod network;
mod node;
mod pod;
mod reflect;
mod requests;
mod rights;
mod stored;
mod survey;
mod token_secret;
mod untyped;
mod watch;
mod watches;

pub use call::{CallError, with_deadline};
pub use client::KubeClient;
pub use elsewhere::Outline;
pub use installations::{Contact, Installed};
pub use lease::{Elector, LEASE_SECONDS, Term};
#[cfg(test)]
pub use network::{ApiIngress, ApiService, ApiSlice};
pub use node::ApiNode;
pub use pod::ApiPod;
pub use rights::Permission;
pub use stored::metadata;
pub use survey::Survey;
pub use token_secret::TokenSecret;
pub use untyped::Collection;
pub use watches::Watches;
