//! Shortens text to fit a status, an Event or a log line.

use std::error::Error;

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
