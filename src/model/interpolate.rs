//! Replaces each `${…}` in a registration's fields with its value.

use std::{cell::Cell, net::IpAddr};

use super::{
    pod::{Container, Node, Pod},
    problem::{Problem, Reason},
};

/// Where the text will be used, which decides what it may refer to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    Field,
    /// A script's argument, which a shell might read.
    Command,
}

/// How much more text one pod's instance may hold, so that a small spec cannot ask for much memory.
pub struct Room(Cell<usize>);

impl Room {
    const BYTES: usize = 256 << 10;
    /// What each value costs beyond its text, so that empty ones count too.
    const PER_VALUE: usize = 32;

    pub fn take(&self, bytes: usize) -> Result<(), Problem> {
        let left = self.0.get().checked_sub(bytes).ok_or_else(|| {
            Reason::InvalidValue.because(format!(
                "with ${{...}} filled in, the spec comes to over {} KiB for this pod; use less text",
                Self::BYTES >> 10
            ))
        })?;
        self.0.set(left);
        Ok(())
    }
}

impl Default for Room {
    fn default() -> Self {
        Self(Cell::new(Self::BYTES))
    }
}

/// What keys are looked up in. An agent's address has a node and no pod.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub node: &'a Node,
    /// The IP in use, whose family `${pod.ip}` and `${node.ip}` prefer.
    pub like: Option<IpAddr>,
    pub pod: Option<(&'a Pod, &'a Container)>,
    pub room: &'a Room,
}

impl Scope<'_> {
    /// Fills in every reference, once: a value is never scanned again.
    pub fn expand(&self, template: &str, context: Context) -> Result<String, Problem> {
        self.room.take(template.len() + Room::PER_VALUE)?;
        let mut text = String::with_capacity(template.len());
        let mut rest = template;
        while let Some((before, inside)) = rest.split_once("${") {
            rest = inside;
            if let Some(before) = before.strip_suffix('$') {
                text.extend([before, "${"]);
            } else if is_reference(inside) {
                let (reference, after) = inside.split_once('}').ok_or_else(|| {
                    Reason::InvalidSpec.because(format!("${{{inside} lacks its closing }}"))
                })?;
                let value = self.resolve(reference, context)?;
                self.room.take(value.len())?;
                text.extend([before, &value]);
                rest = after;
            } else if context == Context::Field && inside.starts_with("NOMAD_") {
                return Err(Reason::InvalidSpec
                    .because("only Nomad sets ${NOMAD_...}; use a key such as ${pod.name}"));
            } else {
                text.extend([before, "${"]);
            }
        }
        Ok(text + rest)
    }

    fn ip(&self, ips: &[IpAddr]) -> Option<String> {
        let alike =
            ips.iter().find(|ip| self.like.is_some_and(|like| like.is_ipv6() == ip.is_ipv6()));
        alike.or(ips.first()).map(IpAddr::to_string)
    }

    fn resolve(&self, reference: &str, context: Context) -> Result<String, Problem> {
        let (key, default) = match reference.split_once(":-") {
            Some((key, default)) => (key, Some(default)),
            None => (reference, None),
        };
        if context == Context::Command && key.starts_with("pod.annotations.") {
            return Err(Reason::InvalidSpec.because(format!(
                "${{{key}}} is free text, which a shell might read; use a label"
            )));
        }
        self.look_up(key)?.or(default.map(str::to_owned)).ok_or_else(|| {
            Reason::MissingValue.because(format!(
                "${{{key}}} is not set; set it, or give a default as in ${{{key}:-value}}"
            ))
        })
    }

    fn look_up(&self, key: &str) -> Result<Option<String>, Problem> {
        let under = |prefix| key.strip_prefix(prefix).filter(|name: &&str| !name.is_empty());
        let unknown = || {
            Reason::InvalidSpec
                .because(format!("${{{key}}} is not a known key; write $${{ for a literal ${{"))
        };
        Ok(match (key, self.pod) {
            ("node.name", _) => Some(self.node.name.clone()),
            ("node.ip", _) => self.ip(&self.node.ips),
            _ if let Some(label) = under("node.labels.") => self.node.labels.get(label).cloned(),
            (_, None) => return Err(unknown()),
            (_, Some((pod, container))) => match key {
                "pod.name" => Some(pod.key.name.to_string()),
                "pod.namespace" => Some(pod.key.namespace.to_string()),
                "pod.uid" => Some(pod.uid.to_string()),
                "pod.ip" => self.ip(&pod.ips),
                "pod.serviceAccount" => Some(pod.service_account.to_string()),
                _ if let Some(label) = under("pod.labels.") => {
                    pod.labels.get(label).map(Into::into)
                }
                _ if let Some(name) = under("pod.annotations.") => {
                    pod.annotations.get(name).map(Into::into)
                }
                _ if let Some(name) = under("port.") => pod.port(name).map(|port| port.to_string()),
                _ if let Some(name) = under("env.") => container.env.get(name).map(Into::into),
                _ => return Err(unknown()),
            },
        })
    }
}

