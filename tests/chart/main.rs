//! What needs the real chart.
//!
//! Each test installs its own release and removes it. `hack/test` runs the two groups one after the other.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod image_registry;
mod postgres;
mod release;

/// One at a time, with no CRDs installed. Each release serves the whole cluster.
mod alone {
    mod identity;
    mod install;
    mod kubelet;
    mod life;
    mod upgrade;
}

/// Side by side, with the CRDs installed. Each release serves only its own test's namespaces.
mod together {
    mod failover;
    mod imports;
    mod in_place;
    mod modes;
    mod monitoring;
    mod namespaces;
    mod orphans;
    mod purge;
    mod redis;
    mod rights;
    mod secured;
    mod servers;
    mod sync;
    mod sync_values;
}
