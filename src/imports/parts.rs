//! What the two kinds of import work with during one term.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource};

use crate::{
    consul::{Discovery, Jobs},
    kubernetes::{KubeClient, Term},
    model::{
        discovery::Subject,
        problem::{Problem, Reason},
        settings::{Allowance, Settings},
    },
    telemetry::Metrics,
};

pub struct Parts {
    pub kubernetes: KubeClient,
    pub clusters: BTreeMap<String, Discovery>,
    pub settings: Arc<Settings>,
    pub allow: Option<Vec<Allowance>>,
    pub metrics: Arc<Metrics>,
    pub term: Term,
    pub jobs: Jobs,
}

impl Parts {
    pub fn api<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.kubernetes.client.clone(), namespace)
    }

    pub fn discovery(&self, cluster: &str) -> Result<&Discovery, Problem> {
        if self.settings.switched_off.contains(cluster) {
            return Err(Reason::ConsulDisabled.because(format!(
                "spec.cluster: the mode of the Consul cluster {cluster} is none; name another"
            )));
        }
        self.clusters.get(cluster).ok_or_else(|| {
            let known: Vec<_> = self.clusters.keys().map(String::as_str).collect();
            Reason::ClusterNotFound.because(format!(
                "spec.cluster: the controller knows no cluster {cluster}, only {}",
                known.join(", ")
            ))
        })
    }

    pub fn permit(&self, namespace: &str, Subject { name, .. }: &Subject) -> Result<(), Problem> {
        let covers = |rule: &Allowance| rule.covers(namespace, name);
        if self.allow.as_ref().is_none_or(|rules| rules.iter().any(covers)) {
            return Ok(());
        }
        Err(Reason::NameNotAllowed.because(format!(
            "spec.name: imports.allow does not let namespace {namespace} import {name}"
        )))
    }
}
