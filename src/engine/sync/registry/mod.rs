//! One registry, such as one Consul agent: what it should hold, what it does hold, and the calls that
//! close the gap.
//!
//! ```text
//! register, keep, remove, report ──▶ ┌─────────┐ ── begin_write, begin_read ──▶ the registry
//!                                    │ entries │
//!  entry, evidence, take_changed ◀── └─────────┘ ◀─ finish_write, finish_read ──┘
//! ```
//!
//! An instance has one write in flight at a time, so its writes cannot overtake each other. Reads run
//! beside the writes.
//!
//! The methods of [`RegistryState`] are in four files: `orders`, `write_calls`,
//! `read_calls` and `queries`.

mod agent_emulation;
mod catalog_reads;
mod entries;
mod entry;
mod identity;
mod observed;
mod orders;
mod polls;
mod publication;
mod queries;
mod read_calls;
mod repeats;
mod retag;
mod retry;
mod state;
mod tags;
mod unmarked;
mod work_queue;
mod write_calls;
mod writes;

pub use self::{
    entry::Entry,
    polls::Reachability,
    state::RegistryState,
    tags::{Choice, Standing},
    unmarked::Unmarked,
};
