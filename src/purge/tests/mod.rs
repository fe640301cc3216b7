//! Tests the rules under "Purge" in `docs/lifecycle.md`, against a fake API server.

mod finalizers;
mod integration;
mod leaders;
mod rig;
