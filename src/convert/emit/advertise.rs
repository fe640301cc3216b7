//! Decides which address and port Consul advertises for a service.

use super::{
    address::{self, Mode, Target},
    context::Context,
    field,
    pod_template::PodTemplate,
    ports::Declared,
    runtime::{Use, interpolate},
};
use crate::{
    api::{AddressMode, ServiceRegistrationSpec},
    convert::{
        job::Service,
        source::{Located, Result},
    },
};

const MAX_TAGGED_ADDRESSES: usize = 16;

/// To Nomad, `auto` means the node's address. That address is kept for a static port, which clients
/// may have in their configuration. Clients must look up a dynamic port, so the pod's own address
/// serves as well.
pub fn advertise(
    cx: &Context<'_>,
    service: &Service,
    port: Option<Target<'_>>,
    spec: &mut ServiceRegistrationSpec,
    template: &mut PodTemplate,
) -> Result<()> {
    spec.tagged_addresses =
        field::map(cx, &service.tagged_addresses, MAX_TAGGED_ADDRESSES, |_| None)?;
    let Located { at, value: mode } = address::mode(cx, service.at, &service.address_mode)?;
    let declared = port.and_then(|it| if let Target::Label(port) = it { Some(port) } else { None });
    let fixed = declared.and_then(|port| port.fixed);
    let warn_if_dynamic = |at, consequence| {
        if let Some(Declared { label, number, fixed: None, .. }) = declared {
            cx.warn(at, format!(
                "port {label:?} is dynamic, so its container port {number} is advertised; {consequence}"
            ));
        }
    };

    if !matches!(mode, Mode::Own(_)) && !cx.ports.is_host_network {
        for entry in service.tagged_addresses.entries.get()? {
            let address = entry.value.get()?;
            if takes_the_services_port(&interpolate(cx, address, Use::Field)?.render()) {
                warn_if_dynamic(address.at, "give this address the port that leads to it");
            }
        }
    }

    match (mode, service.address.get()?) {
        (Mode::Auto, Some(address)) => {
            spec.address = field::translate(cx, "address", &address)?.filter(|it| !it.is_empty());
            spec.advertised_port = fixed;
            warn_if_dynamic(address.at, "set advertisedPort to the one that leads to it");
        }
        (_, Some(address)) => {
            return Err(address.at.says(r#"address needs address_mode = "auto"; remove one"#));
        }
        (Mode::Own(family), None) => spec.ip_family = family,
        (Mode::Auto | Mode::Host, None) if cx.ports.is_host_network && fixed.is_none() => {}
        (Mode::Auto, None) if fixed.is_none() || spec.sidecar().is_some() => {
            if !cx.ports.is_host_network {
                template.note(
                    "Consul will have the pod's IP, not the node's, so clients need a route to pods.",
                );
            }
        }
        (Mode::Auto | Mode::Host, None) => {
            warn_if_dynamic(at, "as a hostPort, it allows one such pod on each node");
            spec.address_mode = AddressMode::Host;
            for port in spec.port.iter().chain(spec.sidecar().map(|sidecar| &sidecar.port)) {
                template.ports.publish(port);
            }
            // The controller finds a hostPort by the container port's number, whatever its protocol.
            let is_ambiguous = |port: &&Declared| {
                cx.ports.iter().any(|it| {
                    it.number == port.number && it.fixed.is_some_and(|_| it.fixed != fixed)
                })
            };
            spec.advertised_port = declared.filter(is_ambiguous).and(fixed);
        }
    }
    Ok(())
}

/// Whether a tagged address has no port, and is not the pod's own, where the container port is open.
fn takes_the_services_port(address: &str) -> bool {
    let has_port = address.contains("]:") || address.matches(':').count() == 1;
    !has_port && address != "${pod.ip}"
}
