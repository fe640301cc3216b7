//! The catalog sync's direction `toConsul`, and `proconsul diff`.

mod cutover;
mod diff;
mod entries;
mod rig;
