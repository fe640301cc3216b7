//! Tells whether two addresses lead to different registries. If they lead to the same one, what looks
//! like an old copy of an instance is its only copy, and must stay.

use std::collections::BTreeSet;

use crate::model::time::Timestamp;

/// What a registry has said of itself, unchanged, over a span of time.
#[derive(Debug, Default)]
pub struct Identity {
    names: BTreeSet<String>,
    /// When the first read that showed these names ended, and when the latest began.
    since: Timestamp,
    until: Timestamp,
}

impl Identity {
    pub(super) fn observe(&mut self, names: BTreeSet<String>, began: Timestamp, ended: Timestamp) {
        if names != self.names {
            (self.names, self.since) = (names, ended);
        }
        self.until = began;
    }

    pub fn is_known(&self) -> bool {
        !self.names.is_empty()
    }

    /// Servers are replaced and agents renamed, so names from different times prove nothing. One of
    /// the two must have been read between two reads of the other, with no name in common.
    pub fn differs_from(&self, other: &Self) -> bool {
        self.is_known()
            && other.is_known()
            && self.names.is_disjoint(&other.names)
            && self.since < other.until
            && other.since < self.until
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::at;

    /// Each read is its second and its servers' one-letter names.
    fn seen(reads: &[(u8, &str)]) -> Identity {
        let mut identity = Identity::default();
        for &(second, names) in reads {
            let (names, time) = (names.chars().map(String::from).collect(), f64::from(second));
            identity.observe(names, at(time), at(time + 0.5));
        }
        identity
    }

    #[test]
    fn one_cluster_whose_servers_are_replaced_is_never_taken_for_two() {
        for (here, there, differ) in [
            (seen(&[(0, "abc"), (30, "abc")]), seen(&[(15, "xyz")]), true),
            (seen(&[(0, "abc"), (30, "abc")]), seen(&[(15, "bcd")]), false),
            (seen(&[(0, "a"), (30, "a")]), seen(&[(15, "a"), (45, "b")]), false),
            (seen(&[(0, "a"), (30, "b"), (60, "b")]), seen(&[(15, "a")]), false),
            (seen(&[(0, "a"), (30, "a")]), seen(&[(15, "")]), false),
        ] {
            assert_eq!((here.differs_from(&there), there.differs_from(&here)), (differ, differ));
        }
    }
}
