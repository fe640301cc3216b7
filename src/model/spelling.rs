//! Tells a label that is misspelt from one that differs on purpose.

use super::pairs::Pairs;
use crate::api::Unmet;

/// The label that would meet this term of a selector, but for a slip in its key or in its value.
pub fn misspelt<'a>(term: &Unmet<'_>, labels: &'a Pairs) -> Option<(&'a str, &'a str)> {
    labels.iter().find(|&(key, value)| {
        term.values.iter().any(|wanted| match (key == term.key, value == wanted) {
            (true, false) => is_slip(wanted, value),
            (false, true) => is_slip(term.key, key),
            _ => false,
        })
    })
}

/// Whether two words differ only in case, in one letter, or in the order of two. Names that count, such
/// as `v1` and `v2` or `zone-a` and `zone-b`, differ on purpose.
pub fn is_slip(one: &str, other: &str) -> bool {
    let words = |text| -> Vec<&str> { str::split(text, ['-', '_', '.', '/']).collect() };
    let (one, other) = (words(one), words(other));
    let mut differing = one.iter().zip(&other).filter(|(a, b)| !a.eq_ignore_ascii_case(b));
    match (differing.next(), differing.next()) {
        _ if one.len() != other.len() => false,
        (None, _) => true,
        (Some((a, b)), None) => a.len().max(b.len()) > 2 && is_one_edit(a.as_bytes(), b.as_bytes()),
        (Some(_), Some(_)) => false,
    }
}

fn is_one_edit(mut one: &[u8], mut other: &[u8]) -> bool {
    while let ([a, rest @ ..], [b, others @ ..]) = (one, other)
        && a == b
    {
        (one, other) = (rest, others);
    }
    while let ([rest @ .., a], [others @ .., b]) = (one, other)
        && a == b
    {
        (one, other) = (rest, others);
    }
    let is_small = match (one, other) {
        ([a, b], [c, d]) => (a, b) == (d, c),
        _ => one.len().max(other.len()) == 1,
    };
    is_small && !one.iter().chain(other).any(u8::is_ascii_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_one_letter_and_never_a_number_or_a_suffix_that_counts() {
        for typo in ["wbe-api", "we-api", "webb-api", "wen-api", "Web-API", "web_api"] {
            assert!(is_slip(typo, "web-api"), "{typo}");
        }
        for (one, other) in [
            ("web", "db"),
            ("web", "web2"),
            ("shard1", "shard2"),
            ("zone-a", "zone-b"),
            ("eu", "us"),
            ("web", "web-api"),
            ("wbe-apj", "web-api"),
        ] {
            assert!(!is_slip(one, other), "{one} and {other}");
        }
    }
}
