//! Where a service is advertised.

use super::{
    hcl::Block,
    pod::Template,
    ports::Declared,
    site::{Site, Target},
    source::{Located, Result},
};
use crate::api::{AddressMode, IpFamily, ServiceRegistrationSpec};

const MAX_TAGGED_ADDRESSES: usize = 16;

/// Nomad's `address_mode`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Auto,
    Host,
    /// The workload's own address, whether Nomad or the task's driver gave it one.
    Own(Option<IpFamily>),
}

const MODES: [(&str, Mode); 5] = [
    ("auto", Mode::Auto),
    ("host", Mode::Host),
    ("driver", Mode::Own(None)),
    ("alloc", Mode::Own(None)),
    ("alloc_ipv6", Mode::Own(Some(IpFamily::IPv6))),
];

impl Site<'_> {
    pub fn address_mode(&self, block: &Block<'_>) -> Result<Located<Mode>> {
        Ok(self.choice(block, "address_mode", &MODES)?.unwrap_or(block.at.holds(Mode::Auto)))
    }

    /// `auto` is the node's address to Nomad. That is kept for a static port, which clients may
    /// know by heart. A dynamic one they have to look up, and then the pod's own serves as well.
    pub fn advertise(
        &self,
        block: &Block<'_>,
        port: Option<Target<'_>>,
        spec: &mut ServiceRegistrationSpec,
        template: &mut Template,
    ) -> Result<()> {
        spec.tagged_addresses =
            self.map(block, "tagged_addresses", MAX_TAGGED_ADDRESSES, |_| None)?;
        let Located { at, value: mode } = self.address_mode(block)?;
        let declared =
            port.and_then(|it| if let Target::Label(port) = it { Some(port) } else { None });
        let fixed = declared.and_then(|port| port.fixed);
        let warn_if_dynamic = |at, consequence| {
            if let Some(Declared { label, number, fixed: None, .. }) = declared {
                self.warn(at, format!(
                    "port {label:?} is dynamic, so its container port {number} is advertised; {consequence}"
                ));
            }
        };

        match (mode, block.get::<String>("address")?) {
            (Mode::Auto, Some(address)) => {
                spec.address = self.translate("address", &address)?.filter(|it| !it.is_empty());
                spec.advertised_port = fixed;
                warn_if_dynamic(address.at, "set advertisedPort to the one that leads to it");
            }
            (_, Some(address)) => {
                return Err(address.at.says(r#"address needs address_mode = "auto"; remove one"#));
            }
            (Mode::Own(family), None) => spec.ip_family = family,
            (Mode::Auto, None) if fixed.is_none() || spec.sidecar().is_some() => {
                template.note("Consul will have the pod's IP, not the node's, so clients need a route to pods.");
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
}
