//! One synthetic node as a registry: that of the catalog sync, or that of the load balancers.
//!
//! A synced instance's check has the ID and the name that consul-k8s gives it. The engine knows that
//! check as `pod-ready`, and this file translates between the two.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
};

use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};

use super::{
    nodes::{self, Found},
    writes::{non_empty, remove_service},
};
use crate::{
    api::POD_READY,
    consul::{
        client::{
            ConsulClient, Put,
            endpoints::{
                catalog::{self, CatalogCheck, CatalogService, Registration},
                health::{self, ServiceEntry},
                rows::CheckRow,
                status,
            },
        },
        rights::{Right, may},
        selector::TokenSelector,
        servers::Servers,
        translate,
    },
    model::{
        health::{CheckResult, Status},
        instance::{EXTERNAL_SOURCE, Service, ServiceId},
        origin::{Origin, Source},
        problem::{Problem, Reason},
        registry::{CatalogView, Inventory, ReadKind, ServiceWrite, Snapshot, Write, Written},
    },
    registry::Registry,
};

/// The first version of Consul in which a service can have several ports.
const MULTI_PORT: (u32, u32) = (1, 22);

pub struct NamedNode {
    servers: Servers,
    name: String,
    takes_many_ports: AtomicBool,
}

impl Registry for NamedNode {
    /// It is seldom read, so each read lists everything.
    fn read(&self, _: ReadKind) -> BoxFuture<'_, Result<Snapshot, Problem>> {
        async move {
            self.servers.await_an_agent().await;
            let (selector, way) = self.servers.way()?;
            let selector = &selector;
            let read = move |client| async move {
                selector.confirm_sight(&client).await?;
                self.snapshot(&client).await
            };
            way.note(selector.attempt(None, read).await)
        }
        .boxed()
    }

    fn read_catalog(&self, _: Option<ServiceId>) -> BoxFuture<'_, Result<CatalogView, Problem>> {
        ready(Ok(CatalogView::default())).boxed()
    }

    fn write<'a>(
        &'a self,
        id: &'a ServiceId,
        origin: &'a Origin,
        write: Write,
    ) -> BoxFuture<'a, Result<Written, Problem>> {
        async move {
            let (selector, way) = self.servers.way()?;
            way.note(self.apply(&selector, id, origin, &write).await)
        }
        .boxed()
    }
}

impl NamedNode {
    pub fn new(servers: Servers, name: &str) -> Self {
        Self { servers, name: name.into(), takes_many_ports: AtomicBool::new(false) }
    }

    async fn snapshot(&self, client: &ConsulClient<'_>) -> Result<Snapshot, Problem> {
        let identity = client.get(&status::peers().of_leader()).await?.content;
        let services = match nodes::look(client, &self.name, None).await? {
            Found::Synthetic { on_it, .. } => on_it,
            // A node that the token may not read looks absent, though it can still be written to.
            Found::Nothing if may(client, Right::ReadNode(&self.name)).await? => Vec::new(),
            Found::Nothing => {
                return Err(Reason::ConsulForbidden.because(format!(
                    "the token may not read the node {0}; add node \"{0}\" {{ policy = \"write\" }} to its policy",
                    self.name
                )));
            }
            Found::Agent => {
                return Err(Reason::NodeTaken.because(format!(
                    "a Consul agent has the node name {}; rename that agent, or change \
                     syncCatalog.consulNodeName",
                    self.name
                )));
            }
        };
        let rows = client.get(&health::node_checks(&self.name).of_leader()).await?.content;
        let by_id: HashMap<_, _> = services.iter().map(|it| (&it.id, it)).collect();
        let as_the_engine_knows_it = |row: CheckRow| {
            let service = ServiceId::from(&*row.service_id);
            let is_readiness =
                by_id.get(&service).is_some_and(|it| is_readiness_check(it, &row.id));
            let id = if is_readiness { service.check(POD_READY) } else { row.id };
            // Whatever type it was given, a check here has the status that it was last told.
            CheckRow { id, kind: "ttl".into(), ..row }
        };
        let checks = translate::snapshot(rows.into_iter().flatten().map(as_the_engine_knows_it));
        Ok(Snapshot { inventory: Some(Inventory { identity, services }), ..checks })
    }

