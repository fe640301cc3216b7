//! Converts the value of one field. Runtime variables are replaced, and the result is kept within
//! the API server's bounds.
//!
//! Some fields of a manifest take `${…}`, which the controller fills in for each pod. Such a field
//! is called text here. A field that must be the same for all pods is called a word.

use std::collections::BTreeMap;

use super::{
    bounds,
    context::Context,
    rendered,
    runtime::{Use, interpolate},
};
use crate::{
    api::{Meta, Text},
    convert::{
        job::{Field, List, Map},
        source::{Located, Result},
    },
};

const MAX_TAGS: usize = 64;
const MAX_META_PAIRS: usize = 50;
const MAX_META_KEY: usize = 128;

/// An empty word counts as none.
pub fn word(cx: &Context<'_>, field: &Field<String>) -> Result<Option<Located<String>>> {
    let word = field.get()?.map(|text| constant(cx, field.key, text)).transpose()?;
    Ok(word.filter(|word| !word.value.is_empty()))
}

pub fn short_word(cx: &Context<'_>, field: &Field<String>, max: usize) -> Result<Option<String>> {
    Ok(word(cx, field)?.and_then(|word| bounds::within(cx, max, field.key, word)))
}

/// Fills in a text's variables if all of them are the same for every pod, or else warns.
pub fn constant(cx: &Context<'_>, what: &str, text: Located<String>) -> Result<Located<String>> {
    let number = |key: &str| {
        let name = key.strip_prefix("port.")?;
        let port = cx.ports.iter().find(|port| port.name == name && !port.is_chosen)?;
        Some(port.number.to_string())
    };
    if let Some(constant) = interpolate(cx, &text, Use::Field)?.fill(number).constant() {
        return Ok(text.at.holds(constant.into()));
    }
    cx.warn(
        text.at,
        format!("{what} cannot differ from pod to pod, so {:?} is not filled in", text.value),
    );
    Ok(text)
}

/// The meaning of a field that takes one of a few words.
pub fn choice<T: Copy>(
    cx: &Context<'_>,
    field: &Field<String>,
    meanings: &[(&str, T)],
) -> Result<Option<Located<T>>> {
    let Some(Located { at, value }) = word(cx, field)? else { return Ok(None) };
    let meaning = meanings.iter().find(|(word, _)| word.eq_ignore_ascii_case(&value));
    meaning.map(|&(_, meaning)| Some(at.holds(meaning))).ok_or_else(|| {
        let words: Vec<_> = meanings.iter().map(|&(word, _)| word).collect();
        at.says(format!("{}: expected one of {}, not {value:?}", field.key, words.join(", ")))
    })
}

/// The context of the task that a `task` field names. With no such field, the context stays.
pub fn task<'a>(cx: &Context<'a>, field: &Field<String>) -> Result<Context<'a>> {
    let Some(Located { at, value: name }) = word(cx, field)? else { return Ok(*cx) };
    let container = cx.containers.iter().find(|container| container.task.name == name);
    let missing = || at.says(format!("task: the group has no task {name:?} that keeps running"));
    Ok(Context { container: Some(container.ok_or_else(missing)?), ..*cx })
}

/// The same where nothing has to run in that task, so that Nomad lets the name be stale.
pub fn task_if_any<'a>(cx: &Context<'a>, field: &Field<String>) -> Result<Context<'a>> {
    word(cx, field)?;
    Ok(task(cx, field).unwrap_or_else(|stale| {
        cx.mention(stale.at, format!("{}, so the field is left out", stale.message));
        *cx
    }))
}

/// The value of a field that a service can do without. If it has an error, it is left out.
pub fn if_readable<T: Clone>(cx: &Context<'_>, field: &Field<T>) -> Option<Located<T>> {
    field.get().unwrap_or_else(|error| {
        cx.warn(error.at, format!("{} is left out: {}", field.key, error.message));
        None
    })
}

