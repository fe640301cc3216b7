//! `proconsul explain`.

use super::{
    output::Error,
    scope::{ByDefault, POD, Scope, name_of},
};
use crate::operate::explain::explain;

pub const EXAMPLES: &str = "\
Start here when you have a pod's name: it is missing from Consul, is unhealthy, does not become
Ready, was restarted, or was not. The first lines give the answer and the fix. It asks the
leader through port-forward, and without that right, it tells what the statuses record.

Examples:
  proconsul explain web-6d4cf56db6-x2v9q -n shop

  A pod that is gone, in whichever namespace it was:
    proconsul explain web-6d4cf56db6-x2v9q -A";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The pod's name. The pod may be gone
    #[arg(value_parser = |text: &str| name_of(POD, text))]
    pod: String,

    #[command(flatten)]
    scope: Scope,
}

pub fn run(Args { pod, scope }: Args) -> Result<(), Error> {
    scope
        .run(ByDefault::ContextsNamespace, async |caller, now| explain(caller, &pod, now).await)
        .map(drop)
}
