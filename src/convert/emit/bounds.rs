//! Keeps numbers, texts and lists within the bounds that the API server sets. A value outside them
//! is clamped or left out, with a warning.

use super::{context::Context, phrase::Phrase};
use crate::{
    api::{GoDuration, Text},
    convert::source::{At, Located},
};

const SHORTEST: GoDuration = GoDuration::seconds(1);

/// As in Nomad, a count below zero is taken as zero.
pub fn clamp(cx: &Context<'_>, key: &str, count: Located<isize>) -> u16 {
    u16::try_from(count.value.max(0)).unwrap_or_else(|_| {
        cx.warn(count.at, format!("{key} becomes {}, the most that it can be", u16::MAX));
        u16::MAX
    })
}

pub fn at_least_a_second(cx: &Context<'_>, key: &str, period: Located<GoDuration>) -> GoDuration {
    if period.value.0 < SHORTEST.0 {
        cx.warn(period.at, format!("{key} becomes {SHORTEST}, the least that it can be"));
        return SHORTEST;
    }
    period.value
}

/// Text that is too long is left out, since a part of it could mean anything.
pub fn within(cx: &Context<'_>, max: usize, what: &str, text: Located<String>) -> Option<String> {
    if text.value.len() > max {
        cx.warn(text.at, format!("{what} is left out: it is over {max} bytes long"));
        return None;
    }
    Some(text.value)
}

/// Renders a phrase, unless it is too long for its field.
pub fn fit<const MAX: usize>(
    cx: &Context<'_>,
    what: &str,
    at: At,
    phrase: &Phrase,
) -> Option<Text<MAX>> {
    within(cx, MAX, what, at.holds(phrase.render())).map(Text)
}

/// Keeps the first `max` items.
pub fn at_most<T>(cx: &Context<'_>, max: usize, what: &str, mut items: Vec<Located<T>>) -> Vec<T> {
    if let Some(first) = items.get(max) {
        let count = items.len() - max;
        cx.warn(first.at, format!("only {max} {what} fit, which leaves out {count} from here on"));
    }
    items.truncate(max);
    items.into_iter().map(|item| item.value).collect()
}
