//! What a controller is made of, and what can end it.

use std::sync::Arc;

use crate::{
    checks::Runners,
    consul::ConsulClusters,
    imports::Imports,
    kubernetes::{Installed, KubeClient},
    model::settings::Settings,
    telemetry::{Metrics, Readiness},
};

/// A task that dies ends the process, so that no part of the job stops in silence.
#[derive(Debug, thiserror::Error)]
pub enum Fatal {
    #[error("a watch ended unexpectedly")]
    WatchDied,
    #[error("cannot renew the Lease: {0}")]
    CannotRenew(String),
    #[error("a task failed")]
    TaskDied(#[from] tokio::task::JoinError),
}

pub struct Controller {
    pub kubernetes: KubeClient,
    pub consul: Arc<ConsulClusters>,
    pub runners: Arc<Runners>,
    pub settings: Arc<Settings>,
    pub imports: Imports,
    pub reports_unwatched: bool,
    /// What the Lease said of this installation when the process began.
    pub former: Option<Installed>,
    pub readiness: Readiness,
    pub metrics: Arc<Metrics>,
}
