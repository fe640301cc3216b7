//! Holds a file's variables and locals, and evaluates each when it is first used. Every step of
//! evaluation passes through here, so that a file cannot nest or expand without limit.

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeMap,
};

use hcl_edit::{
    expr::Expression,
    structure::{Attribute, Body},
};
use serde_json::Value;

use super::{
    eval::Scope,
    failure::Failure,
    span::start,
    value::{cast, number},
};
use crate::convert::{
    source::{At, Result},
    work::WorkLimit,
};

/// Expressions within expressions, counting through the locals that they use.
const MAX_CALLS: usize = 160;

/// The parser's limit, which a chain of locals could otherwise get around.
const MAX_NESTING: usize = 64;

/// The values of `--var`, by name.
pub type Variables = BTreeMap<String, String>;

pub struct Inputs<'a> {
    definitions: BTreeMap<String, Definition<'a>>,
    given: &'a Variables,
    work: &'a WorkLimit,
    calls: Cell<usize>,
}

/// A variable or a local. It is evaluated when it is first used.
struct Definition<'a> {
    expression: Option<&'a Expression>,
    kind: Option<Kind>,
    value: OnceCell<Value>,
    is_being_evaluated: Cell<bool>,
}

/// What of a variable's type changes its value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    String,
    Number,
    Bool,
    Set,
    Collection,
}

impl<'a> Inputs<'a> {
    pub fn new(file: &'a Body, given: &'a Variables, work: &'a WorkLimit) -> Result<Self> {
        let mut definitions = BTreeMap::new();
        let mut define = |at: At, path: String, expression, kind| {
            let (value, is_being_evaluated) = Default::default();
            let definition = Definition { expression, kind, value, is_being_evaluated };
            match definitions.insert(path.clone(), definition) {
                Some(_) => Err(at.says(format!("{path} is defined twice; remove one"))),
                None => Ok(()),
            }
        };
        for block in file.blocks() {
            let field = |key| block.body.get_attribute(key).map(|field| &field.value);
            let root = match (block.ident.as_str(), block.labels.as_slice()) {
                ("variable", [name]) => {
                    let (path, kind) = (format!("var.{}", name.as_str()), field("type"));
                    define(start(block), path, field("default"), kind.and_then(Kind::named))?;
                    continue;
                }
                ("variables", _) => "var",
                ("locals", _) => "local",
                _ => continue,
            };
            for field @ Attribute { key, value, .. } in block.body.attributes() {
                define(start(field), format!("{root}.{}", key.as_str()), Some(value), None)?;
            }
        }
        Ok(Self { definitions, given, work, calls: Cell::new(0) })
    }

    pub fn declares(&self, variable: &str) -> bool {
        self.definitions.contains_key(&format!("var.{variable}"))
    }

    pub(super) fn is_set(&self, path: &str) -> bool {
        self.definitions.get(path).is_some_and(|definition| definition.kind == Some(Kind::Set))
    }

    /// The value of a path such as `var.port`, which is used at `at`.
    pub(super) fn get(&self, path: &str, at: At) -> Result<&Value, Failure> {
        let unknowable = |message| Failure::Unknowable(at.says(message));
        let definition = (self.definitions.get(path))
            .ok_or_else(|| at.says(format!("{path} is not defined in this file")))?;
        if let Some(value) = definition.value.get() {
            return Ok(value);
        }
        if definition.is_being_evaluated.replace(true) {
            return Err(unknowable(format!("{path} is defined in terms of itself")));
        }
        let default = definition.expression.map(|it| Scope::new(self).evaluate(it)).transpose();
        definition.is_being_evaluated.set(false);

        let default = default?;
        let kind = definition.kind.or(default.as_ref().and_then(Kind::of));
        let name = path.strip_prefix("var.").unwrap_or_default();
        let value = match self.given.get(name) {
            Some(text) if kind.is_none_or(|kind| kind == Kind::String) => text.as_str().into(),
            Some(text) => {
                self.literal(text).map_err(|cause| unknowable(format!("--var {name}: {cause}")))?
            }
            None => default.ok_or_else(|| {
                unknowable(format!("{path} has no default; give it with --var {name}=VALUE"))
            })?,
        };
        let value = match kind {
            Some(kind) => kind.impose(value).map_err(|why| unknowable(format!("{path}: {why}")))?,
            None => value,
        };
        Ok(definition.value.get_or_init(|| value))
    }

