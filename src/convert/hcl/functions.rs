//! Implements those of Nomad's functions that need only strings, numbers and collections.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{
    failure::Failure,
    format::{format, format_list},
    refusal::{Refusal, allow_copies},
};
use crate::convert::{
    source::{At, USE_JSON},
    value::{FromValue, cast, number},
};

/// The most that HCL's `range` yields.
const MAX_RANGE: usize = 1024;

type Outcome = Result<Value, Refusal>;

pub fn call(at: At, name: &str, arguments: &[Value]) -> Result<Value, Failure> {
    let mut outcomes =
        [on_text, on_numbers, on_lists, on_maps].iter().map(|it| it(name, arguments));
    let outcome = outcomes.find(|outcome| !matches!(outcome, Err(Refusal::Unsupported)));
    outcome.unwrap_or(Err(Refusal::Unsupported)).map_err(|refusal| match refusal {
        Refusal::Invalid(why) => Failure::Invalid(at.says(format!("{name}(): {why}"))),
        Refusal::TooLarge => Failure::Unknowable(at.says(format!("{name}() yields too much"))),
        Refusal::Unsupported => Failure::Unknowable(at.says(format!(
            "this call of {name}() is not supported; write its result here, or pass it in with --var; {USE_JSON}"
        ))),
    })
}

fn on_text(name: &str, arguments: &[Value]) -> Outcome {
    let text = cast::<String>;
    Ok(match (name, arguments) {
        ("lower", [it]) => text(it)?.to_lowercase().into(),
        ("upper", [it]) => text(it)?.to_uppercase().into(),
        ("strlen", [it]) => text(it)?.chars().count().into(),
        ("chomp", [it]) => text(it)?.trim_end_matches(['\r', '\n']).into(),
        ("trimspace", [it]) => text(it)?.trim().into(),
        ("trim", [it, set]) => {
            let set: BTreeSet<char> = text(set)?.chars().collect();
            text(it)?.trim_matches(|c| set.contains(&c)).into()
        }
        ("trimprefix", [it, prefix]) => {
            let it = text(it)?;
            it.strip_prefix(&text(prefix)?).unwrap_or(&it).into()
        }
        ("trimsuffix", [it, suffix]) => {
            let it = text(it)?;
            it.strip_suffix(&text(suffix)?).unwrap_or(&it).into()
        }
        ("substr", [it, offset, length]) => {
            let (it, offset) = (text(it)?, cast::<isize>(offset)?);
            let origin = if offset < 0 { it.chars().count() } else { 0 };
            let length = usize::try_from(cast::<isize>(length)?).unwrap_or(usize::MAX);
            it.chars()
                .skip(origin.saturating_add_signed(offset))
                .take(length)
                .collect::<String>()
                .into()
        }
        ("replace", [it, old, new]) => {
            let (it, old, new) = (text(it)?, text(old)?, text(new)?);
            allow_copies(it.matches(&old).count(), new.len())?;
            it.replace(&old, &new).into()
        }
        ("split", [separator, it]) => match text(separator)?.as_str() {
            "" => text(it)?.chars().map(String::from).collect(),
            separator => text(it)?.split(separator).collect(),
        },
        ("join", [separator, lists @ ..]) => {
            let (separator, items) = (text(separator)?, all::<Vec<String>>(lists)?.concat());
            allow_copies(items.len(), separator.len())?;
            items.join(&separator).into()
        }
        ("format", [pattern, values @ ..]) => format(&text(pattern)?, values)?.into(),
        ("formatlist", [pattern, values @ ..]) => format_list(&text(pattern)?, values)?.into(),
        ("jsonencode", [it]) => it.to_string().into(),
        ("jsondecode", [it]) => serde_json::from_str(&text(it)?).map_err(|e| e.to_string())?,
        _ => return Err(Refusal::Unsupported),
    })
}

