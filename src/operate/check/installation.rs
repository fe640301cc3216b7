//! Tests each installation: its leader, its pods, its rights, and Consul as the leader finds it.

use std::collections::BTreeMap;

use super::{
    report::{Report, Severity},
    rights, workload,
};
use crate::{
    engine::{Cache, why_paused_by},
    kubernetes::{Installed, KubeClient},
    model::{
        account::{Account, Cause, Question, RegistryAccount},
        time::Timestamp,
    },
    operate::{
        caller::Caller,
        controller::{Controller, State, absent},
        installations::{Installations, in_use},
        layout::count,
    },
};

const READ_THE_LOG: &str = "do as the message says; the controller's log has more";
/// How many of a cluster's agents are named for one kind of problem.
const NAMED: usize = 3;

pub async fn check(
    caller: &Caller,
    all: &Installations,
    cache: &Cache,
    report: &mut Report,
    now: Timestamp,
) {
    let kube = &caller.kube;
    if all.found.is_empty() {
        return none(kube, all.hidden.as_deref(), report).await;
    }
    let namespace = caller.namespace.as_deref();
    let concerns = |it: &&Installed| {
        namespace.is_none_or(|name| it.lease.namespace == name || it.watches(name) != Some(false))
    };
    let concerned: Vec<_> = all.found.iter().filter(concerns).collect();
    if let Some(namespace) = namespace.filter(|_| concerned.is_empty()) {
        report.begin("Installation");
        let fix = "add it to the chart's namespaces, or name its installation with --installation";
        if cache.registrations.all().next().is_none() {
            report.warn(absent(all, namespace).message, fix);
        }
        return;
    }
    let led = in_use(kube, &concerned).await;
    for &installed in &concerned {
        let is_in_use = led.iter().any(|it| it.lease == installed.lease);
        one(caller, installed, is_in_use, cache, report, now).await;
        if let Some(rival) =
            led.iter().find(|it| is_in_use && it.lease < installed.lease && overlap(it, installed))
        {
            report.begin(section(installed));
            let message =
                format!("the installation {} watches some of the same namespaces", rival.lease);
            report.fail(message, "give each installation its own namespaces, or uninstall one");
        }
    }
}

pub fn none_yet(Installations { found, hidden }: &Installations, report: &mut Report) {
    report.begin("Installations");
    for it in found.iter().filter(|it| it.is_held) {
        let message =
            format!("proconsul is installed already, as {}, and watches {}", it.lease, watched(it));
        report.warn(message, "upgrade that release, or give the two different namespaces");
    }
    match hidden {
        Some(why) => report.skip(format!("the Leases cannot be read: {why}")),
        None => report.pass_if_quiet("no other installation is running"),
    }
}

async fn none(kube: &KubeClient, hidden: Option<&str>, report: &mut Report) {
    report.begin("Installation");
    if let Some(why) = hidden {
        return report
            .skip(format!("its Lease cannot be read, so name it with --installation: {why}"));
    }
    let deployments = workload::find(kube, None).await.unwrap_or_default();
    let fix = if deployments.is_empty() {
        "install it; proconsul check --pre prints the command"
    } else {
        "mend what follows"
    };
    report.fail("no Lease of proconsul was found, so no controller has ever led", fix);
    for deployment in &deployments {
        workload::check(kube, deployment, false, report).await;
    }
}

