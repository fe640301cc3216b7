//! Converts between the client's types and the model's, for the registries and the tokens.

mod definitions;
mod listed;
mod outcomes;
mod target;

pub use self::{
    definitions::{check_definition, service_definition},
    listed::snapshot,
    outcomes::is_unknown_token,
    target::target,
};
