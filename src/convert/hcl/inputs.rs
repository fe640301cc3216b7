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
    types::Type,
    variables::{Given, Variables},
};
use crate::convert::{
    source::{At, Result, USE_JSON},
    work::WorkLimit,
};

/// Expressions within expressions, counting through the locals that they use.
const MAX_CALLS: usize = 160;

/// The parser's limit, which a chain of locals could otherwise get around.
const MAX_NESTING: usize = 64;

pub struct Inputs<'a> {
    definitions: BTreeMap<String, Definition<'a>>,
    given: &'a Variables,
    work: &'a WorkLimit,
    calls: Cell<usize>,
}

/// A variable or a local. It is evaluated when it is first used.
struct Definition<'a> {
    expression: Option<&'a Expression>,
    kind: Type,
    value: OnceCell<Value>,
    is_being_evaluated: Cell<bool>,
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
                    define(
                        start(block),
                        path,
                        field("default"),
                        kind.map_or(Type::Any, Type::named),
                    )?;
                    continue;
                }
                ("variables", _) => "var",
                ("locals", _) => "local",
                _ => continue,
            };
            for field @ Attribute { key, value, .. } in block.body.attributes() {
                define(start(field), format!("{root}.{}", key.as_str()), Some(value), Type::Any)?;
            }
        }
        Ok(Self { definitions, given, work, calls: Cell::new(0) })
    }

    pub fn declares(&self, variable: &str) -> bool {
        self.definitions.contains_key(&format!("var.{variable}"))
    }

    pub(super) fn is_set(&self, path: &str) -> bool {
        self.definitions.get(path).is_some_and(|definition| matches!(definition.kind, Type::Set(_)))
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
        let kind = match (&definition.kind, &default) {
            (Type::Any, Some(default)) => &Type::of(default),
            (declared, _) => declared,
        };
        let variable = path.strip_prefix("var.");
        let name = variable.unwrap_or(path);
        let value = match (variable.and_then(|name| self.given.get(name)), default) {
            (Some(given), _) => (self.read(given, kind))
                .map_err(|why| unknowable(format!("{}: {why}", given.origin.describe(name))))?,
            (None, Some(default)) => (definition.kind.impose(&default))
                .map_err(|why| unknowable(format!("{path}: {why}")))?,
            (None, None) => {
                return Err(unknowable(format!(
                    "{path} has no default; give it with --var {name}=VALUE or --var-file; {USE_JSON}"
                )));
            }
        };
        Ok(definition.value.get_or_init(|| value))
    }

    /// Text from a flag or the environment is parsed as HCL, unless the variable takes a string.
    fn read(&self, given: &Given, kind: &Type) -> Result<Value, String> {
        match given.text().filter(|_| !matches!(kind, Type::String | Type::Any)) {
            Some(text) => kind.impose(&self.literal(text)?),
            None => kind.impose(&given.value),
        }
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
