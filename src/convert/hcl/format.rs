//! Implements the functions `format` and `formatlist`. A pattern may use the verbs `%s`, `%d`,
//! `%t`, `%q` and `%v`, each with a width.

use serde_json::Value;

use super::refusal::{Refusal, allow_copies};
use crate::convert::value::cast;

pub fn format(pattern: &str, values: &[Value]) -> Result<String, Refusal> {
    let (mut text, mut rest, mut values) = (String::new(), pattern, values.iter());
    while let Some((before, after)) = rest.split_once('%') {
        text += before;
        let from_verb = after.trim_start_matches(|c: char| c == '-' || c.is_ascii_digit());
        let width = &after[..after.len() - from_verb.len()];
        let verb;
        (verb, rest) = from_verb.split_at_checked(1).ok_or(Refusal::Unsupported)?;
        if verb == "%" {
            text.push('%');
            continue;
        }
        let value = values.next().ok_or_else(|| format!("no value is left for %{verb}"))?;
        let printed = match verb {
            "s" => cast(value)?,
            "d" => cast::<isize>(value)?.to_string(),
            "t" => cast::<bool>(value)?.to_string(),
            "q" => Value::String(cast(value)?).to_string(),
            "v" => cast(value).unwrap_or_else(|_| value.to_string()),
            _ => return Err(Refusal::Unsupported),
        };
        text += &pad(printed, width)?;
    }
    match values.next() {
        Some(_) => Err("there are more values than verbs".to_owned().into()),
        None => Ok(text + rest),
    }
}

/// Formats once for each item of the lists among the values. The other values are repeated.
pub fn format_list(pattern: &str, values: &[Value]) -> Result<Vec<String>, Refusal> {
    let mut lengths = values.iter().filter_map(Value::as_array).map(Vec::len);
    let rows = lengths.next().unwrap_or(1);
    if lengths.any(|length| length != rows) {
        return Err("the lists differ in length".to_owned().into());
    }
    let row = |index: usize| {
        let values: Vec<_> = values.iter().map(|it| it.get(index).unwrap_or(it).clone()).collect();
        let text = format(pattern, &values)?;
        allow_copies(rows, text.len().max(pattern.len())).map(|()| text)
    };
    (0..rows).map(row).collect()
}

fn pad(text: String, flags: &str) -> Result<String, Refusal> {
    if flags.is_empty() {
        return Ok(text);
    }
    let width = flags.trim_start_matches('-').parse::<u8>().map_err(|_| Refusal::Unsupported)?;
    let width = usize::from(width);
    Ok(match (flags.as_bytes(), text.parse::<isize>()) {
        ([b'-', ..], _) => format!("{text:<width$}"),
        ([b'0', ..], Ok(number)) => format!("{number:0width$}"),
        ([b'0', ..], Err(_)) => format!("{text:0>width$}"),
        _ => format!("{text:>width$}"),
    })
}
