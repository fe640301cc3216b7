//! The endpoints of Consul's API that the controller uses, with one function for each request.
//!
//! The modules `acl`, `agent`, `catalog`, `health` and `status` follow Consul's paths. The modules
//! `definitions`, `rows` and `values` hold the JSON that several endpoints share.

pub mod acl;
pub mod agent;
pub mod catalog;
pub mod definitions;
pub mod health;
pub mod rows;
pub mod status;
pub mod values;
