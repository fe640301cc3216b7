//! Defines how a job's blocks are read. HCL and JSON both offer them, under HCL's names.

use serde_json::Value;

use super::{
    source::{At, Finding, Located, Result},
    value::{FromValue, typed},
};

pub trait Block: Sized {
    fn at(&self) -> At;

    /// What the block is, such as `service`.
    fn kind(&self) -> &str;

    fn label(&self) -> Result<&str>;

    /// A block with this one's place and label, and nothing in it.
    fn emptied(&self) -> Self;

    /// A field's value, whatever its type.
    fn untyped(&self, key: &str) -> Result<Option<Located<Value>>>;

    /// The places of a list's items, if the list is written out.
    fn item_places(&self, key: &str) -> Vec<At>;

    /// The entries of a map.
    fn pairs(&self, key: &str) -> Result<Vec<Pair>>;

    /// The inner blocks of one kind.
    fn blocks(&self, kind: &str) -> Result<Vec<Self>>;

    /// The names of the inner blocks, and of the fields that are not null, false, zero or empty.
    fn set_fields(&self) -> Vec<Located<String>>;

    /// A field's value. As in Nomad, `null` and `""` are the same as leaving it out.
    fn get<T: FromValue>(&self, key: &str) -> Result<Option<Located<T>>> {
        let found = self.untyped(key)?.filter(|it| !it.value.is_null() && it.value != "");
        found.map(|found| typed(found.at, key, &found.value)).transpose()
    }

    /// The same, where no warning will need its place.
    fn value<T: FromValue>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.get(key)?.map(|found| found.value))
    }

    fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.value(key)?.unwrap_or_default())
    }

    /// A list of strings.
    fn list(&self, key: &str) -> Result<Vec<Located<String>>> {
        let Some(list) = self.get::<Vec<String>>(key)? else { return Ok(Vec::new()) };
        let places = self.item_places(key).into_iter().chain(std::iter::repeat(list.at));
        Ok(places.zip(list.value).map(|(at, item)| at.holds(item)).collect())
    }

    /// An inner block that may appear at most once.
    fn block(&self, kind: &str) -> Result<Option<Self>> {
        let mut blocks = self.blocks(kind)?.into_iter();
        match (blocks.next(), blocks.next()) {
            (_, Some(second)) => Err(second
                .at()
                .says(format!("a {} takes one {kind} block; remove one", self.kind()))),
            (only, None) => Ok(only),
        }
    }
}

/// An entry of a map such as `env`. A value that fails matters only to whoever reads it.
pub struct Pair {
    pub at: At,
    pub key: String,
    pub value: Result<Value>,
}

impl Pair {
    pub fn typed<T: FromValue>(&self) -> Result<Located<T>> {
        typed(self.at, &self.key, self.value.as_ref().map_err(Finding::clone)?)
    }
}
