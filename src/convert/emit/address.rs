//! Interprets the `port` and `address_mode` fields of a service, a check or a sidecar.

use std::num::NonZeroU16;

use super::{
    context::Context,
    field,
    ports::Declared,
    runtime::{Use, interpolate},
};
use crate::{
    api::{IpFamily, Port},
    convert::{
        job::Field,
        source::{At, Located, Result},
    },
};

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

/// What a `port` field names.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Label(&'a Declared),
    Number(NonZeroU16),
}

impl Target<'_> {
    pub fn port(self) -> Port {
        match self {
            Self::Label(port) => Port::Name(port.name.clone()),
            Self::Number(number) => Port::Number(number.get()),
        }
    }
}

/// The mode of the block at `block`, which is `auto` unless the block sets another.
pub fn mode(cx: &Context<'_>, block: At, address_mode: &Field<String>) -> Result<Located<Mode>> {
    Ok(field::choice(cx, address_mode, &MODES)?.unwrap_or(block.holds(Mode::Auto)))
}

pub fn port<'a>(
    cx: &Context<'a>,
    port: &Field<String>,
    address_mode: &Field<String>,
) -> Result<Option<Target<'a>>> {
    let Some(Located { at, value: label }) = port.get()? else {
        return Ok(None);
    };
    let ports = || cx.ports.seen_by(cx.container);
    let phrase = interpolate(cx, &at.holds(label.clone()), Use::Field)?.render();
    let number: Option<NonZeroU16> = phrase.parse().ok();
    // A number is a port of the node, unless the address is the workload's own.
    let is_own = matches!(mode(cx, at, address_mode)?.value, Mode::Own(_));
    let on_node = number.filter(|_| !is_own).map(NonZeroU16::get);
    let found = ports()
        .find(|port| phrase == port.label || phrase == format!("${{port.{}}}", port.name))
        .or_else(|| ports().find(|port| on_node.is_some() && port.fixed == on_node))
        .map(Target::Label)
        .or(number.map(Target::Number));
    found.map(Some).ok_or_else(|| {
        let labels: Vec<_> = ports().map(|port| port.label.as_str()).collect();
        let known = if labels.is_empty() { "none".into() } else { labels.join(", ") };
        at.says(format!(
            "port: {label:?} is neither a number nor a label; declare it in the group's \
             network block, which has {known}"
        ))
    })
}
