//! What the process shows of itself: its log, its metrics and its health.

mod http;
mod imports;
mod log;
mod metrics;
mod services;

pub use http::{Readiness, serve};
pub use imports::{ExternalNameCounts, ImportCounts};
pub use log::{LogFormat, start_log};
pub use metrics::{Call, Metrics};
