//! Goes through the registrations, the policies and the imports, and tells what their statuses say.

use std::collections::BTreeSet;

use kube::api::ListParams;

use super::report::{Report, Severity};
use crate::{
    engine::Cache,
    kubernetes::{Collection, KubeClient, Survey},
    model::{account::Cause, key::Key, pod::PodPhase, resource::Registration},
    operate::{
        advice::Advised,
        controller::absent,
        installations::Installations,
        json::{condition, key_of, text},
        layout::count,
        recorded::{degraded, staleness, throttled, unready},
        selection::{Distance, why_empty},
    },
};

/// These pass by themselves, or leave the instance as it should be. An unhealthy pod is no fault of
/// the installation either.
const MILD: [&str; 10] = [
    "Registering",
    "Deregistering",
    "CheckFailing",
    "CheckSilent",
    "Maintenance",
    "AgentUnidentified",
    "CatalogHidden",
    "NameNotInDns",
    "GateMissing",
    "TrafficNotGated",
];

pub async fn check(
    kube: &KubeClient,
    installations: &Installations,
    survey: &Survey,
    namespace: Option<&str>,
    report: &mut Report,
) {
    report.begin(namespace.map_or("Resources".into(), |name| format!("Resources in {name}")));
    match &survey.no_registrations {
        Some(why) if survey.is_forbidden => report.skip(why),
        Some(why) => report.fail(why, "run this again once the API server answers"),
        None => {}
    }
    survey.gaps.iter().for_each(|gap| report.skip(gap));
    let cache = &survey.cache;
    let keys = cache
        .registrations
        .all()
        .map(|it| &it.meta.key)
        .chain(cache.policies.all().map(|it| &it.meta.key));
    let namespaces: BTreeSet<_> = keys.map(|key| &key.namespace).collect();
    for namespace in namespaces {
        if installations.watching(Some(namespace)).is_empty()
            && let Some(trouble) = absent(installations, namespace).trouble()
        {
            report.relay(Severity::Failure, &format!("the resources in {namespace}"), trouble, "");
            continue;
        }
        cache.registrations.within(namespace).for_each(|it| registration(cache, it, report));
        policies(cache, namespace, report);
    }
    gates(kube, namespace, report).await;
    imports(kube, namespace, report).await;
    let registrations = count(cache.registrations.all().count(), "ServiceRegistration");
    let policies = count(cache.policies.all().count(), "CheckRestart");
    report.pass_if_quiet(format!("nothing is wrong with {registrations} and {policies}"));
}

fn registration(cache: &Cache, registration: &Registration, report: &mut Report) {
    let Registration { meta, status, .. } = registration;
    let (about, look) =
        (format!("ServiceRegistration {}", meta.key), look("serviceregistration", &meta.key));
    if let Some(stale) = staleness(meta, status.observed_generation) {
        return report.relay(
            Severity::Warning,
            &about,
            stale,
            "run this again, and see the installation above",
        );
    }
    let of_pods = status.problems.iter().map(|it| match &*it.pod {
        "" => Cause::new(&it.reason, &it.message),
        pod => Cause::new(&it.reason, format!("pod {pod}: {}", it.message)),
    });
    let mut told = BTreeSet::new();
    for cause in unready(&status.conditions).into_iter().chain(of_pods) {
        if told.insert(cause.reason.clone()) && cause.reason != "NoMatchingPods" {
            report.relay(severity(&cause), &about, cause, &look);
        }
    }
    let namespace = &meta.key.namespace;
    let is_known =
        registration.selector.is_some() && cache.pods.has_listed(namespace) && !meta.deleting;
    let is_told = told.contains("SelectorMismatch");
    if is_known && !is_told && !cache.pods.within(namespace).any(|pod| registration.selects(pod)) {
        let (distance, cause) = why_empty(cache, registration);
        let fix = "correct the selector or the pods' labels, unless the workload is scaled to zero";
        let severity =
            if distance == Distance::Typo { Severity::Failure } else { Severity::Warning };
        report.relay(severity, &about, Advised { cause, fix: None }, fix);
    }
}

fn policies(cache: &Cache, namespace: &str, report: &mut Report) {
    for policy in cache.policies.within(namespace) {
        let (key, conditions) = (&policy.meta.key, &policy.status.conditions);
        let (about, look) = (format!("CheckRestart {key}"), look("checkrestart", key));
        for cause in unready(conditions).into_iter().chain(degraded(conditions)) {
            report.relay(Severity::Failure, &about, cause, &look);
        }
        if let Some(cause) = throttled(conditions) {
            let is_refused = cause.reason == "RestartRefused";
            report.relay(
                if is_refused { Severity::Failure } else { Severity::Warning },
                &about,
                cause,
                &look,
            );
        }
    }
}

/// A pod whose gate waits for a registration is stuck, and no registration's status can say so.
async fn gates(kube: &KubeClient, namespace: Option<&str>, report: &mut Report) {
    let mut told = BTreeSet::new();
    let pods = match kube.list_gated_pods(namespace).await {
        Ok(pods) => pods,
        Err(why) => return report.skip(format!("readiness gates were not tested: {why}")),
    };
    for pod in pods {
        let why = match pod.shown_gate() {
            None if !pod.ips.is_empty() => "no controller has set it",
            Some(gate) if !gate.open && gate.message.contains("that selects this pod") => {
                &gate.message
            }
            _ => continue,
        };
        if pod.phase == PodPhase::Alive && told.insert(pod.key.namespace.clone()) {
            let Key { namespace, name } = &pod.key;
            let message = format!(
                "pod {} cannot become Ready, since its readiness gate is shut: {why}",
                pod.key
            );
            report.warn(
                message,
                format!(
                    "proconsul explain {name} -n {namespace} says which registration comes nearest"
                ),
            );
        }
    }
}

async fn imports(kube: &KubeClient, namespace: Option<&str>, report: &mut Report) {
    let all = match kube.list_json(Collection::IMPORTS, namespace, ListParams::default()).await {
        Ok(all) => all,
        Err(why) if why.code() == Some(404) => return,
        Err(why) => return report.skip(format!("ConsulServices were not tested: {why}")),
    };
    for import in all {
        let key = key_of(&import);
        let about = format!("ConsulService {key}");
        match condition(&import, "Ready") {
            None => report.warn(
                format!("{about} has no status"),
                "set the chart's imports.enabled, and have it watch this namespace",
            ),
            Some(ready) if ready["status"] == "False" => {
                let cause = Cause::new(text(&ready["reason"]), text(&ready["message"]));
                report.relay(Severity::Failure, &about, cause, &look("consulservice", &key));
            }
            Some(_) => {}
        }
    }
}

fn severity(cause: &Cause) -> Severity {
    if MILD.contains(&&*cause.reason) { Severity::Warning } else { Severity::Failure }
}

fn look(kind: &str, Key { namespace, name }: &Key) -> String {
    format!("do as the message says; kubectl -n {namespace} describe {kind} {name} has more")
}
