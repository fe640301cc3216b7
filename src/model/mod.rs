//! The values that the rest of the program passes around: pods, nodes, instances, check results and
//! problems. Nothing here does I/O or reads a clock.

pub mod account;
pub mod binding;
pub mod check_task;
pub mod discovery;
pub mod health;
pub mod instance;
pub mod interpolate;
pub mod key;
pub mod network;
pub mod opinion;
pub mod origin;
pub mod pairs;
pub mod pod;
pub mod problem;
pub mod registry;
pub mod registry_key;
pub mod remedy;
pub mod resource;
pub mod right;
pub mod settings;
pub mod spelling;
pub mod sync_catalog;
pub mod text;
pub mod time;
