//! Decides whether a check probes the pod or its service's `address`, and warns if it leaves the node.

use std::net::IpAddr;

use super::{
    address::{self, Mode, Target},
    context::Context,
    network,
    probe::Probe,
    runtime::{Use, interpolate},
};
use crate::{
    api::CheckTarget,
    convert::{
        job::{Check, Service},
        source::Result,
    },
};

/// What an `address` becomes if it is the task's own node to Nomad.
const OWN_NODE: [&str; 3] = ["", "${node.ip}", "${pod.ip}"];

/// In Nomad, a check with no `address_mode` follows its service's `address`. `port` is the service's.
pub fn of_check(
    cx: &Context<'_>,
    service: &Service,
    port: Option<Target<'_>>,
    check: &Check,
    probe: &Probe,
) -> Result<CheckTarget> {
    let own_port = match probe {
        Probe::Script(_) => return Ok(CheckTarget::Pod),
        Probe::Http(http) => &http.port,
        Probe::Tcp(tcp) => &tcp.port,
        Probe::Grpc(grpc) => &grpc.port,
    };
    let follows = address::mode(cx, check.at, &check.address_mode)?.value == Mode::Auto;
    let Some(address) = service.address.get()?.filter(|_| follows) else {
        return Ok(CheckTarget::Pod);
    };
    let phrase = interpolate(cx, &address, Use::Field)?;
    let text = phrase.render();
    // Nomad probes the task's own node here, as it does for a service with no address.
    if OWN_NODE.contains(&text.as_str()) {
        return Ok(CheckTarget::Pod);
    }
    let ip = text.trim_matches(['[', ']']).parse::<IpAddr>();
    let obstacle = if !ip.is_ok_and(|ip| !ip.is_loopback() && !ip.is_unspecified()) {
        "only a fixed IP that is not a loopback address can be probed"
    } else if own_port.is_some() {
        "only the service's own port can be probed there"
    } else if matches!(port, Some(Target::Label(port)) if port.fixed.is_none()) {
        "its port there is dynamic"
    } else {
        cx.mention(check.at, format!(
            "this check probes {text}, so advertisedChecks.allow in the chart's values must cover that address"
        ));
        return Ok(CheckTarget::Advertised);
    };
    cx.warn(check.at, format!(
        "this check moves from the address {text} to the pod, as {obstacle}; remove the check if \
         the pod does not answer it"
    ));
    Ok(CheckTarget::Pod)
}

/// Nomad probes the node unless told otherwise. A port there leads to the task only if the group
/// declares it, or if a task is in the node's network. `port` is the service's.
pub fn warn_of_node_port(
    cx: &Context<'_>,
    service: &Service,
    port: Option<Target<'_>>,
    check: &Check,
) -> Result<()> {
    let is_on_node =
        match (address::mode(cx, check.at, &check.address_mode)?.value, service.address.known()) {
            (Mode::Own(_), _) => false,
            (Mode::Auto, Some(address)) => {
                OWN_NODE.contains(&interpolate(cx, &address, Use::Field)?.render().as_str())
            }
            (Mode::Auto | Mode::Host, _) => true,
        };
    let Some(Target::Number(number)) =
        address::port(cx, &check.port, &check.address_mode)?.or(port)
    else {
        return Ok(());
    };
    // Nomad gives a check with `expose` a port of its own.
    let reaches_task = check.expose.is_true()?
        || cx.ports.iter().any(|it| it.fixed == Some(it.number) && it.number == number.get())
        || cx.group.tasks.iter().any(|task| network::is_on_host(cx.group, task));
    if is_on_node && !reaches_task {
        cx.warn(check.at, format!(
            "this check moves from port {number} of the node to the pod, though the group declares \
             no such port; remove the check if the pod does not answer it"
        ));
    }
    Ok(())
}
