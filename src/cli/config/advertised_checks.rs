//! The key `advertisedChecks`, which says where a check with `target: Advertised` may probe.

use std::{net::IpAddr, ops::RangeInclusive};

use ipnet::IpNet;
use serde::Deserialize;

use super::{
    checked::{Check, Checked},
    globs::Globs,
};
use crate::model::settings::ProbeAllowance;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with the key `allow`")]
pub struct Section {
    allow: Option<Vec<Rule>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with `namespaces`, `addresses` and `ports`")]
struct Rule {
    namespaces: Globs,
    addresses: Vec<Checked<IpNet>>,
    ports: Vec<Checked<RangeInclusive<u16>>>,
}

impl From<Section> for Vec<ProbeAllowance> {
    fn from(section: Section) -> Self {
        let allowance = |rule: Rule| ProbeAllowance {
            namespaces: rule.namespaces.into(),
            addresses: rule.addresses.into_iter().map(|it| it.0).collect(),
            ports: rule.ports.into_iter().map(|it| it.0).collect(),
        };
        section.allow.into_iter().flatten().map(allowance).collect()
    }
}

impl Check for IpNet {
    fn check(text: &str) -> Result<Self, String> {
        (text.parse().or_else(|_| text.parse::<IpAddr>().map(Self::from)))
            .map_err(|_| format!("{text:?} is neither an IP nor a range such as 10.0.0.0/16"))
    }
}

impl Check for RangeInclusive<u16> {
    fn check(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let ends = first.trim().parse().ok().zip(last.trim().parse().ok());
        (ends.map(|(first, last)| first..=last).filter(|range| !range.is_empty()))
            .ok_or(format!("{text:?} is neither a port nor a range such as 30000-32767"))
    }
}