/// Whether the text after `${` starts with a word and a dot, unlike a shell's `${HOME}`.
fn is_reference(inside: &str) -> bool {
    let after_word = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    after_word.len() < inside.len() && after_word.starts_with('.')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::fixtures::{node, pod, seeded};

    fn expand(template: &str, context: Context) -> Result<String, Problem> {
        let mut pod = pod("web-1");
        pod.annotations.set("example.com/note", "${pod.name} $${");
        let (pod, room) = (Some((&pod, &pod.containers[0])), &Room::default());
        Scope { node: &node("node-1"), like: None, pod, room }.expand(template, context)
    }

    #[test]
    fn every_key_is_filled_in_once() {
        for (template, expected) in [
            ("${pod.namespace}/${pod.name}", "shop/web-1"),
            ("${pod.uid} ${pod.ip} ${pod.serviceAccount}", "uid-web-1 127.0.1.1 default"),
            ("${node.name} ${node.ip} ${node.labels.zone}", "node-1 127.0.0.1 a"),
            ("${pod.labels.app}:${port.http}:${env.MODE}", "web:8080:live"),
            ("${pod.labels.track:-stable}|${pod.labels.app:-x}|${env.NO:-}", "stable|web|"),
            ("${pod.annotations.example.com/note}", "${pod.name} $${"),
            ("$${pod.name} $$ $", "${pod.name} $$ $"),
            ("${HOME} ${f%.txt} ${} ${", "${HOME} ${f%.txt} ${} ${"),
            ("${NAME:-${pod.name}}", "${NAME:-web-1}"),
        ] {
            assert_eq!(expand(template, Context::Field).unwrap(), expected);
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (template, context, reason, words) in [
            ("${pod.labels.track}", Context::Field, Reason::MissingValue, "${pod.labels.track:-"),
            ("${pod.nmae:-x}", Context::Field, Reason::InvalidSpec, "${pod.nmae} is not"),
            ("${attr.cpu}", Context::Command, Reason::InvalidSpec, "${attr.cpu} is not"),
            ("${pod.labels.}", Context::Field, Reason::InvalidSpec, "not a known key"),
            ("${pod.name", Context::Field, Reason::InvalidSpec, "closing }"),
            ("${NOMAD_PORT_http}", Context::Field, Reason::InvalidSpec, "only Nomad"),
            ("${pod.annotations.a:-b}", Context::Command, Reason::InvalidSpec, "use a label"),
        ] {
            let problem = expand(template, context).unwrap_err();
            assert_eq!(problem.reason, reason, "{template}");
            assert!(problem.message.contains(words), "{problem}");
        }
    }

    #[test]
    fn a_script_may_read_nomads_variables_from_its_own_environment() {
        assert_eq!(expand("${NOMAD_X}", Context::Command).unwrap(), "${NOMAD_X}");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn escaping_keeps_any_text(text in r"(\$|\{|\}|pod\.name|x\.|é|:-){0,12}") {
            prop_assert_eq!(expand(&text.replace("${", "$${"), Context::Field).unwrap(), text);
        }
    }
}
