//! Runs HTTP, TCP and gRPC checks from the controller, with the results that a Consul agent would give.
//!
//! ```text
//! Prober ─▶ permits ▶ deadline ─┬─▶ http, request ─┬─▶ session ─▶ dial ─▶ tls
//!                               ├─▶ grpc ──────────┘               ▲
//!                               └─▶ TCP ───────────────────────────┘
//! ```
//!
//! Only what the pod did is a result. A run is one future that owns its socket, so dropping it
//! leaves nothing behind.

mod as_consul;
pub mod deadline;
pub mod dial;
pub mod fault;
mod grpc;
pub mod http;
#[cfg(test)]
pub mod integration;
mod permits;
pub mod request;
mod session;
pub mod tls;

use std::{sync::Arc, time::Duration};

use self::{
    as_consul::{OUTPUT, SUBJECT},
    dial::{Detour, Dialer},
    fault::Fault,
    permits::ProbePermits,
    request::Request,
    tls::Tls,
};
use crate::model::{
    health::{CheckResult, Status},
    instance::Probe,
    problem::{Problem, Reason},
    text::head,
};

/// Clones share their limits, so a process needs just one.
#[derive(Clone)]
pub struct Prober(Arc<Shared>);

struct Shared {
    permits: ProbePermits,
    tls: Tls,
    detour: Option<Detour>,
}

impl Prober {
    pub fn new(sockets: usize) -> Self {
        let permits = ProbePermits::new(sockets);
        Self(Arc::new(Shared { permits, tls: Tls::default(), detour: None }))
    }

    /// For a command, which has no route to the pod.
    pub fn through(detour: Detour) -> Self {
        let permits = ProbePermits::new(8);
        Self(Arc::new(Shared { permits, tls: Tls::default(), detour: Some(detour) }))
    }

    /// Probes once. An error is trouble on our own side, which says nothing of the pod's health.
    pub async fn run(
        &self,
        namespace: &str,
        probe: &Probe,
        timeout: Duration,
    ) -> Result<CheckResult, Problem> {
        let subject = match probe {
            Probe::Http { method, url, .. } => format!("HTTP {method} {url}"),
            Probe::Tcp { address } => format!("TCP connect {address}"),
            Probe::Grpc { address, service: None, .. } => format!("gRPC check {address}"),
            Probe::Grpc { address, service: Some(name), .. } => {
                format!("gRPC check {address}/{name}")
            }
            _ => "check".into(),
        };
        let subject = head(&subject, SUBJECT);
        // Boxed, so that a check that waits for a permit holds none of a run's memory.
        let attempt = || Box::pin(self.attempt(probe, timeout));
        let result = match self.0.permits.run(namespace, timeout, attempt).await {
            Ok(result) => result,
            Err(Fault::Target(why)) => Status::Critical.saying(why),
            Err(Fault::Ours(why)) => return Err(Reason::ProbeFailed.because(why).at(subject)),
        };
        let said = head(&result.output, OUTPUT - subject.len() - 2);
        Ok(result.status.saying(format!("{subject}: {said}")))
    }

    async fn attempt(&self, probe: &Probe, timeout: Duration) -> Result<CheckResult, Fault> {
        let (tls, dialer) = (&self.0.tls, &Dialer::new(self.0.detour.clone()));
        match probe {
            Probe::Http { url, method, headers, body, tls: options } => {
                let request = Request::new(url, method, headers, body.as_deref())?;
                http::check(dialer, request, tls, options, timeout).await
            }
            Probe::Tcp { address } => {
                dialer.within(timeout, dialer.tcp(*address)).await?;
                Ok(Status::Passing.saying("Success"))
            }
            Probe::Grpc { address, service, use_tls, tls: options } => {
                let options = use_tls.then_some(options);
                grpc::check(dialer, *address, service.as_deref(), tls, options, timeout).await
            }
            _ => Err(Fault::Ours("only HTTP, TCP and gRPC checks can be probed".into())),
        }
    }
}
