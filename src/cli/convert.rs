//! `proconsul convert`.

use std::{
    fs::File,
    io::{Write, stderr, stdin},
    path::{Path, PathBuf},
};

use clap::builder::BoolishValueParser;

use super::output::{Error, print};
use crate::convert::{self, Diagnostic, Source};

pub const EXAMPLES: &str = "\
Examples:
  proconsul convert web.nomad.hcl > web-consul.yaml
  proconsul convert --var env=prod --var 'tags=[\"a\", \"b\"]' jobs/*.nomad.hcl
  proconsul convert --strict - < web.nomad.hcl | kubectl apply -f -

Comments in the output say what each pod template needs. Whatever is dropped or changes its meaning
is a warning on standard error.";

#[derive(clap::Args)]
pub struct Args {
    /// Job files in HCL2, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Set a variable of the jobs. May be repeated
    #[arg(long = "var", env = "PROCONSUL_VAR", hide_env_values = true)]
    #[arg(value_name = "NAME=VALUE", value_parser = variable)]
    variables: Vec<(String, String)>,

    /// Fail, and print no resources, if there is any warning
    #[arg(long, env = "PROCONSUL_STRICT", value_parser = BoolishValueParser::new())]
    strict: bool,
}

pub fn run(args: Args) -> Result<(), Error> {
    let sources = args.files.iter().map(|path| read(path)).collect::<Result<Vec<_>, _>>()?;
    let conversion = convert::convert(&sources, &args.variables.into_iter().collect())?;
    for warning in &conversion.warnings {
        writeln!(stderr(), "warning: {warning}")?;
    }
    if args.strict && !conversion.warnings.is_empty() {
        return Err("--strict allows no warning; change the job, or leave out --strict".into());
    }
    print(conversion.manifests.as_bytes())
}

fn read(path: &Path) -> Result<Source, Diagnostic> {
    if path == "-" {
        return Source::read("<stdin>", stdin());
    }
    let name = path.display().to_string();
    Source::read(&name, File::open(path).map_err(|error| Diagnostic::about(&name, error))?)
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into()))
        .ok_or("write NAME=VALUE, such as env=prod")
}
