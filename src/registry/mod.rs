//! A registry is a place where instances are registered. This module has the interface that they
//! share, and the one registry that is not Consul.

mod interface;
mod memory;

pub use self::{interface::Registry, memory::Memory};
