//! Reads a list that Consul sends as a JSON object, keyed by ID.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};

/// The values of a JSON object. Each `Row` becomes a `T` as it is read, so that a long list is
/// never in memory in both forms.
pub struct Values<Row, T = Row>(pub Vec<T>, PhantomData<Row>);

impl<'de, Row: Deserialize<'de> + Into<T>, T> Deserialize<'de> for Values<Row, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new(), PhantomData))
    }
}

impl<'de, Row: Deserialize<'de> + Into<T>, T> Visitor<'de> for Values<Row, T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((IgnoredAny, row)) = map.next_entry::<_, Row>()? {
            self.0.push(row.into());
        }
        Ok(self)
    }
}
