//! Gives access to the fields and inner blocks of an HCL block, and expands `dynamic` blocks.
//! A field is evaluated only when it is asked for.

use hcl_edit::{
    expr::Expression,
    structure::{self, Attribute, Body, Structure},
};
use serde_json::{Map, Value, json};

use super::{eval::Scope, inputs::Inputs, span::start};
use crate::convert::{
    block::{Block, Pair},
    source::{At, Finding, Located, Result},
    value::{is_nothing, typed},
};

/// What a block that `dynamic` makes counts as, in bytes, towards the bound on a file's work.
const BLOCK_WORK: usize = 2048;

pub struct HclBlock<'a> {
    at: At,
    kind: &'a str,
    label: Option<String>,
    contents: Vec<&'a Structure>,
    scope: Scope<'a>,
}

impl Block for HclBlock<'_> {
    fn at(&self) -> At {
        self.at
    }

    fn kind(&self) -> &str {
        self.kind
    }

    fn emptied(&self) -> Self {
        let (label, scope) = (self.label.clone(), self.scope.clone());
        Self { label, scope, contents: Vec::new(), ..*self }
    }

    fn label(&self) -> Result<&str> {
        let Self { at, kind, label, .. } = self;
        let missing = || at.says(format!(r#"{kind} needs a name, as in {kind} "web" {{"#));
        label.as_deref().ok_or_else(missing)
    }

    fn untyped(&self, key: &str) -> Result<Option<Located<Value>>> {
        let Some(field) = self.field(key) else { return Ok(None) };
        Ok(Some(start(field).holds(self.scope.evaluate(&field.value)?)))
    }

    fn item_places(&self, key: &str) -> Vec<At> {
        let written = self.field(key).and_then(|field| field.value.as_array());
        written.map(|items| items.iter().map(start).collect()).unwrap_or_default()
    }

    /// The entries of a map, which may be written as `key = {…}` or as blocks.
    fn pairs(&self, key: &str) -> Result<Vec<Pair>> {
        let mut pairs = match self.field(key) {
            Some(field) => self.pairs_of(field)?,
            None => Vec::new(),
        };
        for block in self.expand(key)? {
            for structure in &block.contents {
                pairs.push(match structure {
                    Structure::Attribute(field) => {
                        block.pair(start(field), field.key.as_str().into(), &field.value)
                    }
                    Structure::Block(inner) => {
                        let kind = kind(inner);
                        Pair { at: start(inner), key: kind.into(), value: block.nested(kind) }
                    }
                });
            }
        }
        Ok(pairs)
    }

    /// The blocks of one kind, those that `dynamic` makes included.
    fn blocks(&self, kind: &str) -> Result<Vec<Self>> {
        match self.field(kind) {
            Some(field) => Err(start(field).says(format!("{kind} is a block; write {kind} {{"))),
            None => self.expand(kind),
        }
    }

    fn set_fields(&self) -> Vec<Located<String>> {
        let is_unset = |expression| self.scope.evaluate(expression).is_ok_and(|it| is_nothing(&it));
        let names = self.contents.iter().filter_map(|structure| match structure {
            Structure::Attribute(field) if is_unset(&field.value) => None,
            Structure::Attribute(field) => Some(start(field).holds(field.key.as_str().into())),
            Structure::Block(block) => Some(start(block).holds(kind(block).into())),
        });
        names.collect()
    }
}

impl<'a> HclBlock<'a> {
    pub fn file(body: &'a Body, inputs: &'a Inputs<'a>) -> Self {
        Self::new(At(0), "file", None, body, Scope::new(inputs))
    }

    fn new(at: At, kind: &'a str, label: Option<String>, body: &'a Body, scope: Scope<'a>) -> Self {
        let contents = body.iter().collect();
        Self { at, kind, label, contents, scope }
    }

    fn spend(&self, at: At, bytes: usize) -> Result<()> {
        Ok(self.scope.inputs.spend(at, bytes)?)
    }

    fn field(&self, key: &str) -> Option<&'a Attribute> {
        self.contents.iter().filter_map(|it| it.as_attribute()).find(|field| field.has_key(key))
    }

    fn pair(&self, at: At, key: String, expression: &Expression) -> Pair {
        Pair { at, key, value: self.scope.evaluate(expression).map_err(Finding::from) }
    }

    fn pairs_of(&self, field: &'a Attribute) -> Result<Vec<Pair>> {
        if let Some(written) = field.value.as_object() {
            let entries = written
                .iter()
                .map(|(key, value)| Ok(self.pair(start(key), self.scope.key(key)?, value.expr())));
            return entries.collect();
        }
        let (at, mut pairs) = (start(field), Vec::new());
        // Drivers take a list of maps, which is what repeated blocks are to them.
        let maps = match self.scope.evaluate(&field.value)? {
            Value::Array(maps) => maps,
            Value::Null => Vec::new(),
            map => vec![map],
        };
        for map in maps {
            let map: Map<String, Value> = typed(at, &field.key, &map)?.value;
            pairs.extend(map.into_iter().map(|(key, value)| Pair { at, key, value: Ok(value) }));
        }
        Ok(pairs)
    }

    /// Blocks inside a free-form map, which Nomad passes on as a list of maps.
    fn nested(&self, kind: &str) -> Result<Value> {
        let object = |block: &Self| {
            let entry = |structure: &&'a Structure| match structure {
                Structure::Attribute(field) => {
                    Ok((field.key.as_str(), block.scope.evaluate(&field.value)?))
                }
                Structure::Block(inner) => {
                    Ok((self::kind(inner), block.nested(self::kind(inner))?))
                }
            };
            let fields: Value = block.contents.iter().map(entry).collect::<Result<_>>()?;
            Ok(block.label.iter().fold(fields, |fields, label| json!({label: [fields]})))
        };
        self.expand(kind)?.iter().map(object).collect()
    }

    fn expand(&self, wanted: &str) -> Result<Vec<Self>> {
        let mut blocks = Vec::new();
        for block in self.contents.iter().filter_map(|it| it.as_block()) {
            if kind(block) != wanted {
                continue;
            }
            self.spend(start(block), size_of::<Self>())?;
            let label = block.labels.first().map(|label| label.as_str().to_owned());
            let written =
                Self::new(start(block), &block.ident, label, &block.body, self.scope.clone());
            if block.has_ident("dynamic") {
                blocks.extend(written.generate(kind(block))?);
            } else {
                blocks.push(written);
            }
        }
        Ok(blocks)
    }

    /// The blocks that this `dynamic` block stands for.
    fn generate(&self, kind: &'a str) -> Result<Vec<Self>> {
        let lacks = |part| self.at.says(format!("a dynamic block needs {part}"));
        let collection = self.field("for_each").ok_or_else(|| lacks("for_each"))?;
        let mut inner = self.contents.iter().filter_map(|it| it.as_block());
        let content = inner.find(|it| it.has_ident("content")).ok_or_else(|| lacks("content"))?;
        let iterator = self.field("iterator").and_then(|field| field.value.as_variable());
        let iterator = iterator.map_or(kind, |name| name.as_str());

        let generate = |(key, value)| {
            self.spend(self.at, BLOCK_WORK)?;
            let scope = self.scope.clone().with(iterator, json!({"key": key, "value": value}));
            let labels = self.field("labels").map(|it| scope.evaluate_as::<Vec<String>>(&it.value));
            let label = labels.transpose()?.and_then(|labels| labels.into_iter().next());
            Ok(Self::new(self.at, kind, label, &content.body, scope))
        };
        self.scope.entries(&collection.value)?.into_iter().map(generate).collect()
    }
}

/// The kind of block that this one is, or as a `dynamic` block makes.
fn kind(block: &structure::Block) -> &str {
    match block.labels.first() {
        Some(label) if block.has_ident("dynamic") => label.as_str(),
        _ => block.ident.as_str(),
    }
}
