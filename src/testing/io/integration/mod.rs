//! These tests need `consul` on the `PATH`.

mod catalog_nodes;
