//! Shortens text to fit a status, an Event or a log line.

use std::{cmp::Ordering, error::Error};

/// How much of a check's output goes into a status, an Event or a log line.
pub const EXCERPT: usize = 512;

/// The last `bytes` bytes at most.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// The first `bytes` bytes at most.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// At most `bytes` bytes, with the middle left out. The start of a message names the field, and its
/// end gives the fix.
pub fn abridge(text: String, bytes: usize) -> String {
    const GAP: &str = " … ";
    if text.len() <= bytes {
        return text;
    }
    let half = (bytes - GAP.len()) / 2;
    [head(&text, half), GAP, tail(&text, half)].concat()
}

/// The end of a check's output, fit to be shown in a terminal.
pub fn excerpt(output: &str) -> String {
    let printable = |c: char| if c.is_control() && c != '\n' { ' ' } else { c };
    tail(output.trim(), EXCERPT).chars().map(printable).collect()
}

/// The order of `str`, eight bytes at a time. That of `str` itself calls musl's `memcmp`, which takes one at a
/// time, and the names that key our maps have long beginnings in common.
pub fn compare(one: &str, other: &str) -> Ordering {
    if std::ptr::eq(one, other) {
        return Ordering::Equal;
    }
    let (mut one, mut other) = (one.as_bytes(), other.as_bytes());
    while let Some((a, rest_of_one)) = one.split_first_chunk()
        && let Some((b, rest_of_other)) = other.split_first_chunk()
    {
        let (a, b) = (u64::from_be_bytes(*a), u64::from_be_bytes(*b));
        if a != b {
            return a.cmp(&b);
        }
        (one, other) = (rest_of_one, rest_of_other);
    }
    one.cmp(other)
}

/// An error with its causes. The outermost one alone is often just "error sending request".
pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&error| error.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_are_in_the_order_of_str() {
        let long = "shop/web-5d4f7_é0123456789";
        let starts = (0..=long.len()).filter_map(|end| long.get(..end));
        let texts: Vec<_> = starts
            .flat_map(|it| ["", "!", "~", "é!!!!!!!!"].map(|end| [it, end].concat()))
            .collect();
        for one in &texts {
            assert!(texts.iter().all(|other| compare(one, other) == one.cmp(other)), "{one}");
        }
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(tail("aé€", 4), "€");
        assert_eq!(head("aé€", 4), "aé");
        assert_eq!((tail("abc", 9), head("abc", 9)), ("abc", "abc"));
    }

    #[test]
    fn an_excerpt_cannot_steer_a_terminal() {
        assert_eq!(excerpt("a\x1b[2J\0b\nc\n"), "a [2J b\nc");
    }
}
