//! Reads a Service's `consul.hashicorp.com/` annotations as consul-k8s does.
//!
//! A bad annotation becomes a remark, and takes nothing out of Consul. The name, the port and the
//! weight stay as they were registered, and a bad pair of meta is left out.

use crate::{
    api::Weights,
    model::{
        instance::{OWN_META, Service},
        network::{KubeService, ServiceType},
        problem::{Problem, Reason},
        sync_catalog::ToConsul,
    },
};

/// Holds the `service-port` that an instance was registered with, for a later leader to go on with.
pub const PORT_META: &str = "proconsul-port";
const MAX_NAME: usize = 255;
const MAX_META_KEY: usize = 128;
const MAX_META_VALUE: usize = 512;

/// What a Service's instances were last registered with.
#[derive(Clone, Debug, Default)]
pub struct Before {
    pub name: String,
    /// The text of `service-port`, and the number that it came to.
    pub port: Option<String>,
    pub number: Option<u16>,
    pub weights: Weights,
}

impl From<&Service> for Before {
    fn from(listed: &Service) -> Self {
        let (name, port) = (listed.name.clone(), listed.meta.get(PORT_META).map(String::from));
        Self { name, port, number: listed.port, weights: listed.weights }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Annotations {
    pub name: String,
    /// The text of `service-port`.
    pub port: Option<String>,
    pub tags: Vec<String>,
    pub meta: Vec<(String, String)>,
    pub weights: Weights,
}

/// What `service-port` asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PortChoice<'a> {
    First,
    Number(u16),
    Name(&'a str),
    /// It names none of the Service's ports.
    Unknown,
}

/// Gives nothing for a Service that is not synced.
pub fn read(
    sync: &ToConsul,
    service: &KubeService,
    before: Option<&Before>,
    remarks: &mut Vec<Problem>,
) -> Option<Annotations> {
    if service.kind == ServiceType::ClusterIp && !sync.cluster_ip_services {
        return None;
    }
    let mut reader = Reader { service, remarks };
    reader.note_misspellings();
    if !reader.is_synced(sync.by_default, before.is_some()) {
        return None;
    }
    let (name, port) = (reader.name(sync, before)?, reader.port(before));
    let tags = service.annotations.get("service-tags").map(split_tags).unwrap_or_default();
    Some(Annotations { name, port, tags, meta: reader.meta(), weights: reader.weights(before) })
}

pub fn choose_port<'a>(text: Option<&'a str>, service: &KubeService) -> PortChoice<'a> {
    let Some(text) = text.filter(|_| !service.ports.is_empty()) else { return PortChoice::First };
    match go_integer(text).map(u16::try_from) {
        Some(Ok(number)) if number > 0 => PortChoice::Number(number),
        None if service.ports.iter().any(|port| port.name == text) => PortChoice::Name(text),
        _ => PortChoice::Unknown,
    }
}

struct Reader<'a> {
    service: &'a KubeService,
    remarks: &'a mut Vec<Problem>,
}

