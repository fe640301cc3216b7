//! A small map of strings, packed into one: labels, annotations, variables or a service's meta.
//!
//! They are most of what is kept for a pod, and are read far more often than changed. As a
//! `BTreeMap` they take several times the memory, and clones could not share it.

use std::{collections::BTreeMap, fmt, sync::Arc};

use arcstr::ArcStr;
use serde::{Serialize, Serializer};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Pairs {
    /// Each key and then its value, in the order of the keys.
    text: ArcStr,
    /// Where each key and its value end.
    ends: Arc<[(u32, u32)]>,
}

impl Pairs {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(candidate, _)| *candidate == key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.ends.iter().scan(0, |start, &(middle, end)| {
            let (middle, end) = (middle as usize, end as usize);
            let start = std::mem::replace(start, end);
            Some((&self.text[start..middle], &self.text[middle..end]))
        })
    }

    pub fn set(&mut self, key: &str, value: &str) {
        *self = self.iter().chain([(key, value)]).collect();
    }
}

/// Of two with one key, the later counts, as among a container's variables.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs: Vec<_> = pairs.into_iter().collect();
        let mut sorted = BTreeMap::new();
        sorted.extend(pairs.iter().map(|(key, value)| (key.as_ref(), value.as_ref())));
        let (mut text, mut ends) = (String::new(), Vec::new());
        for (key, value) in sorted {
            text.push_str(key);
            let middle = text.len();
            text.push_str(value);
            // No object of Kubernetes or Consul comes near 4 GiB.
            ends.extend(u32::try_from(middle).ok().zip(u32::try_from(text.len()).ok()));
        }
        Self { text: text.into(), ends: ends.into() }
    }
}

impl Serialize for Pairs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl fmt::Debug for Pairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_and_the_later_of_two_counts() {
        let pairs = Pairs::from_iter([("a", "old"), ("", "\0"), ("é", ""), ("a", "new")]);
        assert_eq!(
            ["a", "", "é", "ao"].map(|key| pairs.get(key)),
            [Some("new"), Some("\0"), Some(""), None]
        );
    }

    #[test]
    fn pairs_are_equal_in_whatever_order_they_came() {
        let first = Pairs::from_iter([("a", "b"), ("c", "d")]);
        assert_eq!(first, Pairs::from_iter([("c", "d"), ("a", "b")]));
        assert_ne!(first, Pairs::from_iter([("ab", ""), ("c", "d")]));
    }
}
