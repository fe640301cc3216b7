//! `proconsul check`: tests an installation, or a cluster before one, and gives the fix for each failure.

mod cluster;
mod find_consul;
mod installation;
mod report;
mod resources;
mod rights;
mod workload;

pub use self::report::Report;
use super::{caller::Caller, installations::Installations};
use crate::model::time::Timestamp;

pub async fn check(caller: &Caller, now: Timestamp) -> Report {
    let (kube, mut report) = (&caller.kube, Report::default());
    if !cluster::version(kube, &mut report).await {
        return report;
    }
    if let Some(namespace) = &caller.namespace
        && let Some(why) = caller.misses(namespace).await
    {
        report.fail(why, "correct -n");
        return report;
    }
    let has_crds = cluster::crds(kube, &mut report).await;
    let installations = Installations::find(caller).await;
    // A namespace that holds an installation is not thereby meant to narrow the check to its own pods.
    let is_a_home = |name: &&str| {
        installations
            .found
            .iter()
            .any(|it| it.lease.namespace == *name && it.watches(name) == Some(false))
    };
    let mut namespace = caller.namespace.as_deref().filter(|name| !is_a_home(name));
    let mut survey = kube.survey(namespace).await;
    if let Some(why) =
        survey.no_registrations.clone().filter(|_| namespace.is_none() && survey.is_forbidden)
    {
        namespace = Some(kube.client.default_namespace());
        survey = kube.survey(namespace).await;
        survey.gaps.push(format!("other namespaces were not tested: {why}"));
    }
    kube.survey_pods(&mut survey).await;

    installation::check(caller, &installations, &survey.cache, &mut report, now).await;
    if has_crds {
        resources::check(kube, &installations, &survey, namespace, &mut report).await;
    }
    report
}

pub async fn check_before_installing(caller: &Caller) -> Report {
    let (kube, mut report) = (&caller.kube, Report::default());
    if cluster::version(kube, &mut report).await {
        let namespace = caller.namespace.as_deref().unwrap_or("proconsul");
        rights::to_install(kube, namespace, &mut report).await;
        installation::none_yet(&Installations::find(caller).await, &mut report);
        find_consul::check(kube, namespace, &mut report).await;
    }
    report
}
