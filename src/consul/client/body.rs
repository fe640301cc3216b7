//! Two ways to spend less on a long reply: to see that it is the same as the last without decoding
//! it, and to decode it row by row as it arrives.

use std::{hash::BuildHasher, marker::PhantomData, sync::LazyLock};

use foldhash::quality::FixedState;
use hyper::body::Bytes;
use serde::de::{DeserializeOwned, Error as _};

/// The JSON of a `T`.
pub struct Undecoded<T>(pub(super) Bytes, PhantomData<fn() -> T>);

/// Equal for equal bytes, within one process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(u64);

impl Digest {
    /// A pod chooses its checks' output, so the seed is random.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        static HASHER: LazyLock<FixedState> =
            LazyLock::new(|| FixedState::with_seed(fastrand::u64(..)));
        Self(HASHER.hash_one(bytes.as_ref()))
    }
}

impl<T> Undecoded<T> {
    pub(super) fn new(json: Bytes) -> Self {
        Self(json, PhantomData)
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.0)
    }
}

/// Decodes a JSON list of objects from its pieces, and keeps only the row that is incomplete.
#[derive(Default)]
pub(super) struct Rows {
    pending: Vec<u8>,
    next: Expected,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Expected {
    #[default]
    Opening,
    FirstRow,
    Row,
    Comma,
    Nothing,
}

impl Rows {
    pub fn push<T: DeserializeOwned>(
        &mut self,
        piece: &[u8],
        mut take: impl FnMut(T),
    ) -> serde_json::Result<()> {
        self.pending.extend_from_slice(piece);
        let mut rest = self.pending.trim_ascii_start();
        while let Some(byte) = rest.first() {
            let (length, next) = match (self.next, byte) {
                (Expected::Opening, b'[') => (1, Expected::FirstRow),
                (Expected::Comma, b',') => (1, Expected::Row),
                (Expected::FirstRow | Expected::Comma, b']') => (1, Expected::Nothing),
                (Expected::FirstRow | Expected::Row, b'{') => {
                    let mut rows = serde_json::Deserializer::from_slice(rest).into_iter();
                    match rows.next() {
                        Some(Ok(row)) => take(row),
                        Some(Err(error)) if !error.is_eof() => return Err(error),
                        _ => break,
                    }
                    (rows.byte_offset(), Expected::Comma)
                }
                _ => return Err(serde_json::Error::custom("expected a list of objects")),
            };
            (rest, self.next) = (rest[length..].trim_ascii_start(), next);
        }
        let used = self.pending.len() - rest.len();
        self.pending.drain(..used);
        Ok(())
    }

    /// A list that was cut short must not pass for a whole one.
    pub fn finish(self) -> serde_json::Result<()> {
        let is_whole = self.next == Expected::Nothing;
        is_whole.then_some(()).ok_or_else(|| serde_json::Error::custom("its list has no end"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn decode(text: &str, size: usize) -> serde_json::Result<Value> {
        let (mut rows, mut decoded) = (Rows::default(), Vec::new());
        for piece in text.as_bytes().chunks(size) {
            rows.push(piece, |row| decoded.push(row))?;
        }
        rows.finish().map(|()| Value::Array(decoded))
    }

    #[test]
    fn a_list_is_the_same_wherever_it_is_cut() {
        let odd = r#" [{"a": "]},\"é\u00e9\ud83d\ude00", "b": [-1.5e+3, {}, true, null]} ,
            {"c": 10}]
        "#;
        for text in ["[]", "[{}]", odd] {
            for size in 1..=text.len() {
                let whole: Value = serde_json::from_str(text).unwrap();
                assert_eq!(decode(text, size).unwrap(), whole, "{size}");
            }
        }
    }

    #[test]
    fn anything_but_one_whole_list_is_refused() {
        for text in ["", "null", "{}", "[", "[{}", "[{},", "[{},]", "[{}{}]", "[1]", "[][]", "[{]"]
        {
            assert!(decode(text, 1).is_err() && decode(text, 99).is_err(), "{text}");
        }
    }
}