async fn one(
    caller: &Caller,
    installed: &Installed,
    is_in_use: bool,
    cache: &Cache,
    report: &mut Report,
    now: Timestamp,
) {
    let kube = &caller.kube;
    report.begin(section(installed));
    for namespace in installed.namespaces.iter().flatten().filter(|_| is_in_use) {
        if let Some(why) = caller.misses(namespace).await {
            report.fail(
                format!("{why}, though it is watched"),
                "take it out of the chart's namespaces, or create it and run helm upgrade",
            );
        }
    }
    let controller = Controller::ask(kube, installed, &Question::default()).await;
    let (lease, deployments) =
        (&installed.lease, workload::find(kube, Some(&installed.lease)).await);
    let is_led = controller.state != State::Down;
    if is_led {
        report.pass(format!("{} leads, and watches {}", installed.holder, watched(installed)));
    } else if !is_in_use && deployments.as_ref().is_ok_and(Vec::is_empty) {
        let fix = format!(
            "if it was uninstalled, run proconsul purge, and kubectl -n {} delete lease {}",
            lease.namespace, lease.name
        );
        return report.warn(&controller.message, fix);
    } else {
        report.fail(
            format!("the controller is down: {}", controller.message),
            if deployments.as_ref().is_ok_and(Vec::is_empty) {
                "start it; if it was uninstalled, run proconsul purge"
            } else {
                "start it, or mend its pods"
            },
        );
    }
    if let Some(pause) = why_paused_by(installed.pause.as_deref(), "the whole installation", now) {
        report.warn(pause.message, format!("proconsul resume installation --installation {lease}"));
    }
    match deployments.as_deref() {
        Ok([deployment, ..]) => {
            workload::check(kube, deployment, is_led, report).await;
            rights::of_controller(
                kube,
                &workload::service_account(deployment),
                installed,
                cache,
                report,
            )
            .await;
        }
        Ok([]) => report
            .skip("no Deployment of the chart runs it, so its pods and its rights are not tested"),
        Err(why) => report.skip(why),
    }
    match &controller.account {
        Some(account) => leader(account, report),
        None if is_led => {
            report.skip(format!("Consul is not tested, since {}", controller.message));
        }
        None => {}
    }
}

fn leader(Account { version, registries, problems, .. }: &Account, report: &mut Report) {
    let own = env!("CARGO_PKG_VERSION");
    if version != own {
        report.warn(
            format!("the controller is {version}, and this command is {own}"),
            "use the command of the controller's release",
        );
    }
    for problem in problems {
        report.relay(Severity::Failure, "the leader says", problem.clone(), READ_THE_LOG);
    }
    let mut clusters = BTreeMap::<_, Vec<_>>::new();
    for registry in registries {
        clusters.entry(&registry.cluster).or_default().push(registry);
    }
    for (name, registries) in clusters {
        consul(name, &registries, report);
    }
}

fn consul(cluster: &str, registries: &[&RegistryAccount], report: &mut Report) {
    let answering: Vec<_> = registries.iter().filter(|it| it.answers).collect();
    if let Some(first) = answering.first() {
        let others = match answering.len() - 1 {
            0 => String::new(),
            others => format!(" and {}", count(others, "other")),
        };
        report.pass(format!("the Consul cluster {cluster} answers at {}{others}", first.address));
    }
    let mut troubled: Vec<(&Cause, _)> =
        registries.iter().filter_map(|it| Some((it.problem.as_ref()?, *it))).collect();
    troubled.sort_by_key(|(cause, it)| (&cause.reason, it.instances == 0));
    for alike in troubled.chunk_by(|a, b| a.0.reason == b.0.reason) {
        for (index, (cause, registry)) in alike.iter().take(NAMED).enumerate() {
            // A node may well have no agent, for as long as it has no pod to register.
            let is_spare = registry.instances == 0
                && !answering.is_empty()
                && cause.reason == "ConsulUnreachable";
            let rest = if index + 1 == NAMED { alike.len() - NAMED } else { 0 };
            let rest = if rest == 0 { String::new() } else { format!(", and {rest} more like it") };
            let about = format!(
                "Consul at {}, with {}{rest}",
                registry.address,
                count(registry.instances, "instance")
            );
            let severity = if is_spare { Severity::Warning } else { Severity::Failure };
            report.relay(severity, &about, (*cause).clone(), READ_THE_LOG);
        }
    }
}

fn section(installed: &Installed) -> String {
    format!("Installation {}", installed.lease)
}

fn watched(installed: &Installed) -> String {
    match installed.namespaces.as_deref() {
        None => "namespaces that its release does not record".into(),
        Some([]) => "all namespaces".into(),
        Some(names) => names.join(", "),
    }
}

fn overlap(a: &Installed, b: &Installed) -> bool {
    match (a.namespaces.as_deref(), b.namespaces.as_deref()) {
        (Some([]), Some(_)) | (Some(_), Some([])) => true,
        (Some(names), Some(others)) => names.iter().any(|name| others.contains(name)),
        _ => false,
    }
}
