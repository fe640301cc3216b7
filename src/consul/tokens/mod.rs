//! Gets tokens from Consul's Kubernetes auth method, and looks after them. The controller can have
//! a token of its own, and so can each service account that has instances.
//!
//! ```text
//! upkeep      notices revoked tokens, renews those in use, and logs out the rest
//! logins      hands out tokens, and logs in when it has none
//! exchange    makes the requests of one login or logout
//! placement   refuses a token from the wrong Enterprise namespace
//! renewal     says when a token is to be replaced
//! cache       keeps the tokens in memory and in a Secret
//! ```

mod cache;
mod exchange;
mod logins;
mod placement;
mod renewal;
mod upkeep;

pub use logins::{AuthMethods, Logins};
