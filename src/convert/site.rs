//! Where a service stands in its job, and how its fields are made to fit the API's bounds.

use std::{collections::BTreeMap, num::NonZeroU16};

use super::{
    address::Mode,
    hcl::Block,
    job::{Group, Job, Task},
    phrase::Phrase,
    ports::Declared,
    runtime::Use,
    source::{At, Located, Result, Warnings},
};
use crate::api::{Meta, Port, Text};

const MAX_TAGS: usize = 64;
const MAX_META_PAIRS: usize = 50;
const MAX_META_KEY: usize = 128;

#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub job: &'a Job<'a>,
    pub group: &'a Group<'a>,
    /// The task whose variables, ports and settings apply, beside the group's.
    pub task: Option<&'a Task<'a>>,
    pub warnings: &'a Warnings,
}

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

impl<'a> Site<'a> {
    pub fn warn(&self, at: At, message: impl Into<String>) {
        self.warnings.add(at, message);
    }

    /// Warns of each field of a block that was not read. `what` is what the block has become.
    pub fn finish(&self, block: &Block<'_>, what: &str) {
        for Located { at, value: key } in block.unread() {
            self.warn(at, format!("{key} is left out: {what} has no equivalent"));
        }
    }

    /// This site's task, or else the group's only one.
    pub fn evident_task(&self) -> Option<&'a Task<'a>> {
        match self.group.tasks.as_slice() {
            [only] => Some(only),
            _ => self.task,
        }
    }

    /// This site, moved into the task that a block names.
    pub fn in_task_of(self, block: &Block<'_>) -> Result<Self> {
        let Some(Located { at, value: name }) = self.word(block, "task")? else { return Ok(self) };
        let task = self.group.tasks.iter().find(|task| task.name == name);
        let missing =
            || at.says(format!("task: the group has no task {name:?} that keeps running"));
        Ok(Self { task: Some(task.ok_or_else(missing)?), ..self })
    }

