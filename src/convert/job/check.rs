//! Describes a service's `check` and `check_restart` blocks.

use super::field::{Deferred, Field, FieldName, List, Map};
use crate::{api::GoDuration, convert::source::At};

/// A `check` block. It has the fields of every type of check, because `type` may be a runtime
/// variable that is not filled in yet.
pub struct Check {
    pub at: At,
    pub name: Field<String>,
    /// The field `type`.
    pub kind: Field<String>,
    pub task: Field<String>,
    pub address_mode: Field<String>,
    pub expose: Field<bool>,
    pub interval: Field<GoDuration>,
    pub timeout: Field<GoDuration>,
    pub initial_status: Field<String>,
    pub success_before_passing: Field<isize>,
    pub failures_before_warning: Field<isize>,
    pub failures_before_critical: Field<isize>,
    pub on_update: Field<String>,
    pub notes: Field<String>,
    pub restart: Deferred<Option<CheckRestart>>,

    // Checks over the network.
    pub port: Field<String>,
    pub tls_skip_verify: Field<bool>,
    pub tls_server_name: Field<String>,

    // HTTP checks.
    pub protocol: Field<String>,
    pub method: Field<String>,
    pub path: Field<String>,
    pub header: Map<Vec<String>>,
    pub body: Field<String>,

    // gRPC checks.
    pub grpc_service: Field<String>,
    pub grpc_use_tls: Field<bool>,

    // Script checks.
    pub command: Field<String>,
    pub args: List,

    pub set_fields: Vec<FieldName>,
}

/// A `check_restart` block of a service or a check.
pub struct CheckRestart {
    pub at: At,
    pub limit: Field<isize>,
    pub grace: Field<GoDuration>,
    pub ignore_warnings: Field<bool>,
    pub set_fields: Vec<FieldName>,
}
