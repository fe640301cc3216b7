//! `proconsul test`.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use serde_json::Value;

use super::{
    output::Error,
    scope::{ByDefault, POD, REGISTRATION, Scope, name_of},
    yaml,
};
use crate::operate::trial::{Subject, test};

pub const EXAMPLES: &str = "\
Scripts run through exec, and the other checks through port-forward, both with your own rights.
It needs no controller, and writes nothing to Kubernetes or to Consul. It exits with 1 if a
check is not passing, or cannot be run.

Examples:
  proconsul test web -n shop

  A registration that has not been applied yet, on one of its pods:
    proconsul test -f web.yaml --pod web-6d4cf56db6-x2v9q";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The name of a registration in the cluster
    #[arg(required_unless_present = "filename", value_parser = |text: &str| name_of(REGISTRATION, text))]
    registration: Option<String>,

    /// A YAML or JSON file with registrations, or - for the standard input
    #[arg(short, long, value_name = "FILE", conflicts_with = "registration")]
    filename: Option<PathBuf>,

    /// Run the checks on this pod only [default: every pod that is selected]
    #[arg(long, value_name = "NAME", value_parser = |text: &str| name_of(POD, text))]
    pod: Option<String>,

    #[command(flatten)]
    scope: Scope,
}

pub fn run(Args { registration, filename, pod, scope }: Args) -> Result<ExitCode, Error> {
    let subject = match filename {
        Some(path) => Subject::Documents {
            documents: read(&path).map_err(|why| format!("{}: {why}", path.display()))?,
            only_in: scope.namespace.clone(),
        },
        None => Subject::Named(registration.unwrap_or_default()),
    };
    let work = async |caller: &_, _| test(caller, subject, pod.as_deref()).await;
    let results = scope.run(ByDefault::ContextsNamespace, work)?;
    Ok(u8::from(!results.are_good()).into())
}

fn read(path: &Path) -> Result<Vec<Value>, Error> {
    let mut bytes = Vec::new();
    if path == Path::new("-") {
        io::stdin().read_to_end(&mut bytes)?;
    } else {
        bytes = fs::read(path)?;
    }
    Ok(yaml::documents(&encoding_rs::UTF_8.decode(&bytes).0)?)
}
