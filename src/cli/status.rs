//! `proconsul status`.

use super::{
    output::Error,
    scope::{ByDefault, REGISTRATION, Scope, name_of},
};
use crate::operate::status::status;

pub const EXAMPLES: &str = "\
Start here when a service has too few instances, or the wrong tags. Each row has the instance's
health, how near its pod is to a restart, and its gravest problem. A registration that selects
no pod says which pod it nearly selects.

Examples:
  proconsul status web -n shop
  proconsul status -A -o json";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show only the instances of this registration
    #[arg(value_parser = |text: &str| name_of(REGISTRATION, text))]
    registration: Option<String>,

    #[command(flatten)]
    scope: Scope,
}

pub fn run(Args { registration, scope }: Args) -> Result<(), Error> {
    let name = registration.as_deref();
    scope
        .run(ByDefault::ContextsNamespace, async |caller, now| status(caller, name, now).await)
        .map(drop)
}