/// Text in which Nomad fills in no variable.
pub fn verbatim(cx: &Context<'_>, field: &Field<String>) -> Result<Option<Located<String>>> {
    let Some(text) = field.get()? else { return Ok(None) };
    rendered::check(cx.warnings, text.at, &text.value)?;
    Ok(Some(text))
}

pub fn count(cx: &Context<'_>, field: &Field<isize>) -> Result<Option<Located<u16>>> {
    Ok(field.get()?.map(|count| count.at.holds(bounds::clamp(cx, field.key, count))))
}

pub fn text<const MAX: usize>(
    cx: &Context<'_>,
    field: &Field<String>,
) -> Result<Option<Text<MAX>>> {
    field.get()?.map_or(Ok(None), |text| translate(cx, field.key, &text))
}

/// Rewrites Nomad's runtime variables as the controller's `${…}`.
pub fn translate<const MAX: usize>(
    cx: &Context<'_>,
    what: &str,
    text: &Located<String>,
) -> Result<Option<Text<MAX>>> {
    Ok(bounds::fit(cx, what, text.at, &interpolate(cx, text, Use::Field)?))
}

/// The same for text that Consul's clients read, and may take for an address.
fn published<const MAX: usize>(
    cx: &Context<'_>,
    what: &str,
    text: &Located<String>,
) -> Result<Option<Text<MAX>>> {
    let phrase = interpolate(cx, text, Use::Field)?;
    let written = phrase.render();
    for port in cx.ports.iter().filter(|it| it.fixed.is_none() && !cx.ports.is_host_network) {
        let key = format!("${{port.{}}}", port.name);
        if written.contains("${node.ip}") && written.contains(&key)
            || written.contains("${node.name}") && written.contains(&format!(":{key}"))
        {
            cx.warn(text.at, format!(
                "port {:?} is dynamic, so its container port {} is advertised; it is not open on \
                 the node, so write ${{pod.ip}} or add a hostPort",
                port.label, port.number
            ));
        }
    }
    Ok(bounds::fit(cx, what, text.at, &phrase))
}

pub fn tags(cx: &Context<'_>, list: &List) -> Result<Option<Vec<Text<1024>>>> {
    let mut tags = Vec::new();
    for tag in list.get()? {
        tags.extend(published(cx, "this tag", tag)?.map(|text| tag.at.holds(text)));
    }
    Ok(Some(bounds::at_most(cx, MAX_TAGS, "tags", tags)).filter(|tags| !tags.is_empty()))
}

pub fn meta(cx: &Context<'_>, field: &Map<String>) -> Result<Option<Meta>> {
    let flaw = |key: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if key.starts_with("consul-") || key.starts_with("proconsul-") {
            Some("keys that start with consul- or proconsul- are reserved")
        } else if !(1..=MAX_META_KEY).contains(&key.len()) || !key.chars().all(is_allowed) {
            Some("a key has at most 128 letters, digits, - and _")
        } else {
            None
        }
    };
    let pairs = map(cx, field, MAX_META_PAIRS, flaw)?;
    Ok((!pairs.is_empty()).then_some(Meta(pairs)))
}

/// Converts a map of texts. An entry is left out if `flaw` finds something wrong with its key.
pub fn map<const MAX: usize>(
    cx: &Context<'_>,
    field: &Map<String>,
    max: usize,
    flaw: impl Fn(&str) -> Option<&'static str>,
) -> Result<BTreeMap<String, Text<MAX>>> {
    let mut entries = Vec::new();
    for entry in field.entries.get()? {
        let key = constant(cx, "a key", entry.at.holds(entry.key.clone()))?.value;
        let what = format!("{} {key:?}", field.key);
        if let Some(flaw) = flaw(&key) {
            cx.warn(entry.at, format!("{what} is left out: {flaw}"));
        } else if let Some(text) = published(cx, &what, entry.value.get()?)? {
            entries.push(entry.at.holds((key, text)));
        }
    }
    let what = format!("entries of {}", field.key);
    Ok(bounds::at_most(cx, max, &what, entries).into_iter().collect())
}
