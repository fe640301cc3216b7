//! Tests how the Consul registries handle failed calls, using only `ConsulClusters` and `Registry`.

mod integration;
mod rig;
mod token_secret;
mod tokens;
