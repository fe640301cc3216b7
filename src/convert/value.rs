//! Converts a job's values to Rust types by HCL's rules. An HCL value is held as a JSON value too.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::source::{At, Located, Result};
use crate::{api::GoDuration, model::text::head};

/// A type that a field or an argument can have. As in HCL, `"80"` is a number and `80` is text.
pub trait FromValue: Sized {
    const EXPECTED: &str;

    fn convert(value: &Value) -> Option<Self>;
}

/// Converts a value, or says what was expected in its place.
pub fn cast<T: FromValue>(value: &Value) -> Result<T, String> {
    T::convert(value)
        .ok_or_else(|| format!("expected {}, not {}", T::EXPECTED, head(&value.to_string(), 60)))
}

/// Converts the value of the field `key`, which is at `at`.
pub fn typed<T: FromValue>(at: At, key: &str, value: &Value) -> Result<Located<T>> {
    cast(value).map(|value| at.holds(value)).map_err(|why| at.says(format!("{key}: {why}")))
}

/// Whether a field with this value is as good as left out.
pub fn is_nothing(value: &Value) -> bool {
    [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})].contains(value)
}

/// The parser itself refuses what is nested more than 128 deep.
pub fn parse_json(text: &str) -> Result<Value> {
    serde_json::from_str(text).map(without_zero_fractions).map_err(|error| {
        let before = text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let at = At(before.map(str::len).sum::<usize>() + error.column().saturating_sub(1));
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        at.says(format!("this is not one JSON object: {cause}"))
    })
}

/// A Nomad server writes the numbers in a free-form map, such as `port_map`, like `80.0`.
fn without_zero_fractions(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_zero_fractions).collect(),
        Value::Object(map) => {
            map.into_iter().map(|(key, value)| (key, without_zero_fractions(value))).collect()
        }
        _ if value.is_f64() => value.as_f64().and_then(|it| number(it).ok()).unwrap_or(value),
        _ => value,
    }
}

/// A whole number has no fraction, so that it prints and compares as an integer.
pub fn number(number: f64) -> Result<Value, String> {
    // Adding zero turns -0 into 0.
    let parsed = (number + 0.0).to_string().parse();
    parsed.map(Value::Number).map_err(|_| "the result is not a finite number".into())
}

impl FromValue for String {
    const EXPECTED: &str = "a string";

    fn convert(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Some(text.clone()),
            Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
            _ => None,
        }
    }
}

macro_rules! from_text {
    ($($type:ty => $expected:literal),*) => {$(
        impl FromValue for $type {
            const EXPECTED: &str = $expected;

            fn convert(value: &Value) -> Option<Self> {
                String::convert(value)?.parse().ok()
            }
        }
    )*};
}

from_text!(
    bool => "true or false",
    f64 => "a number",
    isize => "a whole number",
    usize => "a whole number that is not negative",
    u16 => "a port from 1 to 65535"
);

impl FromValue for GoDuration {
    const EXPECTED: &str = r#"a duration such as "90s" or "1m30s", of at most ten years"#;

    fn convert(value: &Value) -> Option<Self> {
        match value.as_u64().map(Duration::from_nanos) {
            Some(duration) => (duration <= Self::MAX).then_some(Self(duration)),
            None => value.as_str()?.parse().ok(),
        }
    }
}

impl FromValue for Vec<String> {
    const EXPECTED: &str = r#"a list of strings, such as ["a", "b"]"#;

    fn convert(value: &Value) -> Option<Self> {
        value.as_array()?.iter().map(String::convert).collect()
    }
}

impl FromValue for Vec<Value> {
    const EXPECTED: &str = "a list";

    fn convert(value: &Value) -> Option<Self> {
        value.as_array().cloned()
    }
}

impl FromValue for Map<String, Value> {
    const EXPECTED: &str = "a map";

    fn convert(value: &Value) -> Option<Self> {
        value.as_object().cloned()
    }
}

impl FromValue for Value {
    const EXPECTED: &str = "a value";

    fn convert(value: &Value) -> Option<Self> {
        Some(value.clone())
    }
}