    fn literal(&self, text: &str) -> Result<Value, String> {
        let expression = hcl_edit::parser::parse_expr(text.trim());
        let value = expression.ok().and_then(|it| Scope::new(self).evaluate(&it).ok());
        // A bare word is a runtime variable to the evaluator, and a mistake here.
        value.filter(|value| !value.as_str().is_some_and(|text| text.starts_with("${"))).ok_or_else(
            || format!(r#"{text:?} is not an HCL value; write it like 3, true or ["a", "b"]"#),
        )
    }

    /// Runs one step of evaluation, unless the file has asked for too much.
    pub(super) fn bounded(
        &self,
        at: At,
        step: impl FnOnce() -> Result<Value, Failure>,
    ) -> Result<Value, Failure> {
        let too_deep = || Failure::Unknowable(at.says("this is nested too deeply; simplify it"));
        if self.calls.get() == MAX_CALLS {
            return Err(too_deep());
        }
        self.spend(at, 1)?;
        self.calls.update(|calls| calls + 1);
        let value = step();
        self.calls.update(|calls| calls - 1);
        let value = value?;
        self.spend(at, size(&value, MAX_NESTING).ok_or_else(too_deep)?)?;
        Ok(value)
    }

    pub(super) fn spend(&self, at: At, work: usize) -> Result<(), Failure> {
        self.work.spend(at, work).map_err(Failure::Unknowable)
    }
}

/// Roughly a value's bytes, unless it has more than `levels` lists or maps inside each other.
pub(super) fn size(value: &Value, levels: usize) -> Option<usize> {
    let inner = |value| size(value, levels.checked_sub(1)?);
    let content = match value {
        Value::String(text) => Some(text.len()),
        Value::Array(items) => items.iter().map(inner).sum(),
        Value::Object(map) => map.iter().map(|(key, value)| Some(key.len() + inner(value)?)).sum(),
        _ => Some(0),
    };
    Some(size_of::<Value>() + content?)
}

impl Kind {
    /// The kind of a `type` expression. `any` has none.
    fn named(expression: &Expression) -> Option<Self> {
        match expression {
            Expression::FuncCall(call) if call.name.name.as_str() == "set" => Some(Self::Set),
            Expression::FuncCall(_) => Some(Self::Collection),
            _ => match expression.as_variable()?.as_str() {
                "string" => Some(Self::String),
                "number" => Some(Self::Number),
                "bool" => Some(Self::Bool),
                "list" | "map" => Some(Self::Collection),
                _ => None,
            },
        }
    }

    fn of(default: &Value) -> Option<Self> {
        match default {
            Value::Null => None,
            Value::String(_) => Some(Self::String),
            Value::Number(_) => Some(Self::Number),
            Value::Bool(_) => Some(Self::Bool),
            Value::Array(_) | Value::Object(_) => Some(Self::Collection),
        }
    }

    fn impose(self, value: Value) -> Result<Value, String> {
        match self {
            _ if value.is_null() => Ok(value),
            Self::String => cast::<String>(&value).map(Value::from),
            Self::Number if value.is_number() => Ok(value),
            Self::Number => number(cast(&value)?),
            Self::Bool => cast::<bool>(&value).map(Value::from),
            Self::Collection => Ok(value),
            Self::Set => {
                let mut items: Vec<Value> = cast(&value)?;
                items.sort_by_cached_key(|item| (item.as_i64(), cast::<String>(item).ok()));
                items.dedup();
                Ok(items.into())
            }
        }
    }
}
