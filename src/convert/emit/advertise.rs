//! Decides which address and port Consul advertises for a service.

use super::{
    address::{self, Mode, Target},
    context::Context,
    field,
    pod_template::PodTemplate,
    ports::Declared,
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
        (Mode::Auto, None) if fixed.is_none() || spec.sidecar().is_some() => {
            template.note(
                "Consul will have the pod's IP, not the node's, so clients need a route to pods.",
            );
        }
        (Mode::Auto | Mode::Host, None) => {
            warn_if_dynamic(at, "as a hostPort, it allows one such pod on each node");
            spec.address_mode = AddressMode::Host;
            for port in spec.port.iter().chain(spec.sidecar().map(|sidecar| &sidecar.port)) {
                template.publish(port);
            }
        }
    }
    Ok(())
}