fn on_numbers(name: &str, arguments: &[Value]) -> Outcome {
    let real = cast::<f64>;
    Ok(match (name, arguments) {
        ("abs", [it]) => number(real(it)?.abs())?,
        ("ceil", [it]) => number(real(it)?.ceil())?,
        ("floor", [it]) => number(real(it)?.floor())?,
        ("min", [first, rest @ ..]) => number(all(rest)?.into_iter().fold(real(first)?, f64::min))?,
        ("max", [first, rest @ ..]) => number(all(rest)?.into_iter().fold(real(first)?, f64::max))?,
        ("range", [end]) => range(0.0, real(end)?, None)?,
        ("range", [first, end]) => range(real(first)?, real(end)?, None)?,
        ("range", [first, end, step]) => range(real(first)?, real(end)?, Some(real(step)?))?,
        _ => return Err(Refusal::Unsupported),
    })
}

fn on_lists(name: &str, arguments: &[Value]) -> Outcome {
    let (list, texts) = (cast::<Vec<Value>>, cast::<Vec<String>>);
    let all_empty = || "every argument is empty".to_owned();
    Ok(match (name, arguments) {
        ("length", [Value::Object(map)]) => map.len().into(),
        ("length", [it]) => list(it)?.len().into(),
        ("concat", lists) => all::<Vec<Value>>(lists)?.concat().into(),
        ("contains", [it, item]) => list(it)?.contains(item).into(),
        ("flatten", [it]) => flatten(list(it)?).into(),
        ("compact", [it]) => list(it)?.into_iter().filter(|it| !it.is_null() && it != "").collect(),
        ("coalesce", _) => arguments.iter().find(|it| !it.is_null()).ok_or_else(all_empty)?.clone(),
        ("coalescelist", lists) => {
            let mut lists = all::<Vec<Value>>(lists)?.into_iter();
            lists.find(|it| !it.is_empty()).ok_or_else(all_empty)?.into()
        }
        ("distinct", [it]) => {
            let mut seen = BTreeSet::new();
            list(it)?.into_iter().filter(|item| seen.insert(item.to_string())).collect()
        }
        ("sort", [it]) => {
            let mut items = texts(it)?;
            items.sort();
            items.into()
        }
        ("element", [it, index]) => {
            let mut items = list(it)?;
            let index = cast::<usize>(index)?.checked_rem(items.len());
            items.swap_remove(index.ok_or("the list is empty".to_owned())?)
        }
        ("slice", [it, first, end]) => {
            let bounds = cast::<usize>(first)?..cast(end)?;
            list(it)?.get(bounds).ok_or("the bounds are outside the list".to_owned())?.into()
        }
        _ => return Err(Refusal::Unsupported),
    })
}

fn on_maps(name: &str, arguments: &[Value]) -> Outcome {
    let map = cast::<Map<String, Value>>;
    Ok(match (name, arguments) {
        ("keys", [it]) => map(it)?.keys().cloned().collect(),
        ("values", [it]) => map(it)?.into_values().collect(),
        ("lookup", [it, key, default]) => {
            map(it)?.remove(&cast::<String>(key)?).unwrap_or_else(|| default.clone())
        }
        ("merge", maps) => {
            let maps = maps.iter().filter(|it| !it.is_null()).map(map);
            maps.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect()
        }
        ("zipmap", [keys, values]) => {
            let (keys, values) = (cast::<Vec<String>>(keys)?, cast::<Vec<Value>>(values)?);
            if keys.len() != values.len() {
                return Err("the two lists differ in length".to_owned().into());
            }
            keys.into_iter().zip(values).collect()
        }
        _ => return Err(Refusal::Unsupported),
    })
}

fn all<T: FromValue>(values: &[Value]) -> Result<Vec<T>, String> {
    values.iter().map(cast).collect()
}

fn flatten(items: Vec<Value>) -> Vec<Value> {
    let leaves = |item| if let Value::Array(inner) = item { flatten(inner) } else { vec![item] };
    items.into_iter().flat_map(leaves).collect()
}

fn range(first: f64, end: f64, step: Option<f64>) -> Result<Value, String> {
    let step = step.unwrap_or(if end < first { -1.0 } else { 1.0 });
    let numbers = std::iter::successors(Some(first), |last| Some(last + step));
    let numbers = numbers.take_while(|&it| if step < 0.0 { it > end } else { it < end });
    let numbers: Vec<_> = numbers.take(MAX_RANGE + 1).collect();
    if numbers.len() > MAX_RANGE {
        return Err(format!("yields more than {MAX_RANGE} numbers"));
    }
    numbers.into_iter().map(number).collect()
}
