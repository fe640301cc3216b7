//! Converts a variable's value to the variable's type, at every depth, as Nomad does.

use std::collections::BTreeMap;

use hcl_edit::expr::{Expression, ObjectKey};
use serde_json::{Map, Value};

use crate::convert::value::{cast, number};

#[derive(Clone, PartialEq, Eq)]
pub enum Type {
    Any,
    String,
    Number,
    Bool,
    List(Box<Self>),
    Set(Box<Self>),
    Map(Box<Self>),
    Tuple(Vec<Self>),
    Object(BTreeMap<String, Self>),
}

impl Type {
    /// The type that a `type` expression names.
    pub fn named(expression: &Expression) -> Self {
        let (name, argument) = match expression {
            Expression::FuncCall(call) => (call.name.name.as_str(), call.args.iter().next()),
            Expression::Variable(name) => (name.as_str(), None),
            _ => return Self::Any,
        };
        let item = || Box::new(argument.map_or(Self::Any, Self::named));
        match (name, argument) {
            ("string", _) => Self::String,
            ("number", _) => Self::Number,
            ("bool", _) => Self::Bool,
            ("list", _) => Self::List(item()),
            ("set", _) => Self::Set(item()),
            ("map", _) => Self::Map(item()),
            ("tuple", Some(Expression::Array(items))) => {
                Self::Tuple(items.iter().map(Self::named).collect())
            }
            ("object", Some(Expression::Object(fields))) => {
                let fields = fields.iter().map(|(key, value)| {
                    let key = match key {
                        ObjectKey::Ident(name) => name.as_str(),
                        ObjectKey::Expression(text) => text.as_str().unwrap_or_default(),
                    };
                    (key.into(), Self::named(value.expr()))
                });
                Self::Object(fields.collect())
            }
            _ => Self::Any,
        }
    }

    /// The type of a variable that declares none, which is that of its default.
    pub fn of(default: &Value) -> Self {
        match default {
            Value::Null => Self::Any,
            Value::String(_) => Self::String,
            Value::Number(_) => Self::Number,
            Value::Bool(_) => Self::Bool,
            Value::Array(items) => Self::List(Self::shared_by(items.iter()).into()),
            Value::Object(map) => Self::Map(Self::shared_by(map.values()).into()),
        }
    }

    fn shared_by<'a>(values: impl Iterator<Item = &'a Value>) -> Self {
        let shared = values.map(Self::of).reduce(|a, b| if a == b { a } else { Self::Any });
        shared.unwrap_or(Self::Any)
    }

    pub fn impose(&self, value: &Value) -> Result<Value, String> {
        let (items, entries) = (|| cast::<Vec<Value>>(value), || cast::<Map<String, Value>>(value));
        match self {
            _ if value.is_null() => Ok(Value::Null),
            Self::Any => Ok(value.clone()),
            Self::String => cast::<String>(value).map(Value::from),
            Self::Number if value.is_i64() || value.is_u64() => Ok(value.clone()),
            Self::Number => number(cast(value)?),
            Self::Bool => cast::<bool>(value).map(Value::from),
            Self::List(kind) => items()?.iter().map(|item| kind.impose(item)).collect(),
            Self::Set(kind) => {
                let mut set: Vec<_> =
                    items()?.iter().map(|item| kind.impose(item)).collect::<Result<_, _>>()?;
                set.sort_by_cached_key(|item| (item.as_i64(), cast::<String>(item).ok()));
                set.dedup();
                Ok(set.into())
            }
            Self::Map(kind) => {
                entries()?.into_iter().map(|(key, it)| Ok((key, kind.impose(&it)?))).collect()
            }
            Self::Tuple(kinds) => match items()? {
                items if items.len() == kinds.len() => {
                    kinds.iter().zip(&items).map(|(kind, item)| kind.impose(item)).collect()
                }
                items => Err(format!("expected {} items, not {}", kinds.len(), items.len())),
            },
            // An attribute that the type does not have is dropped.
            Self::Object(kinds) => (entries()?.into_iter())
                .filter_map(|(key, it)| Some(kinds.get(&key)?.impose(&it).map(|it| (key, it))))
                .collect(),
        }
    }
}
