//! Pairs each JSON value with its place in the file, for messages to point at.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use crate::convert::source::At;

/// A value, and the text that it was parsed from. Parts of the value may since have been set to
/// null, and a null counts as absent.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub value: &'a Value,
    /// A part of `file`.
    written: &'a str,
    file: &'a str,
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value, file: &'a str) -> Self {
        Self { value, written: file.trim_start(), file }
    }

    pub fn at(self) -> At {
        At(self.written.as_ptr().addr() - self.file.as_ptr().addr())
    }

    /// The members of an object. Any other value has none.
    pub fn members(self) -> Vec<(String, Self)> {
        let written: BTreeMap<String, &RawValue> =
            serde_json::from_str(self.written).unwrap_or_default();
        let member = |(key, written): (String, _)| {
            let node = self.inner(self.value.get(&key)?, written)?;
            Some((key, node))
        };
        written.into_iter().filter_map(member).collect()
    }

    /// The items of an array. Any other value is its own only item.
    pub fn items(self) -> Vec<Self> {
        let Some(items) = self.value.as_array() else { return vec![self] };
        let written: Vec<&RawValue> = serde_json::from_str(self.written).unwrap_or_default();
        items.iter().zip(written).filter_map(|(item, written)| self.inner(item, written)).collect()
    }

    fn inner(self, value: &'a Value, written: &'a RawValue) -> Option<Self> {
        (!value.is_null()).then(|| Self { value, written: written.get(), file: self.file })
    }
}
