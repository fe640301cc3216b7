//! The decisions, as plain functions and values. Nothing here does I/O or reads a clock.
//!
//! ```text
//! Pod + Node + Registration ──plan──▶ Instance ──▶ Ledger ◀──▶ what one registry holds
//!                                        │            │
//!                                our results      polled statuses
//!                                        ▼            ▼
//!                                   Thresholds ──▶ Countdown ──▶ guards ──▶ a restart
//! ```

pub mod check_task;
pub mod countdown;
pub mod coverage;
pub mod gate;
pub mod guards;
pub mod health;
pub mod index;
pub mod instance;
pub mod interpolate;
pub mod key;
pub mod ledger;
pub mod pairs;
pub mod pause;
pub mod plan;
pub mod pod;
pub mod problem;
pub mod queue;
pub mod registry;
pub mod registry_key;
pub mod resource;
pub mod settings;
pub mod text;
pub mod time;