    pub fn port(&self, block: &Block<'_>) -> Result<Option<Target<'a>>> {
        let Some(Located { at, value: label }) = block.get::<String>("port")? else {
            return Ok(None);
        };
        let ports = || self.group.ports.seen_by(self.task);
        let phrase = self.interpolate(&at.holds(label.clone()), Use::Field)?.render();
        let number: Option<NonZeroU16> = phrase.parse().ok();
        // A number is a port of the node, unless the address is the workload's own.
        let is_own = matches!(self.address_mode(block)?.value, Mode::Own(_));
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

    /// A field that takes no `${…}`, so that only what is the same for all pods can be filled in.
    pub fn word(&self, block: &Block<'_>, key: &str) -> Result<Option<Located<String>>> {
        let word = block.get(key)?.map(|text| self.constant(key, text)).transpose()?;
        Ok(word.filter(|word| !word.value.is_empty()))
    }

    pub fn short_word(&self, block: &Block<'_>, key: &str, max: usize) -> Result<Option<String>> {
        Ok(self.word(block, key)?.and_then(|word| self.within(max, key, word)))
    }

    pub fn constant(&self, what: &str, text: Located<String>) -> Result<Located<String>> {
        let number = |key: &str| {
            let name = key.strip_prefix("port.")?;
            let port = self.group.ports.iter().find(|port| port.name == name && !port.is_chosen)?;
            Some(port.number.to_string())
        };
        if let Some(constant) = self.interpolate(&text, Use::Field)?.fill(number).constant() {
            return Ok(text.at.holds(constant.into()));
        }
        self.warn(
            text.at,
            format!("{what} cannot differ from pod to pod, so {:?} is not filled in", text.value),
        );
        Ok(text)
    }

    /// The meaning of a field that takes one of a few words.
    pub fn choice<T: Copy>(
        &self,
        block: &Block<'_>,
        key: &str,
        meanings: &[(&str, T)],
    ) -> Result<Option<Located<T>>> {
        let Some(Located { at, value }) = self.word(block, key)? else { return Ok(None) };
        let meaning = meanings.iter().find(|(word, _)| word.eq_ignore_ascii_case(&value));
        meaning.map(|&(_, meaning)| Some(at.holds(meaning))).ok_or_else(|| {
            let words: Vec<_> = meanings.iter().map(|&(word, _)| word).collect();
            at.says(format!("{key}: expected one of {}, not {value:?}", words.join(", ")))
        })
    }

    /// A count, of which Nomad takes any below zero as zero.
    pub fn count(&self, block: &Block<'_>, key: &str) -> Result<Option<Located<u16>>> {
        Ok(block.get(key)?.map(|count| count.at.holds(self.clamp(key, count))))
    }

    pub fn clamp(&self, key: &str, count: Located<isize>) -> u16 {
        u16::try_from(count.value.max(0)).unwrap_or_else(|_| {
            self.warn(count.at, format!("{key} becomes {}, the most that it can be", u16::MAX));
            u16::MAX
        })
    }

    /// A field that takes `${…}`.
    pub fn text<const MAX: usize>(
        &self,
        block: &Block<'_>,
        key: &str,
    ) -> Result<Option<Text<MAX>>> {
        block.get(key)?.map_or(Ok(None), |text| self.translate(key, &text))
    }

    pub fn translate<const MAX: usize>(
        &self,
        what: &str,
        text: &Located<String>,
    ) -> Result<Option<Text<MAX>>> {
        Ok(self.fit(what, text.at, &self.interpolate(text, Use::Field)?))
    }

    /// Text that is too long is left out, since a part of it could mean anything.
    pub fn fit<const MAX: usize>(&self, what: &str, at: At, phrase: &Phrase) -> Option<Text<MAX>> {
        self.within(MAX, what, at.holds(phrase.render())).map(Text)
    }

    pub fn within(&self, max: usize, what: &str, text: Located<String>) -> Option<String> {
        if text.value.len() > max {
            self.warn(text.at, format!("{what} is left out: it is over {max} bytes long"));
            return None;
        }
        Some(text.value)
    }

    /// The first `max` items.
    pub fn at_most<T>(&self, max: usize, what: &str, mut items: Vec<Located<T>>) -> Vec<T> {
        if let Some(first) = items.get(max) {
            let count = items.len() - max;
            self.warn(
                first.at,
                format!("only {max} {what} fit, which leaves out {count} from here on"),
            );
        }
        items.truncate(max);
        items.into_iter().map(|item| item.value).collect()
    }

    pub fn tags(&self, block: &Block<'_>, key: &str) -> Result<Option<Vec<Text<1024>>>> {
        let mut tags = Vec::new();
        for tag in block.list(key)? {
            tags.extend(self.translate("this tag", &tag)?.map(|text| tag.at.holds(text)));
        }
        Ok(Some(self.at_most(MAX_TAGS, "tags", tags)).filter(|tags| !tags.is_empty()))
    }

    pub fn meta(&self, block: &Block<'_>, key: &str) -> Result<Option<Meta>> {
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
        let pairs = self.map(block, key, MAX_META_PAIRS, flaw)?;
        Ok((!pairs.is_empty()).then_some(Meta(pairs)))
    }

    /// A map of text that takes `${…}`, without the entries in whose keys `flaw` finds one.
    pub fn map<const MAX: usize>(
        &self,
        block: &Block<'_>,
        field: &str,
        max: usize,
        flaw: impl Fn(&str) -> Option<&'static str>,
    ) -> Result<BTreeMap<String, Text<MAX>>> {
        let mut entries = Vec::new();
        for pair in block.pairs(field)? {
            let key = self.constant("a key", pair.at.holds(pair.key.clone()))?.value;
            let what = format!("{field} {key:?}");
            if let Some(flaw) = flaw(&key) {
                self.warn(pair.at, format!("{what} is left out: {flaw}"));
            } else if let Some(text) = self.translate(&what, &pair.value()?)? {
                entries.push(pair.at.holds((key, text)));
            }
        }
        Ok(self.at_most(max, &format!("entries of {field}"), entries).into_iter().collect())
    }
}
