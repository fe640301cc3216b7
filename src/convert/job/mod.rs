//! Holds a Nomad job as plain data: the parts that bear on its services, under Nomad's names.
//!
//! Each value keeps its place in the file, for messages to point at. Runtime variables such as
//! `${NOMAD_PORT_http}` are still in the text. Nothing here knows whether the job was HCL or
//! JSON, or what it becomes in Kubernetes.

mod check;
mod connect;
mod field;
mod group;
mod read;
mod service;
mod settings;

pub use check::{Check, CheckRestart};
pub use connect::{Connect, Proxy, SidecarService, Upstream};
pub use field::{Deferred, Entry, Field, FieldName, List, Map};
pub use group::{Driver, Group, Job, Network, Task};
pub use read::{read, read_file};
pub use service::Service;
pub use settings::{Restart, Settings};
