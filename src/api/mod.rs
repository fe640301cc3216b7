//! The custom resources: their fields, defaults and the rules that `kubectl apply` enforces.
//!
//! ```text
//! CheckRestart ──names──▶ ServiceRegistration ──selects──▶ pods
//! ConsulService ──owns──▶ Service, EndpointSlices
//! ```
//!
//! The doc comment of a field is its description in `kubectl explain`.

// These doc comments are read in a terminal, where Markdown's backticks around names are noise.
#![allow(clippy::doc_markdown)]
// Clippy takes two printer columns of one type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

mod action;
mod address;
mod check;
mod connect;
mod gate;
mod import;
mod names;
mod policy;
mod registration;
mod schema;
mod selector;
mod service_ref;
mod status;
mod values;

pub use action::Action;
pub use address::{AddressMode, Canary, IpFamily, Weights};
pub use check::{Check, CheckTarget, ExecMode, Grpc, Http, InitialStatus, Scheme, Script, Tcp};
pub use connect::{Connect, Proxy, Sidecar, Upstream};
pub use gate::{GateMode, OnUpdate, ReadinessGate};
pub use import::{
    ConsulService, ConsulServiceSpec, ConsulServiceStatus, InstanceProblem, Protocol,
};
pub use names::{
    DEFAULT_CLUSTER, DEGRADED, FINALIZER, GATE_CONDITION, HEALTHIEST_POD, INJECT_LABEL,
    PAUSE_ANNOTATION, POD_READY, SIDECAR_ALIAS, SIDECAR_LISTENING,
};
pub use policy::{Backoff, Budget, CheckRestart, CheckRestartSpec};
pub use registration::{Provider, ServiceRegistration, ServiceRegistrationSpec};
pub use selector::{PodSelector, Unmet};
pub use service_ref::ServiceRef;
pub use status::{
    BackoffState, BudgetWindow, CheckRestartStatus, ContainerRestart, InPlaceWindow, PastRestart,
    PodProblem, RestartInProgress, ServiceRegistrationStatus,
};
pub use values::{GoDuration, Meta, NestedText, Port, Share, Text};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub fn crds() -> [CustomResourceDefinition; 3] {
    [ServiceRegistration::crd(), CheckRestart::crd(), ConsulService::crd()].map(schema::tidy)
}
