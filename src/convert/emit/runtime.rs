//! Replaces Nomad's runtime variables, such as `${NOMAD_PORT_http}`. Each becomes its value if the
//! job gives one, or else the `${…}` that the controller fills in for each pod.

use super::{context::Context, env_template, phrase::Phrase, ports::Declared, rendered};
use crate::convert::{
    job::Entry,
    source::{At, Located, Result},
};

/// Variables with a key that means the same.
const EQUIVALENTS: [(&str, &str); 9] = [
    ("NOMAD_ALLOC_ID", "pod.uid"),
    ("NOMAD_ALLOC_NAME", "pod.name"),
    ("NOMAD_NAMESPACE", "pod.namespace"),
    ("node.unique.name", "node.name"),
    ("attr.unique.hostname", "node.name"),
    ("attr.unique.network.ip-address", "node.ip"),
    ("attr.kernel.name", "node.labels.kubernetes.io/os"),
    ("attr.cpu.arch", "node.labels.kubernetes.io/arch"),
    ("attr.platform.aws.placement.availability-zone", ZONE),
];

/// Variables with a key that comes close, and how it falls short.
const NEAR_EQUIVALENTS: [(&str, &str, &str); 7] = [
    (
        "NOMAD_ALLOC_INDEX",
        "pod.labels.apps.kubernetes.io/pod-index",
        "only a StatefulSet's pods have",
    ),
    ("NOMAD_SHORT_ALLOC_ID", "pod.uid", "is longer"),
    ("node.unique.id", "node.name", "is not a UUID"),
    ("NOMAD_DC", ZONE, ON_EACH_NODE),
    ("node.datacenter", ZONE, ON_EACH_NODE),
    ("NOMAD_REGION", REGION, ON_EACH_NODE),
    ("node.region", REGION, ON_EACH_NODE),
];

const ZONE: &str = "node.labels.topology.kubernetes.io/zone";
const REGION: &str = "node.labels.topology.kubernetes.io/region";
const ON_EACH_NODE: &str = "each node must have";

/// What a text is for, which decides what its variables become.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    ServiceName,
    Field,
    /// An argument of a script, where a shell may know a variable that the job does not.
    Command,
    /// A value in a task's `env`, which may refer to `meta` but not to `env`.
    Env,
    /// A value in `meta`, which may refer to neither.
    Meta,
}

/// Replaces what Nomad's client would: each `${…}` of letters, digits, `_`, `-` and `.`.
pub fn interpolate(cx: &Context<'_>, text: &Located<String>, purpose: Use) -> Result<Phrase> {
    let check = if purpose == Use::Command { rendered::check_argument } else { rendered::check };
    check(cx.warnings, text.at, &text.value)?;
    let (mut phrase, mut rest) = (Phrase::default(), text.value.as_str());
    while let Some((before, inside)) = rest.split_once("${") {
        let after =
            inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-.".contains(c));
        let name = &inside[..inside.len() - after.len()];
        let replacement;
        (replacement, rest) = match after.strip_prefix('}').filter(|_| !name.is_empty()) {
            Some(after) => (variable(cx, text.at, name, purpose)?, after),
            None => (Phrase::literal("${"), inside),
        };
        phrase = phrase.then(Phrase::literal(before)).then(replacement);
    }
    Ok(phrase.then(Phrase::literal(rest)))
}

fn variable(cx: &Context<'_>, at: At, name: &str, purpose: Use) -> Result<Phrase> {
    let bare = name.strip_prefix("env.").unwrap_or(name);
    if let Some((entry, purpose)) = entry(cx, bare, purpose)? {
        cx.work.spend(at, entry.value.len())?;
        if purpose == Use::Env {
            env_template::warn_if_overridden(cx, at, bare);
        }
        return interpolate(cx, &entry, purpose);
    }
    if let Some(known) = identity(cx, at, bare, purpose).or_else(|| network(cx, at, bare)) {
        return Ok(known);
    }
    if let Some((_, key)) = EQUIVALENTS.iter().find(|(known, _)| *known == bare) {
        return Ok(Phrase::key(*key));
    }
    let (key, flaw) = match NEAR_EQUIVALENTS.iter().find(|(known, ..)| *known == bare) {
        Some((_, key, flaw)) => ((*key).to_owned(), *flaw),
        None if let Some(label) = name.strip_prefix("meta.").filter(|it| !it.is_empty()) => {
            (format!("node.labels.{label}"), ON_EACH_NODE)
        }
        None if cx.environment.is_none() && is_of_a_task(cx, bare) => {
            cx.mention(at, format!(
                "${{{name}}} stays as it is written, as in Nomad, where a group's service has no \
                 task's variables"
            ));
            return Ok(Phrase::literal(format!("${{{name}}}")));
        }
        None if is_plain(bare) && purpose != Use::Command => {
            (format!("env.{bare}"), "the container must have as a literal value in env")
        }
        None => {
            if !is_plain(bare) {
                cx.warn(at, format!("${{{name}}} has no equivalent, and stays as it is written"));
            }
            return Ok(Phrase::literal(format!("${{{name}}}")));
        }
    };
    cx.warn(at, format!("${{{name}}} becomes ${{{key}}}, which {flaw}"));
    Ok(Phrase::key(key))
}

