//! `proconsul test`: runs a registration's checks once, with the caller's own rights, and stores nothing.

mod manifest;
mod results;

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

pub use self::results::Results;
use self::results::Run;
use super::{
    caller::Caller,
    json::text,
    selection::{selects, why_empty},
};
use crate::{
    checks::run_once,
    engine::{Cache, Change, Inputs, Planned, Update, plan},
    kubernetes::{ApiNode, Collection, KubeClient, Survey},
    model::{
        check_task::CheckTask,
        instance::{Check, Probe},
        key::Key,
        origin::Origin,
        pod::{Node, Pod},
        resource::Registration,
        settings::ProbeAllowance,
    },
};

const RUNS_IN_FLIGHT: usize = 8;

pub enum Subject {
    /// A registration in the cluster.
    Named(String),
    /// The documents of a file, which need not have been applied.
    Documents {
        documents: Vec<Value>,
        /// The namespace that was given with `-n`, as opposed to the context's.
        only_in: Option<String>,
    },
}

/// With a pod's name, only that pod.
pub async fn test(caller: &Caller, subject: Subject, pod: Option<&str>) -> Result<Results, String> {
    let is_anothers = matches!(subject, Subject::Named(_));
    let (mut survey, keys) = match subject {
        Subject::Named(name) => named(caller, &name).await?,
        Subject::Documents { documents, only_in } => given(caller, documents, only_in).await?,
    };
    caller.kube.survey_pods(&mut survey).await;
    let (cache, mut results, mut tasks) = (&survey.cache, Results::default(), Vec::new());
    for registration in keys.iter().filter_map(|key| cache.registrations.get(key)) {
        let key = &registration.meta.key;
        if !cache.pods.has_listed(&key.namespace) {
            return Err(survey.gaps.join("; "));
        }
        match pods_of(cache, registration, pod) {
            Ok(pods) => {
                for pod in pods {
                    match tasks_for(&caller.kube, registration, pod).await {
                        Ok(planned) => {
                            tasks.extend(
                                planned.into_iter().map(|it| (registration, pod.host_network, it)),
                            );
                        }
                        Err(why) => results.errors.push(format!(
                            "ServiceRegistration {key}: pod {}: {why}",
                            pod.key.name
                        )),
                    }
                }
            }
            Err(why) => results.errors.push(format!("ServiceRegistration {key}: {why}")),
        }
    }
    let runs =
        stream::iter(tasks).map(async |(registration, host_network, (mut task, sets_tags))| {
            let only_connects = is_anothers && disarm(&mut task.check, host_network);
            let outcome = run_once(&caller.kube.client, &task).await;
            let run = Run::new(registration, &task, sets_tags, outcome);
            if only_connects { run.having_only_connected() } else { run }
        });
    results.checks = runs.buffered(RUNS_IN_FLIGHT).collect().await;
    Ok(results)
}

/// A server may trust whatever comes from localhost, and the author of a registration may have no right to
/// port-forward. So a request that may change something, or would reach a node, becomes a mere connection.
fn disarm(check: &mut Check, host_network: bool) -> bool {
    let probe = check.own_probe.as_deref().unwrap_or(&check.probe);
    let is_a_request = matches!(probe, Probe::Http { .. } | Probe::Grpc { .. });
    if !is_a_request || (probe.only_reads() && !host_network) {
        return false;
    }
    let address = (Ipv4Addr::LOCALHOST, probe.port().unwrap_or_default()).into();
    (check.probe, check.own_probe) = (Probe::Tcp { address }, None);
    true
}

async fn named(caller: &Caller, name: &str) -> Result<(Survey, Vec<Key>), String> {
    let survey = caller.kube.survey(caller.namespace.as_deref()).await;
    let keys = survey.cache.registrations.all().map(|it| it.meta.key.clone());
    let keys: Vec<_> = keys.filter(|key| key.name == name).collect();
    match (&survey.no_registrations, keys.len()) {
        (Some(why), _) => Err(why.clone()),
        (None, 0) => Err(format!("there is no ServiceRegistration {name} {}", caller.place())),
        (None, 1) => Ok((survey, keys)),
        (None, _) => Err(format!("{name} is in several namespaces; choose one with -n")),
    }
}