    async fn apply(
        &self,
        selector: &TokenSelector,
        id: &ServiceId,
        origin: &Origin,
        write: &Write,
    ) -> Result<Written, Problem> {
        // A Service has no service account, so the controller's own token registers it.
        let owner = origin.source.registration().map(|_| origin);
        let put = match write {
            Write::Register(write) => self.registration(selector, origin, write).await?,
            Write::UpdateCheck { name, result } => {
                let check = Some(self.check(id, origin, name, result));
                catalog::register(&Registration { check, ..self.envelope(origin) })
            }
            Write::RemoveCheck { id: check } if id.check_name(check) == Some(POD_READY) => {
                catalog::deregister_check(&self.name, &check_id(id, origin, POD_READY))
            }
            Write::RemoveCheck { id } => {
                catalog::deregister_check(&self.name, non_empty("CheckID", id)?)
            }
            Write::Deregister | Write::Unpublish => {
                return remove_service(selector, &self.name, id, origin).await;
            }
        };
        let put = &put;
        // With no pod, a balancer has no account to write as.
        let owner = owner.filter(|it| it.service_account().is_some());
        let send = |owner| {
            selector.attempt(owner, move |client| async move { Ok(client.put(put).await?.into()) })
        };
        match (send(owner).await, write) {
            // The instance outlives its pods. It must turn critical even if their account is refused.
            (Err(_), Write::UpdateCheck { result, .. })
                if result.status == Status::Critical
                    && owner.is_some()
                    && selector.workload_logins().is_some() =>
            {
                send(None).await
            }
            (outcome, _) => outcome,
        }
    }

    async fn registration(
        &self,
        selector: &TokenSelector,
        origin: &Origin,
        ServiceWrite { instance, results, .. }: &ServiceWrite,
    ) -> Result<Put, Problem> {
        let service = &instance.service;
        if !service.ports.is_empty() {
            self.confirm_many_ports(&selector.as_controller().await?).await?;
        }
        // A workload's token has no right to nodes, so the controller creates this one.
        if selector.workload_logins().is_some() && origin.service_account().is_some() {
            selector.as_controller().await?.put(&catalog::register(&self.envelope(origin))).await?;
        }
        let checks = (instance.checks.iter().zip(results))
            .map(|(check, result)| self.check(&service.id, origin, &check.name, result));
        let definition = translate::service_definition(service);
        Ok(catalog::register(&Registration {
            service: Some(CatalogService { name: &service.name, definition }),
            checks: Some(checks.collect()),
            ..self.envelope(origin)
        }))
    }

    /// An older Consul would drop the ports without a word, and advertise port 0.
    async fn confirm_many_ports(&self, client: &ConsulClient<'_>) -> Result<(), Problem> {
        if self.takes_many_ports.load(Ordering::Relaxed) {
            return Ok(());
        }
        let servers = client.get(&health::service("consul")).await?.content;
        let version = |server: &ServiceEntry| -> Option<(u32, u32)> {
            let meta = server.service.meta.as_ref()?;
            let mut numbers = meta.get("version")?.split('.').map(|number| number.parse().ok());
            numbers.next()?.zip(numbers.next()?)
        };
        if servers.iter().map(version).min().flatten() < Some(MULTI_PORT) {
            return Err(Reason::ConsulUnsupported.because(
                "syncCatalog.multiPort needs Consul 1.22 on every server, and a token that may read \
                 the servers' nodes; set it to false",
            ));
        }
        self.takes_many_ports.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn envelope(&self, origin: &Origin) -> Registration<'_> {
        let is_synced = matches!(origin.source, Source::Service(_));
        let node_meta = is_synced.then_some(EXTERNAL_SOURCE).into_iter().collect();
        Registration { node_meta, ..nodes::envelope(&self.name) }
    }

    fn check<'a>(
        &'a self,
        id: &ServiceId,
        origin: &Origin,
        name: &'a str,
        result: &'a CheckResult,
    ) -> CatalogCheck<'a> {
        let is_synced = matches!(origin.source, Source::Service(_));
        CatalogCheck {
            node: &self.name,
            service_id: id.to_string(),
            id: check_id(id, origin, name),
            name: if is_synced { "Kubernetes Readiness Check" } else { name },
            kind: is_synced.then_some("kubernetes-readiness"),
            notes: "",
            status: result.status.into(),
            output: &result.output,
        }
    }
}

fn check_id(id: &ServiceId, origin: &Origin, name: &str) -> String {
    match &origin.source {
        Source::Service(service) => format!("{}/{id}", service.namespace),
        Source::Registration(_) | Source::Balancer(_) => id.check(name),
    }
}

/// On an instance that consul-k8s wrote, nothing says for sure which namespace the ID must begin with.
fn is_readiness_check(service: &Service, check: &str) -> bool {
    match Origin::from_meta(&service.meta) {
        Some(origin) => check == check_id(&service.id, &origin, POD_READY),
        None => check.split_once('/').is_some_and(|(_, id)| service.id == id.into()),
    }
}
