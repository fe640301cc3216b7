//! The map for what every event looks up among all instances or all registries. A `BTreeMap` of that
//! size misses the processor's cache at each of its levels.

/// Its seed is fixed, so that the same inputs always give the same effects, in the same order.
pub type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
