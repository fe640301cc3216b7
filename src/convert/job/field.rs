//! Defines the kinds of field that a job's structs are made of.
//!
//! A mistake in a field matters only if the conversion uses that field. For example, a TCP check
//! converts even if its `path` cannot be evaluated. So a field holds either its value or its error,
//! and the error is returned to the code that asks for the value.

use crate::convert::source::{At, Finding, Located, Result};

/// A part of a job, or the error that prevented it from being read.
pub struct Deferred<T>(Result<T>);

/// A field with one value, which the job may leave out.
pub struct Field<T> {
    pub key: &'static str,
    pub value: Deferred<Option<Located<T>>>,
}

/// A field that is a list of strings, such as `tags`.
pub type List = Deferred<Vec<Located<String>>>;

/// A field that is a map, such as `meta`. The entries keep their order, and a key may repeat.
pub struct Map<T> {
    pub key: &'static str,
    pub entries: Deferred<Vec<Entry<T>>>,
}

pub struct Entry<T> {
    pub at: At,
    pub key: String,
    pub value: Deferred<Located<T>>,
}

/// The name of a field or an inner block that the job sets, whether or not a struct here has it.
/// A field whose value is null, false or empty does not count as set.
pub type FieldName = Located<String>;

impl<T> Deferred<T> {
    pub fn get(&self) -> Result<&T> {
        self.0.as_ref().map_err(Finding::clone)
    }
}

impl<T> From<Result<T>> for Deferred<T> {
    fn from(result: Result<T>) -> Self {
        Self(result)
    }
}

impl<T: Clone> Field<T> {
    pub fn get(&self) -> Result<Option<Located<T>>> {
        self.value.get().cloned()
    }

    /// The value, unless it has an error. That is for code which leaves the error to another reader.
    pub fn known(&self) -> Option<Located<T>> {
        self.get().ok().flatten()
    }

    /// The value without its place.
    pub fn value(&self) -> Result<Option<T>> {
        Ok(self.get()?.map(|found| found.value))
    }
}

impl Field<bool> {
    /// A flag that the job leaves out is false.
    pub fn is_true(&self) -> Result<bool> {
        Ok(self.value()?.unwrap_or_default())
    }
}
