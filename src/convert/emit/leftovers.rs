//! Warns of the settings outside a service that bear on addresses, health or shutdown, and that
//! neither a manifest nor the pod template carries.

use super::{context::Context, field, names::words};
use crate::convert::job::{Driver, FieldName, Network, Task};

/// Some fields, and what takes their place in Kubernetes.
type Advice = (&'static [&'static str], &'static str);

const DNS: &str = "set the pod's dnsConfig";
const HOSTNAME: &str = "set the pod's hostname";
const OWN_ADDRESS: &str = "the cluster's network gives a pod its address";

const OF_JOB: &[Advice] = &[(&["consul_namespace"], "a registration names no Consul namespace")];

const OF_GROUP: &[Advice] = &[(
    &[
        "disconnect",
        "max_client_disconnect",
        "stop_after_client_disconnect",
        "prevent_reschedule_on_lost",
    ],
    "a pod's tolerations say how long it stays on a node that is lost",
)];

const OF_NETWORK: &[Advice] = &[(&["dns"], DNS), (&["hostname"], HOSTNAME)];

const OF_TASK: &[Advice] = &[(&["schedule"], "nothing stops a pod by the time of day")];

/// The options of the Docker and Podman drivers.
const OF_DRIVER: &[Advice] = &[
    (&["dns", "dns_servers", "dns_search_domains", "dns_options"], DNS),
    (&["hostname"], HOSTNAME),
    (&["extra_hosts"], "set the pod's hostAliases"),
    (&["network_aliases", "links"], "give the pods a Service for each name"),
    (&["ipv4_address", "ipv6_address", "mac_address", "static_ips", "static_macs"], OWN_ADDRESS),
    (&["advertise_ipv6_address"], "set the registration's ipFamily"),
];

/// The options of a driver that are converted, or that have a warning of their own.
const READ_OPTIONS: [&str; 4] = ["network_mode", "host_network", "ports", "port_map"];

/// How a word starts in the name of an option that may bear on addresses or shutdown.
const TELLING_STEMS: [&str; 10] =
    ["net", "dns", "host", "port", "ipv", "addr", "signal", "stop", "kill", "shutdown"];

/// These belong to the workload and not to its pods, so nothing that is printed could carry them.
const OF_ROLLOUTS: &[Advice] = &[
    (&["healthy_deadline", "progress_deadline"], "set the Deployment's progressDeadlineSeconds"),
    (&["auto_revert"], "a Deployment that fails stays until kubectl rollout undo"),
    (&["migrate"], "a PodDisruptionBudget sets the pace of a node's drain"),
];

pub fn warn(cx: &Context<'_>) {
    let (job, group) = (cx.job, cx.group);
    warn_of(cx, &job.set_fields, OF_JOB);
    warn_of(cx, &group.set_fields, OF_GROUP);
    for set in [&job.set_fields, &group.set_fields, &group.update.set_fields] {
        for (field, message) in advise(set, OF_ROLLOUTS) {
            cx.mention(field.at, message);
        }
    }
    for network in group.networks.iter().chain(group.tasks.iter().flat_map(|task| &task.networks)) {
        of_network(cx, network);
    }
    for task in &group.tasks {
        of_task(cx, task);
    }
    for hook in &group.hooks {
        let task = &hook.task;
        if hook.is_sidecar {
            cx.mention(hook.at, format!(
                "lifecycle is left out: the container of task {task:?} starts and stops with the others"
            ));
        } else if field::if_readable(cx, &hook.when).is_some_and(|it| it.value == "poststop") {
            cx.warn(hook.at, format!(
                "lifecycle is left out: a pod runs no poststop task; move the work of {task:?} to a preStop hook"
            ));
        } else {
            cx.mention(hook.at, format!(
                "lifecycle is left out: run task {task:?} as an init container or a postStart hook"
            ));
        }
    }
}

fn of_network(cx: &Context<'_>, network: &Network) {
    let mode = field::if_readable(cx, &network.mode);
    if let Some(mode) = mode.filter(|it| !["host", "bridge"].contains(&it.value.as_str())) {
        cx.warn(mode.at, format!("mode {:?} is left out: {OWN_ADDRESS}", mode.value));
    }
    warn_of(cx, &network.set_fields, OF_NETWORK);
    // Nomad itself ignores `mbits`.
    let known = ["mode", "port", "mbits", "dns", "hostname"];
    cx.warn_of_other_fields(&network.set_fields, &known, "a pod's network");

    for port in &network.ports {
        let name = field::if_readable(cx, &port.host_network);
        if let Some(name) = name.filter(|name| name.value != "default") {
            cx.warn(name.at, format!(
                "host_network is left out, so port {:?} is not kept to the network {:?}; a hostPort \
                 needs a hostIP in that network, and a registration needs it as its address",
                port.label, name.value
            ));
        }
        let known = ["label", "static", "to", "host_network"];
        cx.warn_of_other_fields(&port.set_fields, &known, "a container port");
    }
}

fn of_task(cx: &Context<'_>, task: &Task) {
    warn_of(cx, &task.set_fields, OF_TASK);
    of_driver(cx, &task.driver);
    if cx.containers.len() > 1 {
        warn_of(cx, &task.set_fields, &[(&["leader"], "a pod's containers all stop at once")]);
    }
    let signal = field::if_readable(cx, &task.kill_signal);
    if let Some(signal) = signal.filter(|it| !it.value.eq_ignore_ascii_case("SIGTERM")) {
        let message =
            format!("kill_signal is left out: give the image STOPSIGNAL {}", signal.value);
        cx.warn(signal.at, message);
    }
}

fn of_driver(cx: &Context<'_>, driver: &Driver) {
    warn_of(cx, &driver.set_fields, OF_DRIVER);
    // Any plugin can be a driver, so no table has every option.
    for option in &driver.set_fields {
        let name = option.value.as_str();
        let is_known =
            READ_OPTIONS.contains(&name) || OF_DRIVER.iter().any(|(keys, _)| keys.contains(&name));
        if !is_known && words(name).split('-').any(is_telling) {
            cx.warn(option.at, format!(
                "{name} is left out: by its name, it bears on addresses or shutdown, so see whether \
                 the pod needs the like"
            ));
        }
    }
    field::if_readable(cx, &driver.host_network);
    let mode = field::if_readable(cx, &driver.network_mode);
    if let Some(mode) = mode.filter(|it| !["host", "bridge", "default"].contains(&&*it.value)) {
        cx.warn(mode.at, format!("network_mode {:?} is left out: {OWN_ADDRESS}", mode.value));
    }
}

fn is_telling(word: &str) -> bool {
    ["ip", "ips"].contains(&word) || TELLING_STEMS.iter().any(|stem| word.starts_with(stem))
}

fn warn_of(cx: &Context<'_>, set: &[FieldName], table: &[Advice]) {
    for (field, message) in advise(set, table) {
        cx.warn(field.at, message);
    }
}

fn advise<'a>(
    set: &'a [FieldName],
    table: &'a [Advice],
) -> impl Iterator<Item = (&'a FieldName, String)> {
    set.iter().filter_map(|field| {
        let (_, advice) = table.iter().find(|(keys, _)| keys.contains(&field.value.as_str()))?;
        Some((field, format!("{} is left out: {advice}", field.value)))
    })
}
