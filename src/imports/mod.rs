//! Brings Consul's services into Kubernetes. It runs beside the engine, for as long as a term lasts.
//!
//! ```text
//! consul_service   keeps a Service and its EndpointSlices for each ConsulService
//! external_names   keeps an ExternalName Service for every name in Consul, as consul-k8s does
//! parts, objects   what both work with
//! ```
//!
//! Neither shares a fact with the engine. Each object depends only on one answer from Consul and the
//! pods that it names, so the usual reconciler fits here.

mod consul_service;
mod external_names;
mod objects;
mod parts;

use std::sync::Arc;

use futures::{
    FutureExt, StreamExt,
    channel::mpsc,
    future::{BoxFuture, select_all},
};

use self::parts::Parts;
use crate::{
    consul::ConsulClusters,
    kubernetes::{KubeClient, Term},
    model::settings::{Allowance, Settings},
    telemetry::Metrics,
};

/// The settings that only this module needs.
#[derive(Clone, Debug)]
pub struct Imports {
    /// Whether `ConsulService`s are served.
    pub is_enabled: bool,
    /// Unset, every name is allowed.
    pub allow: Option<Vec<Allowance>>,
    /// Where the catalog sync writes, unless it is told another namespace.
    pub own_namespace: String,
}

impl Imports {
    /// Runs until it is dropped. It ends by itself only if one of its parts has died.
    pub async fn run(
        &self,
        kubernetes: &KubeClient,
        consul: &ConsulClusters,
        settings: &Arc<Settings>,
        metrics: &Arc<Metrics>,
        term: &Term,
    ) {
        let sync = settings.sync_catalog.to_kubernetes.as_ref();
        let (jobs, started) = mpsc::unbounded();
        let clusters = settings.clusters.iter().filter_map(|(name, destination)| {
            let is_used = self.is_enabled || sync.is_some_and(|sync| sync.cluster == *name);
            let discovery = || consul.discovery(&destination.address, metrics, jobs.clone());
            Some((name.clone(), is_used.then(discovery)??))
        });
        let parts = Arc::new(Parts {
            kubernetes: kubernetes.clone(),
            clusters: clusters.collect(),
            settings: settings.clone(),
            allow: self.allow.clone(),
            metrics: metrics.clone(),
            term: term.clone(),
            jobs: jobs.clone(),
        });
        let mut work: Vec<BoxFuture<'_, ()>> =
            vec![started.for_each_concurrent(None, std::convert::identity).boxed()];
        if self.is_enabled {
            work.push(consul_service::run(parts.clone()).boxed());
        }
        if let Some(sync) = sync {
            let namespace = sync.namespace.as_ref().unwrap_or(&self.own_namespace);
            work.push(external_names::run(&parts, sync, namespace).boxed());
        }
        select_all(work).await;
    }
}