/// What the task's `env`, or the nearest `meta`, gives a variable.
fn entry(cx: &Context<'_>, name: &str, purpose: Use) -> Result<Option<(Located<String>, Use)>> {
    let (maps, key, next): (Vec<_>, _, _) = match (name.strip_prefix("NOMAD_META_"), purpose) {
        (_, Use::Meta) | (None, Use::Env) => return Ok(None),
        (Some(key), _) => {
            let own = cx.environment.map(|task| &task.settings.meta).into_iter();
            (own.chain([&cx.group.settings.meta, &cx.job.meta]).collect(), key, Use::Meta)
        }
        (None, _) if is_plain(name) => {
            (cx.environment.into_iter().map(|task| &task.env).collect(), name, Use::Env)
        }
        (None, _) => return Ok(None),
    };
    // Nomad offers each key of `meta` in capitals too.
    let is_wanted = |entry: &&Entry<String>| {
        is_spelling_of(key, &entry.key)
            || next == Use::Meta && is_spelling_of(key, &entry.key.to_uppercase())
    };
    for map in maps {
        if let Some(entry) = map.entries.get()?.iter().rfind(is_wanted) {
            return Ok(Some((entry.value.get()?.clone(), next)));
        }
    }
    Ok(None)
}

/// Whether some task of the group gives a variable a value.
fn is_of_a_task(cx: &Context<'_>, name: &str) -> bool {
    cx.group.tasks.iter().any(|task| {
        let cx = Context { environment: Some(task), ..*cx };
        name == "NOMAD_TASK_NAME" || entry(&cx, name, Use::Field).is_ok_and(|it| it.is_some())
    })
}

/// The names of the job and its parts.
fn identity(cx: &Context<'_>, at: At, name: &str, purpose: Use) -> Option<Phrase> {
    let (job, group) = (cx.job.name.as_str(), cx.group.name.as_str());
    let task = cx.environment.map(|task| task.name.as_str());
    let text = match name {
        "NOMAD_JOB_ID" => cx.job.id.clone(),
        "NOMAD_JOB_NAME" | "JOB" => job.into(),
        "NOMAD_GROUP_NAME" | "TASKGROUP" => group.into(),
        "NOMAD_TASK_NAME" => task?.into(),
        // For a group's service, Nomad puts this word in the task's place.
        "TASK" => task.unwrap_or("group").into(),
        "BASE" => format!("{job}-{group}-{}", task.unwrap_or("group")),
        _ => return None,
    };
    match purpose {
        _ if name.starts_with("NOMAD_") => {}
        Use::ServiceName => {}
        Use::Command => return None,
        Use::Field | Use::Env | Use::Meta => cx.warn(
            at,
            format!(
                "${{{name}}} becomes {text:?}, though Nomad fills it in only in a service's name"
            ),
        ),
    }
    Some(Phrase::literal(text))
}

/// `NOMAD_ADDR_http` and its kin. Only a static port is still open on the node.
fn network(cx: &Context<'_>, at: At, name: &str) -> Option<Phrase> {
    let rest = name.strip_prefix("NOMAD_")?;
    let (side, rest) = match rest.split_once('_')? {
        (side @ ("HOST" | "ALLOC"), rest) => (Some(side), rest),
        _ => (None, rest),
    };
    let (aspect, label) = rest.split_once('_')?;
    let Declared { name: port, fixed, .. } =
        cx.ports.seen_by(cx.container).find(|port| is_spelling_of(label, &port.label))?;
    let is_on_node = side.map_or(aspect != "PORT", |side| side == "HOST");
    let (ip, number) = match fixed.filter(|_| is_on_node) {
        Some(number) => (Phrase::key("node.ip"), Phrase::literal(number.to_string())),
        None => (Phrase::key("pod.ip"), Phrase::key(format!("port.{port}"))),
    };
    let phrase = match aspect {
        "IP" => ip,
        "PORT" => number,
        "ADDR" => ip.then(Phrase::literal(":")).then(number),
        _ => return None,
    };
    if side == Some("HOST") && fixed.is_none() {
        let text = phrase.render();
        cx.warn(
            at,
            format!("${{{name}}} becomes {text}, as a pod has no dynamic port on its node"),
        );
    }
    Some(phrase)
}

/// Whether a name is neither Nomad's own nor a node's.
fn is_plain(name: &str) -> bool {
    !name.is_empty() && !name.contains('.') && !name.starts_with("NOMAD_")
}

/// Nomad also offers each name with `_` for what a shell would not take.
fn is_spelling_of(name: &str, key: &str) -> bool {
    name == key || name == key.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_")
}
