//! `proconsul check`.

use std::process::ExitCode;

use super::{
    output::Error,
    scope::{ByDefault, Scope},
};
use crate::operate::check::{check, check_before_installing};

pub const EXAMPLES: &str = "\
Start here when many services are affected, or you do not know which. It tests the CRDs, the
controller's pods, its rights, each Consul agent, and every registration and policy in all
namespaces. Each failure comes with its fix. It exits with 1 if there is one.

Examples:
  Before installing, to find the cluster's Consul and get the values to install with:
    proconsul check --pre

  The installation, and the resources of one namespace:
    proconsul check -n shop";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Test a cluster before installing. -n then names the namespace to install in
    #[arg(long)]
    pre: bool,

    #[command(flatten)]
    scope: Scope,
}

pub fn run(Args { pre, scope }: Args) -> Result<ExitCode, Error> {
    let report = scope.run(ByDefault::Everywhere, async |caller, now| {
        Ok(if pre { check_before_installing(caller).await } else { check(caller, now).await })
    })?;
    Ok(u8::from(report.has_failed()).into())
}
