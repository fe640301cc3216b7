//! Reads one field of a block, and stores an error in the field instead of returning it.

use crate::convert::{
    block::{Block, Pair},
    job::field::{Deferred, Entry, Field, List, Map},
    value::FromValue,
};

pub fn field<T: FromValue>(block: &impl Block, key: &'static str) -> Field<T> {
    Field { key, value: block.get(key).into() }
}

pub fn list(block: &impl Block, key: &str) -> List {
    block.list(key).into()
}

pub fn map<T: FromValue>(block: &impl Block, key: &'static str) -> Map<T> {
    let entry = |pair: Pair| Entry { at: pair.at, value: pair.typed().into(), key: pair.key };
    let entries = block.pairs(key).map(|pairs| pairs.into_iter().map(entry).collect());
    Map { key, entries: entries.into() }
}

/// Reads an inner block that may appear at most once.
pub fn optional<B: Block, T>(block: &B, kind: &str, read: impl Fn(&B) -> T) -> Deferred<Option<T>> {
    block.block(kind).map(|inner| inner.as_ref().map(read)).into()
}

/// Reads an inner block that may appear any number of times.
pub fn repeated<B: Block, T>(block: &B, kind: &str, read: impl Fn(&B) -> T) -> Deferred<Vec<T>> {
    block.blocks(kind).map(|inner| inner.iter().map(read).collect()).into()
}
