//! Offers a JSON object as the HCL block that it stands for.

use serde_json::{Map, Value};

use super::{keys::hcl_name, node::Node};
use crate::convert::{
    block::{Block, Pair},
    source::{At, Located, Result},
    value::{is_nothing, typed},
};

pub struct JsonBlock<'a> {
    at: At,
    kind: String,
    label: Option<&'a str>,
    /// Under their names in HCL. A name repeats where HCL has one kind of block for two keys.
    members: Vec<(String, Node<'a>)>,
}

impl<'a> JsonBlock<'a> {
    pub fn new(kind: &str, node: Node<'a>) -> Self {
        let members: Vec<_> =
            node.members().into_iter().map(|(key, node)| (hcl_name(&key), node)).collect();
        let label = ["name", "label", "id"].iter().find_map(|wanted| {
            let (_, node) = members.iter().find(|(key, _)| key == wanted)?;
            node.value.as_str().filter(|label| !label.is_empty())
        });
        Self { at: node.at(), kind: kind.into(), label, members }
    }

    pub fn has(&self, key: &str) -> bool {
        self.named(key).next().is_some()
    }

    fn named(&self, key: &str) -> impl Iterator<Item = Node<'a>> {
        self.members.iter().filter(move |(name, _)| name == key).map(|&(_, node)| node)
    }

    /// The objects under a key, which holds one or a list of them.
    fn objects(&self, key: &str) -> Result<Vec<Node<'a>>> {
        let object = |node: Node<'a>| {
            if !node.value.is_object() {
                typed::<Map<String, Value>>(node.at(), key, node.value)?;
            }
            Ok(node)
        };
        self.named(key).flat_map(Node::items).map(object).collect()
    }
}

impl Block for JsonBlock<'_> {
    fn at(&self) -> At {
        self.at
    }

    fn kind(&self) -> &str {
        &self.kind
    }

    fn label(&self) -> Result<&str> {
        let key = if self.kind == "port" { "Label" } else { "Name" };
        self.label.ok_or_else(|| self.at.says(format!("this {} needs a {key}", self.kind)))
    }

    fn emptied(&self) -> Self {
        Self { kind: self.kind.clone(), members: Vec::new(), ..*self }
    }

    fn untyped(&self, key: &str) -> Result<Option<Located<Value>>> {
        Ok(self.named(key).next().map(|node| node.at().holds(node.value.clone())))
    }

    fn item_places(&self, key: &str) -> Vec<At> {
        self.named(key).flat_map(Node::items).map(Node::at).collect()
    }

    fn pairs(&self, key: &str) -> Result<Vec<Pair>> {
        let pair = |(key, node): (String, Node<'_>)| Pair {
            at: node.at(),
            key,
            value: Ok(node.value.clone()),
        };
        Ok(self.objects(key)?.into_iter().flat_map(Node::members).map(pair).collect())
    }

    fn blocks(&self, kind: &str) -> Result<Vec<Self>> {
        Ok(self.objects(kind)?.into_iter().map(|node| Self::new(kind, node)).collect())
    }

    fn set_fields(&self) -> Vec<Located<String>> {
        // An object is a block, which counts even with nothing in it.
        let is_set = |value: &Value| value.is_object() || !is_nothing(value);
        let set = self.members.iter().filter(|(_, node)| is_set(node.value));
        set.map(|(name, node)| node.at().holds(name.clone())).collect()
    }
}