impl Reader<'_> {
    fn refuse(&mut self, annotation: &str, why: &str) {
        let problem = Reason::InvalidAnnotation.because(why);
        self.remarks.push(problem.at(format!("consul.hashicorp.com/{annotation}")));
    }

    fn note_misspellings(&mut self) {
        for (annotation, _) in self.service.annotations.iter() {
            let Some(rest) = annotation.strip_prefix("service-") else { continue };
            // `ignore` and `metrics-` belong to other parts of consul-k8s.
            let is_known = ["sync", "name", "port", "tags", "weight", "ignore"].contains(&rest)
                || ["meta-", "metrics-"].iter().any(|start| rest.starts_with(start));
            if !is_known {
                let why = "there is no such annotation; write service-sync, -name, -port, -tags, \
                           -weight or -meta-KEY";
                self.refuse(annotation, why);
            }
        }
    }

    fn is_synced(&mut self, by_default: bool, was_synced: bool) -> bool {
        match self.service.annotations.get("service-sync") {
            None => by_default,
            Some("1" | "t" | "T" | "true" | "True" | "TRUE") => true,
            Some("0" | "f" | "F" | "false" | "False" | "FALSE") => false,
            Some(other) => {
                self.refuse(
                    "service-sync",
                    &format!("{other:?} is neither; write \"true\" or \"false\""),
                );
                by_default || was_synced
            }
        }
    }

    fn name(&mut self, sync: &ToConsul, before: Option<&Before>) -> Option<String> {
        let key = &self.service.key;
        match self.service.annotations.get("service-name").map(str::trim) {
            None if sync.adds_namespace_suffix => {
                Some(format!("{}{}-{}", sync.prefix, key.name, key.namespace))
            }
            None => Some(format!("{}{}", sync.prefix, key.name)),
            Some(name) if is_name(name) => Some(name.into()),
            Some(_) => {
                let why = format!(
                    "write a name of 1 to {MAX_NAME} bytes on one line, other than consul, or remove \
                     the annotation"
                );
                self.refuse("service-name", &why);
                before.map(|before| before.name.clone())
            }
        }
    }

    fn port(&mut self, before: Option<&Before>) -> Option<String> {
        let text = self.service.annotations.get("service-port");
        if choose_port(text, self.service) == PortChoice::Unknown {
            let names: Vec<_> = self.service.ports.iter().map(|port| &*port.name).collect();
            let why = format!(
                "{:?} is no port; write a number from 1 to 65535, or one of the names {names:?}",
                text.unwrap_or_default()
            );
            self.refuse("service-port", &why);
            if let Some(before) = before {
                // The Service's port may have been renamed, and then only the number is left.
                let is_lost =
                    choose_port(before.port.as_deref(), self.service) == PortChoice::Unknown;
                let number = before.number.filter(|_| is_lost).map(|number| number.to_string());
                return number.or(before.port.clone());
            }
        }
        text.map(|text| text[..text.floor_char_boundary(MAX_META_VALUE)].into())
    }

    fn meta(&mut self) -> Vec<(String, String)> {
        let mut meta = Vec::new();
        for (annotation, value) in self.service.annotations.iter() {
            let Some(key) = annotation.strip_prefix("service-meta-") else { continue };
            let is_plain = key.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
            if !is_plain || !(1..=MAX_META_KEY).contains(&key.len()) {
                self.refuse(annotation, "Consul takes only letters, digits, - and _ in a key");
            } else if key.starts_with("consul-") || key.starts_with(OWN_META) {
                self.refuse(
                    annotation,
                    "keys that start with consul- or proconsul- are reserved; choose another",
                );
            } else if value.len() > MAX_META_VALUE {
                self.refuse(annotation, &format!("shorten it to {MAX_META_VALUE} bytes"));
            } else {
                meta.push((key.into(), value.into()));
            }
        }
        meta
    }

    fn weights(&mut self, before: Option<&Before>) -> Weights {
        let text = self.service.annotations.get("service-weight").unwrap_or("1");
        let Some(passing) = text.parse().ok().filter(|&weight: &u16| weight > 0) else {
            self.refuse(
                "service-weight",
                &format!("{text:?} is no weight; write a number from 1 to 65535"),
            );
            return before.map(|before| before.weights).unwrap_or_default();
        };
        if passing > 1 { Weights { passing, warning: 0 } } else { Weights::default() }
    }
}

/// The servers list themselves under the name `consul`, and clients would take an instance for one.
fn is_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len())
        && !name.contains(char::is_control)
        && !name.eq_ignore_ascii_case("consul")
}

/// Splits at each comma that has no backslash before it.
fn split_tags(text: &str) -> Vec<String> {
    let (mut tags, mut tag) = (Vec::new(), String::new());
    for part in text.split(',') {
        if let Some(start) = part.strip_suffix('\\') {
            tag.extend([start, ","]);
        } else if !tag.is_empty() || !part.is_empty() {
            tags.push((std::mem::take(&mut tag) + part).trim().to_owned());
        }
    }
    // A backslash at the very end escapes nothing.
    tags.extend(tag.strip_suffix(',').map(|rest| format!("{}\\", rest.trim_start())));
    tags
}

/// An integer as Go reads one with no base given, where `0x50` and `0120` are both 80.
fn go_integer(text: &str) -> Option<i64> {
    let text = text.strip_prefix('+').unwrap_or(text).to_ascii_lowercase();
    let prefixes = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)];
    let with_digits = |(prefix, radix)| Some((text.strip_prefix(prefix)?, radix));
    let (digits, radix) = prefixes.into_iter().find_map(with_digits)?;
    i64::from_str_radix(&digits.replace('_', ""), radix).ok()
}
