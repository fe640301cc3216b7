//! The endpoints of Consul's API that the controller uses, with one function for each request.
//!
//! The modules `definitions`, `rows` and `values` hold the JSON that several endpoints share. The
//! others follow Consul's paths.

pub mod acl;
pub mod agent;
pub mod catalog;
pub mod config;
pub mod definitions;
pub mod health;
pub mod rows;
pub mod status;
pub mod txn;
pub mod values;
