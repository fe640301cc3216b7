//! Describes a `service` block of a group or a task.

use super::{
    check::{Check, CheckRestart},
    connect::Connect,
    field::{Deferred, Field, FieldName, List, Map},
};
use crate::convert::source::At;

pub struct Service {
    pub at: At,
    pub name: Field<String>,
    pub task: Field<String>,
    pub provider: Field<String>,
    pub cluster: Field<String>,
    /// A port's label, or a number.
    pub port: Field<String>,
    pub address: Field<String>,
    pub address_mode: Field<String>,
    pub tagged_addresses: Map<String>,
    pub tags: List,
    pub canary_tags: List,
    pub enable_tag_override: Field<bool>,
    pub meta: Map<String>,
    pub canary_meta: Map<String>,
    pub weights: Deferred<Option<Weights>>,
    pub on_update: Field<String>,
    pub checks: Deferred<Vec<Check>>,
    pub check_restart: Deferred<Option<CheckRestart>>,
    pub connect: Deferred<Option<Connect>>,
    pub set_fields: Vec<FieldName>,
}

/// A service's `weights` block.
pub struct Weights {
    pub passing: Field<isize>,
    pub warning: Field<isize>,
    pub set_fields: Vec<FieldName>,
}
