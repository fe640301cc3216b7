//! Writes YAML that `kubectl` reads back exactly.
//!
//! `kubectl` reads YAML 1.1, where `on`, `no` and `1_000` are not strings. The library that reads
//! the configuration writes YAML 1.2, and would leave such a tag unquoted.

use std::fmt::Write;

use serde_json::{Map, Value};

/// Fields that say what a thing is, and so come first. Lists and maps come last.
const LEADING: [&str; 7] =
    ["apiVersion", "kind", "metadata", "name", "selector", "serviceRegistration", "limit"];

const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

/// A field that is null is left out.
pub fn to_string(value: &Value) -> String {
    lines(value).into_iter().map(|line| line + "\n").collect()
}

fn lines(value: &Value) -> Vec<String> {
    let indented = |line: String| format!("  {line}");
    match value {
        Value::Array(items) if is_nested(value) => {
            let item = |item| {
                let mut lines = lines(item).into_iter();
                lines
                    .next()
                    .map(|first| format!("- {first}"))
                    .into_iter()
                    .chain(lines.map(indented))
            };
            items.iter().flat_map(item).collect()
        }
        Value::Object(fields) if is_nested(value) => {
            let field = |(key, value): (&String, &Value)| {
                let (key, lines) = (scalar(key), lines(value));
                if is_nested(value) {
                    [format!("{key}:")].into_iter().chain(lines.into_iter().map(indented)).collect()
                } else {
                    vec![format!("{key}: {}", lines.concat())]
                }
            };
            in_order(fields).into_iter().flat_map(field).collect()
        }
        Value::Object(_) => vec!["{}".into()],
        Value::String(text) => vec![scalar(text)],
        _ => vec![value.to_string()],
    }
}

fn is_nested(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.values().all(Value::is_null),
        _ => false,
    }
}

fn in_order(fields: &Map<String, Value>) -> Vec<(&String, &Value)> {
    let mut fields: Vec<_> = fields.iter().filter(|(_, value)| !value.is_null()).collect();
    fields.sort_by_key(|(key, value)| {
        let rank = LEADING.iter().position(|leading| leading == key);
        (rank.unwrap_or(LEADING.len()), value.is_array() || value.is_object())
    });
    fields
}

/// Quotes all but what is plainly a word, a path or a duration.
fn scalar(text: &str) -> String {
    let is_duration =
        matches!(text.trim_start_matches(|c: char| c.is_ascii_digit()), "ms" | "s" | "m");
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./=".contains(c))
        && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text));
    if is_word || is_duration {
        return text.into();
    }
    // JSON's strings are YAML's, but for a few characters that YAML takes only in an escape.
    Value::from(text).to_string().chars().fold(String::new(), |mut quoted, c| {
        match c {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                _ = write!(quoted, "\\u{:04x}", u32::from(c));
            }
            _ => quoted.push(c),
        }
        quoted
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::fixtures::seeded;

    #[test]
    fn what_yaml_1_1_would_not_take_for_a_string_is_quoted() {
        for text in ["on", "No", "y", "1_000", "0o7", "1:30", "<<", "~", "2030-01-01", ""] {
            assert_eq!(scalar(text), format!("\"{text}\""));
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_is_read_back(text in r"(?s)(.|[ -~]|[\x7f-\xa0\u{2028}\u{feff}]){0,8}") {
            let value = json!({"list": [[text, {}], {&text: [], "nested": {"a": 1.5}}]});
            prop_assert_eq!(serde_yaml::from_str::<Value>(&to_string(&value)).unwrap(), value);
        }
    }
}