/// It needs neither the CRDs nor the controller.
async fn given(
    caller: &Caller,
    documents: Vec<Value>,
    only_in: Option<String>,
) -> Result<(Survey, Vec<Key>), String> {
    let default = caller.namespace.as_deref().unwrap_or(caller.kube.client.default_namespace());
    let registrations = manifest::registrations(documents, default)?;
    let keys: Vec<_> = registrations.iter().map(|it| it.meta.key.clone()).collect();
    if let Some(asked) = only_in
        && let Some(key) = keys.iter().find(|key| key.namespace != asked)
    {
        return Err(format!(
            "ServiceRegistration {}: metadata.namespace is {}, but -n is {asked}; remove one of them",
            key.name, key.namespace
        ));
    }
    let namespace = keys.first().map(|key| &*key.namespace);
    let namespace = namespace.filter(|first| keys.iter().all(|key| key.namespace == *first));
    let mut survey = caller.kube.survey(namespace).await;
    for registration in registrations {
        survey.cache.apply(Update::Registration(Change::Found(registration).into()));
    }
    Ok((survey, keys))
}

fn pods_of<'a>(
    cache: &'a Cache,
    registration: &Registration,
    name: Option<&str>,
) -> Result<Vec<&'a Arc<Pod>>, String> {
    registration.usable_spec().map_err(|problem| problem.message)?;
    let all = cache.pods.within(&registration.meta.key.namespace);
    let mut pods: Vec<_> =
        all.filter(|pod| selects(registration, pod) && registration.matches(pod)).collect();
    if pods.is_empty() {
        return Err(why_empty(cache, registration).1.message);
    }
    if let Some(name) = name {
        pods.retain(|pod| pod.key.name == name);
        if pods.is_empty() {
            return Err(format!("--pod: it selects no pod named {name}"));
        }
    }
    Ok(pods)
}

/// Plans the pod's checks as the engine does. Each comes with whether it sets tags.
async fn tasks_for(
    kube: &KubeClient,
    registration: &Registration,
    pod: &Pod,
) -> Result<Vec<(CheckTask, bool)>, String> {
    if pod.ips.is_empty() {
        return Err("it has no IP yet; proconsul explain says why".into());
    }
    // No advertised address is probed from here, so none needs the installation's leave.
    let anywhere = ProbeAllowance {
        namespaces: vec![WildMatch::new("*")],
        addresses: ["0.0.0.0/0", "::/0"].iter().filter_map(|range| range.parse().ok()).collect(),
        ports: vec![0..=u16::MAX],
    };
    let node = node_of(kube, pod).await;
    let planned = plan(&Inputs {
        owner: "",
        origin: &Origin::of(&registration.meta.key, pod),
        spec: registration.usable_spec().map_err(|problem| problem.message)?,
        pod,
        node: &node,
        service: registration.binding.bound(),
        may_probe: &[anywhere],
    });
    let Planned { instance, sidecar } = planned.map_err(|problem| problem.message)?;
    let of_health = instance.checks.into_iter().chain(sidecar.into_iter().flat_map(|it| it.checks));
    let of_health =
        of_health.filter(|it| !matches!(it.probe, Probe::PodReady | Probe::Alias { .. }));
    let of_tags = instance.tag_checks.into_iter().map(|it| (it.check, true));
    let task = |check| CheckTask {
        node: pod.node.clone(),
        pod: pod.key.clone(),
        pod_uid: pod.uid.clone(),
        check,
        delay: Duration::ZERO,
    };
    Ok(of_health
        .map(|it| (it, false))
        .chain(of_tags)
        .map(|(check, tags)| (task(check), tags))
        .collect())
}

/// A caller who may not read nodes gets what the pod says of its own, which is all but its labels.
async fn node_of(kube: &KubeClient, pod: &Pod) -> Node {
    let read = kube.get_json(Collection::NODES, &Key::new("", &pod.node)).await.ok().flatten();
    if let Some(node) = read.and_then(|node| ApiNode::deserialize(node).ok()) {
        return node.into();
    }
    let object = kube.get_json(Collection::PODS, &pod.key).await.ok().flatten();
    let ip = object.and_then(|it| text(&it["status"]["hostIP"]).parse().ok());
    Node { name: pod.node.to_string(), ips: Vec::from_iter(ip), internal_ip: ip, ..Node::default() }
}
