//! Registers instances in Consul, either through its agents or directly in its catalog.
//!
//! ```text
//! clusters               makes a registry for each address
//! agent, catalog, scan   the two registries, and the search that `purge` makes
//! discovery              follows the services that are brought into Kubernetes
//! servers                finds a way to the servers, for work that belongs to no node
//! selector               chooses the token for each request
//! cluster                holds what all addresses of one Consul cluster share
//! tokens, rights         log in with auth methods, and ask what a token may do
//! translate              converts between the client's types and the model's
//! client                 speaks Consul's HTTP API, and knows nothing of the model
//! ```
//!
//! Each module imports only the modules that are listed below it.

mod agent;
mod catalog;
mod client;
mod cluster;
mod clusters;
mod discovery;
mod rights;
mod scan;
mod selector;
mod servers;
mod tokens;
mod translate;

#[cfg(test)]
mod integration;

pub use self::{
    catalog::node_prefix,
    client::{Credentials, TlsFiles, TokenSource},
    clusters::ConsulClusters,
    discovery::{Discovery, Jobs, NameWatch, Names, Reader, Subscription},
    rights::{ANY_SERVICE, Right},
    scan::{CatalogScan, Host},
    tokens::AuthMethods,
};
